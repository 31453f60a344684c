//! The *web* of a switch: the registers that its value passes through, by copies, phis, selects and steps
//! such as `state + 1`.

use crate::analysis::induction::Emitter;
use crate::cfg::Flow;
use crate::dataflow::{Chains, Def, ValueId};
use crate::rtl::{BlockId, ExprId, Function, HashSet, Inst, InstId, InstKind, Op, Reg};

/// A larger web would give too many copies.
const MOST_VALUES: usize = 1024;

pub(super) struct Web {
    pub(super) regs: HashSet<Reg>,
    /// The selects in it, each with its block.
    selects: Vec<(BlockId, InstId)>,
}

impl Web {
    /// For the switch that ends a block. `None` if no constant reaches it through a phi.
    pub(super) fn new(func: &Function, flow: &Flow, chains: &Chains, block: BlockId) -> Option<Web> {
        let mut web = Web { regs: HashSet::default(), selects: Vec::new() };
        let switch = func.terminator(block);
        let InstKind::Switch(tested) = &func[switch].kind else { return None };
        let mut pending: Vec<ValueId> = vec![chains.value_read(switch, func.as_reg(tested.value)?)?];
        let (mut seen, mut constants, mut has_phi) = (HashSet::default(), 0, false);
        let home = flow.loops.loop_of(block);
        while let Some(value) = pending.pop() {
            if !seen.insert(value) {
                continue;
            } else if seen.len() > MOST_VALUES {
                return None;
            }
            web.regs.insert(chains[value].reg);
            let Def::Inst(inst) = chains[value].def else {
                has_phi |= chains[value].def == Def::Merge;
                pending.extend(chains.merge_inputs(value));
                continue;
            };
            let Some((_, src)) = func[inst].as_plain_set() else { continue };
            let inputs = match (func[src].op, func[src].operands()) {
                (Op::Int(_) | Op::Reg(_), _) => &[src][..],
                (Op::ZExt | Op::SExt | Op::Trunc, operands) => operands,
                (Op::Add, operands @ &[_, step]) if func.as_int(step).is_some() => &operands[..1],
                (Op::Select, [_, arms @ ..]) if func.is_speculatable(src) => {
                    web.selects.push((chains[value].block, inst));
                    has_phi = true;
                    arms
                }
                _ => continue,
            };
            // A first value alone would only have the loop peeled.
            let is_repeated = home.is_none_or(|id| flow.loops.contains(id, chains[value].block));
            constants += inputs.iter().filter(|&&input| is_repeated && func.as_int(input).is_some()).count();
            pending.extend(inputs.iter().filter_map(|&input| chains.value_read(inst, func.as_reg(input)?)));
        }
        (has_phi && constants > 0).then_some(web)
    }

    /// Branches on the condition of each select, which the switch would have had to guess anyway. The arms only
    /// set a flag, which joins the web, and all in the block that tested the condition test that instead.
    pub(super) fn branch_on_selects(&mut self, func: &mut Function, chains: &Chains) {
        let mut splits = Vec::new();
        for &(block, inst) in &self.selects {
            let Some(condition) = func[inst].as_set().map(|(_, src)| func[src].operand(0)) else { continue };
            let tests_it = |&other: &InstId| {
                let is_it =
                    |src: ExprId| src == condition || func[src].op == Op::Select && func[src].operand(0) == condition;
                func[other].as_set().is_some_and(|(_, src)| is_it(src))
            };
            if chains.is_ssa_tree(func, condition)
                && !splits.iter().any(|&(_, at, known)| (at, known) == (block, condition))
            {
                splits.extend(func[block].insts.iter().position(tests_it).map(|place| (place, block, condition)));
            }
        }
        // Later ones go first, so that splitting a block leaves the others where they were.
        splits.sort_unstable_by_key(|&(place, ..)| std::cmp::Reverse(place));
        let flags: Vec<Reg> = splits.iter().map(|&(_, _, condition)| func.new_reg(func[condition].mode)).collect();
        for (&(place, block, condition), &flag) in splits.iter().zip(&flags) {
            for place in place..func[block].insts.len() {
                let inst = func[block].insts[place];
                let Some((dest, src)) = func[inst].as_set() else { continue };
                let (mut select, flag) = (func[src], func.reg(flag));
                if select.op == Op::Select && select.operand(0) == condition {
                    select.operands_mut()[0] = flag;
                    func[inst].kind = Inst::set(dest, func.intern(select)).kind;
                } else if src == condition && matches!(select.op, Op::Cmp(_)) {
                    func[inst].kind = Inst::set(dest, flag).kind;
                }
            }
        }
        for (&(place, block, condition), &flag) in splits.iter().zip(&flags) {
            set_flag_by_branch(func, block, place, condition, flag);
        }
        self.regs.extend(flags);
    }
}

/// Splits a block before the instruction at `place`.
fn set_flag_by_branch(func: &mut Function, block: BlockId, place: usize, condition: ExprId, flag: Reg) {
    let (rest, origin) = (func.new_block(), func[func[block].insts[place]].origin);
    func[rest].insts = func[block].insts.split_off(place);
    let [then, otherwise] = [1, 0].map(|truth| {
        let (arm, truth) = (func.new_block(), func.int(func[flag].mode(), truth));
        func.push(arm, Inst::set(flag, truth).at(origin));
        func.push(arm, Inst::jump(rest).at(origin));
        arm
    });
    // A select passes poison on, where a branch would be an error.
    let mut emitter = Emitter::new(origin);
    let condition = match func[condition].op {
        Op::Cmp(_) => func.map_operands(condition, |func, operand| emitter.frozen(func, operand)),
        _ => emitter.frozen(func, condition),
    };
    for inst in emitter.code.into_iter().chain([Inst::branch(condition, then, otherwise).at(origin)]) {
        func.push(block, inst);
    }
}
