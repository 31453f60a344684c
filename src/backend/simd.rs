//! What calls and returns must know about values that are wider than a float.
//!
//! An AArch64 callee keeps only the low half of a preserved register. On x86-64, code that has written
//! the upper half of a `ymm` register slows down SSE code, as a callee or caller may be, until
//! `vzeroupper` runs.

use regalloc2::{Block, Function as _, Inst, InstOrEdit, Operand, OperandKind, Output};

use super::code::{Code, Kind};
use super::registers::WORD;
use super::spills::{Spills, first_move};
use crate::cfg::Flow;
use crate::dataflow::Liveness;
use crate::rtl::{Function, HashSet, InstId, Mode, Reg};

/// The bytes of an `xmm` register.
const LOWER_HALF: u32 = 16;

/// The instructions across which a value of more than a word is live.
pub(super) fn crossed_by_wide_values(func: &Function, flow: &Flow) -> HashSet<InstId> {
    let is_wide = |reg: &Reg| u64::from(func[*reg].mode().bytes()) > WORD;
    let (liveness, mut crossed) = (Liveness::new(func, flow), HashSet::default());
    for &block in flow.loops.order() {
        let mut live: HashSet<Reg> = liveness.live_out(flow, block).map(|(reg, _)| reg).filter(is_wide).collect();
        for &id in func[block].insts.iter().rev() {
            func.for_each_write(&func[id], |reg, _| _ = live.remove(&reg));
            if !live.is_empty() {
                crossed.insert(id);
            }
            func.for_each_use(&func[id], |reg, _| live.extend(Some(reg).filter(is_wide)));
        }
    }
    crossed
}

/// The calls and returns that may be reached with an upper half written since the last call.
pub(super) fn exits_with_upper_halves(code: &Code, allocation: &Output, spills: &Spills) -> HashSet<Inst> {
    let has_upper_half = |mode: Mode| mode.bytes() > LOWER_HALF;
    let mut exits = HashSet::default();
    if !code.modes.iter().any(|&mode| has_upper_half(mode)) {
        return exits;
    }
    let mut starts_dirty = vec![false; code.blocks.len()];
    let mut work: Vec<Block> = (0..code.blocks.len()).map(Block::new).collect();
    while let Some(block) = work.pop() {
        let mut is_dirty = starts_dirty[block.index()];
        let mut moves = spills.move_modes[first_move(code, allocation, block)..].iter();
        for step in allocation.block_insts_and_edits(code, block) {
            let InstOrEdit::Inst(inst) = step else {
                is_dirty |= moves.next().is_some_and(|&mode| has_upper_half(mode));
                continue;
            };
            let is_wide = |operand: &&Operand| has_upper_half(code.modes[operand.vreg().vreg()]);
            let mut wide = code.inst_operands(inst).iter().filter(is_wide);
            if matches!(code.insts[inst.index()].kind, Kind::Call { .. } | Kind::TailCall { .. } | Kind::Return) {
                // Whoever takes a wide argument or result is AVX code too, and needs its upper half.
                if is_dirty && wide.clone().all(|operand| operand.kind() == OperandKind::Def) {
                    exits.insert(inst);
                    is_dirty = false;
                }
            }
            is_dirty |= wide.next().is_some();
        }
        for &next in code.block_succs(block) {
            if is_dirty && !std::mem::replace(&mut starts_dirty[next.index()], true) {
                work.push(next);
            }
        }
    }
    exits
}
