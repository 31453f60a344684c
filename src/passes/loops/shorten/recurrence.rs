//! Several steps `x = a*x + c` in one trip, with constants, each start from the value that the trip began with.
//!
//! ```text
//! %p = mul %x, 5            %p = mul %x, 5
//! %y = add %p, 1      =>    %y = add %p, 1
//! %q = mul %y, 5            %q = mul %x, 25
//! %x = add %q, 1            %x = add %q, 6
//! ```
//!
//! That takes no more instructions, and the values between may have any readers.

use crate::cfg::EditCursor;
use crate::dataflow::Chains;
use crate::rtl::{Function, InstId, Op, Reg};

/// The most steps that are looked at between a phi and its next value.
const MOST_STEPS: usize = 64;

/// `dest = op from, constant`
#[derive(Clone, Copy)]
struct Operation {
    inst: InstId,
    dest: Reg,
    from: Reg,
    constant: i64,
}

pub(super) struct Recurrence {
    phi: Reg,
    /// The product and the sum of each step, from the phi on.
    steps: Vec<[Operation; 2]>,
}

impl Operation {
    fn setting(func: &Function, chains: &Chains, dest: Reg, op: Op) -> Option<Operation> {
        let inst = chains.def_inst(dest)?;
        let (_, src) = func[inst].as_plain_set().filter(|&(_, src)| func[src].op == op)?;
        let from = func.as_reg(func[src].operand(0)).filter(|&from| chains.is_ssa(from))?;
        Some(Operation { inst, dest, from, constant: func.as_int(func[src].operand(1))? })
    }
}

impl Recurrence {
    pub(super) fn new(func: &Function, chains: &Chains, phi: Reg, next: Reg) -> Option<Recurrence> {
        let (mut steps, mut value) = (Vec::new(), next);
        while value != phi {
            let sum = Operation::setting(func, chains, value, Op::Add)?;
            let product = Operation::setting(func, chains, sum.from, Op::Mul)?;
            if chains.users(chains.ssa_value(product.dest)?).len() > 1 || steps.len() == MOST_STEPS {
                return None;
            }
            steps.push([product, sum]);
            value = product.from;
        }
        steps.reverse();
        Some(Recurrence { phi, steps })
    }

    /// The last sum, if there is a step before it.
    pub(super) fn root(&self) -> Option<InstId> {
        self.steps.get(1..)?.last().map(|[_, sum]| sum.inst)
    }

    /// The new operations promise nothing about wrapping.
    pub(super) fn rewrite(&self, func: &mut Function, edits: &mut EditCursor) {
        let (mut factor, mut addend) = (1i64, 0i64);
        for [product, sum] in &self.steps {
            factor = factor.wrapping_mul(product.constant);
            addend = addend.wrapping_mul(product.constant).wrapping_add(sum.constant);
            let scaled = func.binary_int(Op::Mul, func.reg(self.phi), factor);
            edits.set(func, product.inst, product.dest, scaled);
            let moved = func.binary_int(Op::Add, func.reg(product.dest), addend);
            edits.set(func, sum.inst, sum.dest, moved);
        }
    }
}
