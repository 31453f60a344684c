//! Pairs the blocks of two versions. The second may have extra blocks on its edges, which have no
//! effect and one way out.

use smallvec::SmallVec;

use super::{Kinship, Proof, require};
use crate::rtl::{BlockId, Function, HashSet, Id, IdMap, Inst, InstKind, LoopHints, Param};
use crate::target::Target;

/// The most extra blocks on one edge.
const LONGEST_DETOUR: usize = 8;

/// An edge of the first version, as the blocks of the second that it passes, from its end backwards.
#[derive(Clone)]
pub(super) struct Edge {
    /// The block that it leaves, in the first version.
    pub(super) from: BlockId,
    pub(super) path: SmallVec<[BlockId; 3]>,
}

pub(super) struct Layout {
    new: IdMap<BlockId, Option<BlockId>>,
    old: IdMap<BlockId, Option<BlockId>>,
    /// Each reachable block of the first version.
    pub(super) blocks: Vec<BlockId>,
    /// By the block of the first version that they lead to.
    edges: IdMap<BlockId, SmallVec<[Edge; 2]>>,
}

/// Whether an instruction must have a partner in the other version. Terminators do.
pub(super) fn is_effect(func: &Function, inst: &Inst, target: &Target) -> bool {
    moves_stack(func, inst, target) || func.has_effect(inst)
}

pub(super) fn moves_stack(func: &Function, inst: &Inst, target: &Target) -> bool {
    let mut moves_stack = false;
    if func.has_hard_regs() {
        func.for_each_def(inst, |reg, _| {
            let hard = func[reg].name().and_then(|name| target.hard_register(name));
            moves_stack |=
                func[reg].is_hard() && hard.is_some_and(|hard| hard.is_stack_pointer || hard.is_frame_pointer);
        });
    }
    moves_stack
}

fn targets(func: &Function, block: BlockId) -> SmallVec<[BlockId; 2]> {
    let mut targets = SmallVec::new();
    func[func.terminator(block)].for_each_target(|target| targets.push(target));
    targets
}

/// The second version may have more slots, if it does not use them.
pub(super) fn check_frames(before: &Function, after: &Function) -> Proof {
    let (count, new_count) = (before.slots().len(), after.slots().len());
    let keeps_slots = count <= new_count && before.slots().all(|slot| before[slot] == after[slot]);
    let uses_more = count < new_count && after.used_slots().iter().any(|slot| slot.index() >= count);
    require(same_signature(before, after) && keeps_slots && !uses_more, "the parameters, results or slots differ", None)
}

fn same_signature(before: &Function, after: &Function) -> bool {
    let (old, new) = (&before.signature, &after.signature);
    let same_param = |(old, new): (&Param, &Param)| {
        before[old.reg].mode() == after[new.reg].mode() && *old == Param { reg: old.reg, ..*new }
    };
    (old.variadic, &old.results, old.params.len()) == (new.variadic, &new.results, new.params.len())
        && (&old.result_formats, old.convention) == (&new.result_formats, new.convention)
        && old.params.iter().zip(&new.params).all(same_param)
}

/// Whether the second hints promise nothing that the first do not.
fn promises_no_more(old: LoopHints, new: LoopHints) -> bool {
    old.must_progress >= new.must_progress && new.alias_domain.is_none_or(|domain| old.alias_domain == Some(domain))
}

impl Layout {
    pub(super) fn new(before: &Function, after: &Function, kinship: Kinship, target: &Target) -> Proof<Layout> {
        check_frames(before, after)?;
        let names: HashSet<&str> = match kinship {
            Kinship::Edited => HashSet::default(),
            Kinship::Separate => before.layout().iter().filter_map(|&block| before[block].name.as_deref()).collect(),
        };
        let way_through = |block: BlockId| {
            let is_new = match kinship {
                Kinship::Edited => !before.has_block(block),
                Kinship::Separate => after[block].name.as_deref().is_none_or(|name| !names.contains(name)),
            };
            let (&last, rest) = after[block].insts.split_last()?;
            let (true, &InstKind::Jump(next)) = (is_new, &after[last].kind) else { return None };
            let is_idle =
                after[block].label.is_none() && !rest.iter().any(|&inst| is_effect(after, &after[inst], target));
            (is_idle && promises_no_more(LoopHints::default(), after[block].hints)).then_some(next)
        };
        let mut layout = Layout {
            new: IdMap::filled(before.block_bound(), None),
            old: IdMap::filled(after.block_bound(), None),
            blocks: Vec::with_capacity(before.layout().len()),
            edges: IdMap::filled(before.block_bound(), SmallVec::new()),
        };
        layout.pair(before.entry(), after.entry());
        let mut done = 0;
        while let Some(&from) = layout.blocks.get(done) {
            done += 1;
            let start = layout.new_block(from);
            let (old_targets, new_targets) = (targets(before, from), targets(after, start));
            let differs = |same| require(same, "control flow differs", after.terminator(start));
            differs(old_targets.len() == new_targets.len() && before[from].label == after[start].label)?;
            differs(promises_no_more(before[from].hints, after[start].hints))?;
            for (to, mut end) in old_targets.into_iter().zip(new_targets) {
                let mut path: SmallVec<[BlockId; 3]> = SmallVec::from_slice(&[start, end]);
                while path.len() < LONGEST_DETOUR
                    && let Some(next) = way_through(end)
                {
                    path.push(next);
                    end = next;
                }
                differs(layout.pair(to, end))?;
                // A block is either on the way or a partner, never both.
                differs(way_through(end).is_none())?;
                path.reverse();
                layout.edges[to].push(Edge { from, path });
            }
        }
        Ok(layout)
    }

    /// Makes two blocks partners, unless either has another.
    fn pair(&mut self, old: BlockId, new: BlockId) -> bool {
        if self.new[old].is_none() && self.old[new].is_none() {
            (self.new[old], self.old[new]) = (Some(new), Some(old));
            self.blocks.push(old);
        }
        self.new[old] == Some(new)
    }

    /// The partner of a reachable block of the first version.
    pub(super) fn new_block(&self, old: BlockId) -> BlockId {
        self.new[old].unwrap_or_default()
    }

    /// The partner of a block of the second version, unless it is an extra one.
    pub(super) fn old_block(&self, new: BlockId) -> Option<BlockId> {
        self.old[new]
    }

    pub(super) fn edges_to(&self, old: BlockId) -> &[Edge] {
        &self.edges[old]
    }
}
