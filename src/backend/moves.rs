//! What register allocation added to a function, for `explain`.

use regalloc2::{Allocation, Block, Edit, Function as _, InstOrEdit, OperandKind, Output, VReg};
use smallvec::SmallVec;

use super::code::{Code, Kind};
use super::{ALLOCATOR, Refusal, Unit};
use crate::analysis::moves::{Move, MoveKind};
use crate::dataflow::{Chains, Def, ValueId};
use crate::rtl::{Function, Id};

/// How many instructions and moves after a move are searched for a reader of its value.
const LONGEST_SEARCH: usize = 400;

impl Unit<'_> {
    /// Compiles a function just as [`Unit::compile`] does, and keeps only the list of its moves.
    pub(crate) fn moves(&self, func: &Function) -> Result<Vec<Move>, Refusal> {
        let (unit, mut found) = (self.for_function(func)?, Vec::new());
        let inspect =
            &mut |chains: &Chains, code: &Code, allocation: &Output| found = list(func, chains, code, allocation);
        ALLOCATOR.with_borrow_mut(|context| unit.compile_function(context, func, inspect, |_, _, _, _| Ok(())))?;
        Ok(found)
    }
}

fn list(func: &Function, chains: &Chains, code: &Code, allocation: &Output) -> Vec<Move> {
    // A virtual register has the number of its value, unless the backend made it. It also adds RTL of its own.
    let value_of = |vreg: VReg| {
        let value = (vreg.vreg() < chains.values().len()).then(|| &chains[ValueId::new(vreg.vreg())])?;
        let made_by = if let Def::Inst(id) = value.def { Some(id).filter(|&id| func.has_inst(id)) } else { None };
        (value.reg.index() < func.reg_bound()).then_some((value.reg, made_by))
    };
    let blocks = || (0..code.blocks.len()).map(Block::new);
    let steps: Vec<Vec<InstOrEdit<'_>>> =
        blocks().map(|at| allocation.block_insts_and_edits(code, at).collect()).collect();
    let search = Search { code, allocation, steps: &steps };
    let mut found = Vec::new();
    for at in blocks() {
        let Some((block, edge_to)) = code.blocks[at.index()].source else { continue };
        let mut note =
            |kind, vreg: Option<VReg>| found.push(Move { kind, block, edge_to, value: vreg.and_then(value_of) });
        for (place, step) in steps[at.index()].iter().enumerate() {
            match *step {
                InstOrEdit::Edit(&Edit::Move { from, to }) if from.is_reg() && to.is_reg() => {
                    note(MoveKind::Copy, None)
                }
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    let kind = if to.is_stack() { MoveKind::Spill } else { MoveKind::Reload };
                    note(kind, search.next_reader(at, place + 1, [from, to]));
                }
                InstOrEdit::Inst(inst) if !matches!(code.insts[inst.index()].kind, Kind::Define | Kind::Jump) => {
                    for (operand, place) in code.inst_operands(inst).iter().zip(allocation.inst_allocs(inst)) {
                        let is_read = operand.kind() == OperandKind::Use;
                        if place.is_stack() {
                            note(if is_read { MoveKind::Reload } else { MoveKind::Spill }, Some(operand.vreg()));
                        }
                    }
                }
                InstOrEdit::Inst(_) => {}
            }
        }
    }
    found
}

struct Search<'a> {
    code: &'a Code,
    allocation: &'a Output,
    steps: &'a [Vec<InstOrEdit<'a>>],
}

impl Search<'_> {
    /// A move does not say what it carries, so its value is followed from these places to an instruction that reads it.
    fn next_reader(&self, start: Block, first: usize, places: [Allocation; 2]) -> Option<VReg> {
        let mut pending =
            std::collections::VecDeque::from([(start, first, SmallVec::<[Allocation; 4]>::from_slice(&places))]);
        let (mut seen, mut budget) = (Vec::new(), LONGEST_SEARCH);
        while let Some((block, first, mut holders)) = pending.pop_front() {
            for step in &self.steps[block.index()][first..] {
                budget = budget.checked_sub(1)?;
                match *step {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => {
                        let carries = holders.contains(&from);
                        holders.retain(|place| *place != to);
                        holders.extend(carries.then_some(to));
                    }
                    InstOrEdit::Inst(inst) => {
                        let operands = || self.code.inst_operands(inst).iter().zip(self.allocation.inst_allocs(inst));
                        let reader = operands()
                            .find(|(operand, place)| operand.kind() == OperandKind::Use && holders.contains(place));
                        if let Some((operand, _)) = reader {
                            return Some(operand.vreg());
                        }
                        let clobbers = self.code.inst_clobbers(inst);
                        holders.retain(|held| {
                            operands().all(|(_, place)| place != held)
                                && held.as_reg().is_none_or(|reg| !clobbers.contains(reg))
                        });
                    }
                }
            }
            for &next in self.code.block_succs(block).iter().take(budget) {
                if !holders.is_empty() && !seen.contains(&next) {
                    seen.push(next);
                    pending.push_back((next, 0, holders.clone()));
                }
            }
        }
        None
    }
}
