//! Counts a short loop by running its exit test, where that depends on constants alone. It serves
//! counters that are no recurrence, such as a bit that is shifted.

use smallvec::SmallVec;

use super::Induction;
use crate::cfg::LoopId;
use crate::rtl::{Evaluated, ExprId, Function, Op, Reg, evaluate};

const MOST_TRIPS: u64 = 64;
/// The most operations that the test and the variables behind it may take on a trip.
const MOST_NODES: u32 = 24;

/// A register that the loop's header sets.
#[derive(Clone, Copy)]
struct Variable {
    reg: Reg,
    bits: u64,
    next: ExprId,
}

struct Simulation<'a> {
    induction: &'a Induction<'a>,
    func: &'a Function,
    id: LoopId,
    variables: SmallVec<[Variable; 2]>,
    fuel: u32,
}

impl Induction<'_> {
    /// How often a condition, which every trip tests, is `staying` before it first is not.
    pub(super) fn simulate(&self, func: &Function, id: LoopId, condition: ExprId, staying: bool) -> Option<u64> {
        let mut run = Simulation { induction: self, func, id, variables: SmallVec::new(), fuel: 0 };
        for count in 0..MOST_TRIPS {
            run.fuel = MOST_NODES;
            if (run.value(condition)? != 0) != staying {
                return Some(count);
            }
            let mut next = SmallVec::<[u64; 2]>::new();
            while let Some(&variable) = run.variables.get(next.len()) {
                next.push(run.value(variable.next)?);
            }
            run.variables.iter_mut().zip(next).for_each(|(variable, bits)| variable.bits = bits);
        }
        None
    }
}

impl Simulation<'_> {
    fn value(&mut self, tree: ExprId) -> Option<u64> {
        let (func, expr) = (self.func, &self.func[tree]);
        match expr.op {
            _ if !expr.mode.is_int() => None,
            Op::Int(value) => Some(expr.mode.unsigned(value)),
            Op::Reg(reg) => self.register(reg),
            _ if expr.is_leaf() || !func.is_speculatable(tree) => None,
            _ => {
                self.fuel = self.fuel.checked_sub(1)?;
                let operands: SmallVec<[u64; 3]> =
                    expr.operands().iter().map(|&operand| self.value(operand)).collect::<Option<_>>()?;
                match evaluate(expr.op, expr.flags, expr.mode, func[expr.operand(0)].mode, &operands) {
                    Evaluated::Value(bits) => Some(bits),
                    _ => None,
                }
            }
        }
    }

    fn register(&mut self, reg: Reg) -> Option<u64> {
        let (func, chains) = (self.func, self.induction.chains);
        if let Some(variable) = self.variables.iter().find(|variable| variable.reg == reg) {
            return Some(variable.bits);
        }
        self.fuel = self.fuel.checked_sub(1)?;
        let Some([(start, _), (next, _)]) = self.induction.merged_leaves(func, self.id, reg) else {
            return self.value(func[chains.def_inst(reg)?].as_set()?.1);
        };
        // Every operand is evaluated, so the first trip meets all of the variables.
        let bits = func[reg].mode().unsigned(func.as_int(start)?);
        self.variables.push(Variable { reg, bits, next });
        Some(bits)
    }
}
