//! What the lane passes ask about instructions that set four-lane registers, and about their readers.

use crate::cfg::Flow;
use crate::dataflow::{Chains, Def, User, ValueId};
use crate::passes::Context;
use crate::rtl::{Dest, ExprId, Function, Inst, InstId, InstKind, LaneMask, MAX_TREE_SIZE, Mode, Object, Op, Reg};

use super::operand::Operand;

/// An instruction that does nothing but set lanes of one register.
#[derive(Clone, Copy, Debug)]
pub(super) struct LaneSet {
    pub(super) reg: Reg,
    pub(super) mask: LaneMask,
    pub(super) saturate: bool,
    pub(super) src: ExprId,
}

impl LaneSet {
    pub(super) fn of(func: &Function, inst: &Inst) -> Option<LaneSet> {
        let InstKind::Set { dest, src } = inst.kind else { return None };
        let reg = dest.reg().filter(|&reg| func[reg].mode() == Mode::V4F32)?;
        let is_plain = func[inst.clobbers].is_empty() && !func.has_effect(inst);
        is_plain.then_some(LaneSet { reg, mask: dest.lanes(), saturate: dest.saturates(), src })
    }

    /// The instruction that sets a value, if it is one of these and gives the same value wherever
    /// its registers are the same.
    pub(super) fn defining(func: &Function, chains: &Chains, value: ValueId) -> Option<(InstId, LaneSet)> {
        let Def::Inst(inst) = chains[value].def else { return None };
        LaneSet::of(func, &func[inst]).filter(|set| is_repeatable(func, set.src)).map(|set| (inst, set))
    }

    pub(super) fn kind(self) -> InstKind {
        InstKind::Set { dest: lane_dest(self.reg, self.mask, self.saturate), src: self.src }
    }
}

/// A write to all lanes is a write to the register, which the other passes understand best.
pub(super) fn lane_dest(reg: Reg, mask: LaneMask, saturate: bool) -> Dest {
    if mask == LaneMask::ALL && !saturate { Dest::Reg(reg) } else { Dest::Lanes { reg, mask, saturate } }
}

/// Whether a tree reads only registers and constant slots, which are read-only global data.
pub(super) fn is_repeatable(func: &Function, tree: ExprId) -> bool {
    let mut only_constants = !func.has_freeze(tree) && !func.has_unsafe_division(tree);
    func.for_each_load(tree, &mut |load| {
        let mem = &func[load.mem];
        let is_global = matches!(mem.object, Object::Symbol(_)) || starts_at_symbol(func, load.address);
        only_constants &= mem.read_only && !mem.volatile && mem.group.is_none() && is_global;
    });
    only_constants
}

fn starts_at_symbol(func: &Function, address: ExprId) -> bool {
    match func[address].op {
        Op::Add => starts_at_symbol(func, func[address].operand(0)),
        op => matches!(op, Op::Symbol(_)),
    }
}

/// The value that an instruction reads from a lane.
pub(super) fn value_read(chains: &Chains, inst: InstId, reg: Reg, lane: u8) -> Option<ValueId> {
    chains.uses(inst).iter().find(|read| (read.reg, read.lane) == (reg, lane)).map(|read| read.value)
}

/// Whether the lanes of a tree in the instruction `from` would be the same just before `at`.
pub(super) fn is_same_at(
    func: &Function,
    (flow, chains): (&Flow, &Chains),
    (tree, lanes): (ExprId, LaneMask),
    from: InstId,
    at: InstId,
) -> bool {
    let mut is_same = true;
    func.for_each_read(tree, lanes, &mut |reg, lanes| {
        let holds =
            |lane| value_read(chains, from, reg, lane).is_some_and(|value| chains.is_available(func, flow, value, at));
        is_same = is_same && lanes.iter().all(holds);
    });
    is_same
}

/// The instructions that read what `inst` sets, in order; nothing if a value also flows into a merge.
pub(super) fn readers(chains: &Chains, inst: InstId) -> Option<Vec<InstId>> {
    let users = chains.defs(inst).flat_map(|value| chains.users(value));
    let readers: Option<Vec<InstId>> =
        users.map(|user| if let User::Inst(reader) = *user { Some(reader) } else { None }).collect();
    let mut readers = readers?;
    readers.sort_unstable_by_key(|&reader| chains.position(reader));
    readers.dedup();
    Some(readers)
}

/// Whether `new` may take the place of `old`: a legal instruction stays legal, so a native swizzle
/// is never traded for one that is not, and another gets no dearer.
pub(super) fn is_no_worse(func: &Function, cx: &Context<'_>, old: &Inst, new: &Inst) -> bool {
    let is_legal = |inst| cx.target.is_legal(func, cx.globals, inst);
    let speed = |inst| cx.target.inst_cost(func, cx.globals, inst).speed;
    !new.any_tree(|tree| func.tree_size(tree) > MAX_TREE_SIZE)
        && (is_legal(new) || !is_legal(old) && speed(new) <= speed(old))
}

/// A copy of an instruction in which `replace` may have changed the four-lane operands, each of
/// which it is given with the lanes that are read. Where it declines, it is given those further in.
pub(super) fn map_operands(
    func: &mut Function,
    inst: &Inst,
    mut replace: impl FnMut(&mut Function, Operand, LaneMask) -> Option<ExprId>,
) -> Inst {
    let mut new = inst.clone();
    let mut map_set =
        |func: &mut Function, dest: Dest, src: &mut ExprId| *src = map_tree(func, *src, dest.lanes(), &mut replace);
    match &mut new.kind {
        InstKind::Set { dest, src } => map_set(func, *dest, src),
        InstKind::Parallel(sets) => sets.iter_mut().for_each(|(dest, src)| map_set(func, *dest, src)),
        _ => new.map_trees(|tree| map_tree(func, tree, LaneMask::ALL, &mut replace)),
    }
    new
}

fn map_tree(
    func: &mut Function,
    tree: ExprId,
    wanted: LaneMask,
    replace: &mut impl FnMut(&mut Function, Operand, LaneMask) -> Option<ExprId>,
) -> ExprId {
    let mut inner = tree;
    if func[tree].mode == Mode::V4F32 && !wanted.is_empty() {
        let operand = Operand::read(func, tree, wanted);
        if let Some(new) = replace(func, operand, wanted) {
            return new;
        }
        inner = if let Operand::Picked { base, .. } = operand { base } else { return tree };
    }
    descend(func, (tree, inner), wanted, replace)
}

/// Goes through the swizzles of `tree` down to `base`, and on to the operands of that.
fn descend(
    func: &mut Function,
    (tree, base): (ExprId, ExprId),
    wanted: LaneMask,
    replace: &mut impl FnMut(&mut Function, Operand, LaneMask) -> Option<ExprId>,
) -> ExprId {
    let read = func[tree].lanes_read(wanted);
    func.map_operands(tree, |func, operand| {
        if tree == base {
            map_tree(func, operand, read, replace)
        } else {
            descend(func, (operand, base), read, replace)
        }
    })
}
