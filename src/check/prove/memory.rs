//! Claims about what is read from memory. The versions make the same writes in the same order, so
//! two reads of one address agree if no write between them can touch it.

use super::terms::{Item, Node};
use super::{Attempt, Point, Proof, Unproved, require};
use crate::analysis::memory::Location;
use crate::cfg::LoopId;
use crate::rtl::{Access, BlockId, ExprId, Function, Inst, InstId, InstKind, LaneMask, Mode, Op, PassingKind};

const DISTURBED: &str = "it reads memory that may have been written";

/// What a backward search makes of an effect.
pub(super) enum Meeting {
    Passes,
    /// The search along this path has found what it looked for.
    Ends,
    Blocks,
}

/// Where all paths backwards from a point come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Goal,
    Effect(InstId),
}

pub(super) fn reads_memory(inst: &Inst) -> bool {
    let copies = |passing: PassingKind| matches!(passing, PassingKind::ByValue { .. });
    inst.effects().is_some_and(|effects| effects.reads_memory)
        || matches!(&inst.kind, InstKind::Call(call) if call.arguments.iter().any(|argument| copies(argument.passing.kind)))
}

/// Whether an instruction may write, take or give back memory other than by a store.
pub(super) fn changes_memory_unseen(inst: &Inst) -> bool {
    matches!(inst.kind, InstKind::Frame(_)) || inst.effects().is_some_and(|effects| effects.writes_memory)
}

pub(super) fn as_load(func: &Function, tree: ExprId) -> Option<Access> {
    let Op::Load(mem) = func[tree].op else { return None };
    Some(Access { address: func[tree].operand(0), mem, mode: func[tree].mode, is_store: false })
}

impl Attempt<'_> {
    /// The effects of the first version that run in a block of the second.
    pub(super) fn old_effects(&self, block: BlockId) -> &[InstId] {
        self.layout.old_block(block).map_or(&[], |old| self.before.effects(old))
    }

    /// Follows every path backwards from a point until it reaches `goal` or an effect ends it, and
    /// gives the one place where all of them stop, if there is one.
    pub(super) fn source_of(
        &mut self,
        from: Point,
        goal: Option<Point>,
        meet: impl Fn(InstId) -> Meeting,
    ) -> Proof<Option<Source>> {
        if goal == Some(from) {
            return Ok(Some(Source::Goal));
        }
        self.search += 1;
        let (mut open, mut found) = (vec![from], None);
        while let Some(Point { block, segment }) = open.pop() {
            let effects = self.old_effects(block);
            let end = effects.len().min(segment as usize);
            let goal = goal.filter(|goal| goal.block == block && goal.segment <= segment);
            let start = goal.map_or(0, |goal| goal.segment as usize);
            let mut source = goal.map(|_| Source::Goal);
            let mut steps = 1;
            for &effect in effects[start..end].iter().rev() {
                steps += 1;
                match meet(effect) {
                    Meeting::Passes => continue,
                    Meeting::Ends => source = Some(Source::Effect(effect)),
                    Meeting::Blocks => return Ok(None),
                }
                break;
            }
            self.spend(steps)?;
            let preds = self.after.analysis.flow.cfg.preds(block);
            match source {
                Some(source) if *found.get_or_insert(source) == source => {}
                None if !preds.is_empty() => {
                    let fresh = preds
                        .iter()
                        .filter(|&&pred| std::mem::replace(&mut self.visits[pred], self.search) != self.search);
                    open.extend(fresh.map(|&block| Point { block, segment: u32::MAX }));
                }
                _ => return Ok(None),
            }
        }
        Ok(found)
    }

    /// A loop of the first version, in one execution of which lies all that happens between a read
    /// and another point.
    fn loop_around(&self, read: InstId, other: Option<Point>) -> Option<LoopId> {
        let (loops, new_loops) = (&self.before.analysis.flow.loops, &self.after.analysis.flow.loops);
        if loops.has_irreducible() {
            return None;
        }
        let (other, mut outermost) = (other?, None);
        let is_earlier = self.dominates(other, self.old_point(read));
        for id in loops.ancestors(loops.loop_of(self.before.point(read).block)) {
            let partner = new_loops.headed_by(self.layout.new_block(loops.header(id)))?;
            if new_loops.contains(partner, other.block) {
                return outermost.or(Some(id));
            }
            outermost = is_earlier.then_some(id);
        }
        outermost
    }

    /// Looks through conversions that keep the low bits, until the item has this mode.
    fn unconverted(&self, mut new: Item, mode: Option<Mode>) -> Item {
        while let Some((node, Op::Trunc | Op::Bitcast)) = self.after.node(new)
            && Some(self.after.func[node.tree].mode) != mode
            && self.after.func[node.tree].flags.is_empty()
        {
            new = self.after.operand(node, 0, 0);
        }
        new
    }

    /// If `old` is a load, reduces the claim that `new` refines it: to one about addresses if that is a
    /// load too, or to one about the value of the store that it reads. Returns whether it did.
    pub(super) fn reduce_load(&mut self, old: Node, new: Item, user: InstId) -> Proof<bool> {
        let (before, after, alias) = (self.before.func, self.after.func, self.alias);
        let Some(load) = as_load(before, old.tree) else { return Ok(false) };
        let volatile = before[load.mem].volatile;
        // A wider load would not do: its other bytes may be poison.
        let twin = self.after.node(self.unconverted(new, None)).and_then(|(node, _)| {
            let other = as_load(after, node.tree)?;
            (other.mode.bytes() == load.mode.bytes() && node.lane == old.lane && after[other.mem].volatile == volatile)
                .then_some((node, other))
        });
        let (here, there) = (self.old_point(old.inst), twin.map(|(node, _)| self.after.point(node.inst)));
        let source = if there == Some(here) {
            Some(Source::Goal)
        } else if volatile {
            None
        } else {
            let (at, within) = (alias.locate(before, load), self.loop_around(old.inst, there));
            let is_later = there.is_some_and(|there| !self.dominates(there, here));
            let (from, goal) = if is_later { (there.unwrap_or(here), Some(here)) } else { (here, there) };
            let covers = |store: Location| {
                store.base.is_some() && (store.base, store.offset) == (at.base, at.offset) && store.size >= at.size
            };
            self.source_of(from, goal, |effect| match before.store_of(&before[effect]) {
                Some((store, _)) if !is_later && !at.mem.read_only && covers(alias.locate(before, store)) => {
                    Meeting::Ends
                }
                _ if alias.may_write(before, &before[effect], &at, within) => Meeting::Blocks,
                _ => Meeting::Passes,
            })?
        };
        match (source, twin) {
            (Some(Source::Goal), Some((node, other))) => {
                self.claim_trees((old.inst, load.address), (node.inst, other.address), LaneMask::X)?;
                self.twins.push((old.into(), node.into()));
                Ok(true)
            }
            (Some(Source::Effect(effect)), _) => {
                let Some((store, stored)) = before.store_of(&before[effect]) else { return Ok(false) };
                require(store.mode == load.mode || store.mode.lanes() == 1, DISTURBED, user)?;
                let new = if store.mode == load.mode { new } else { self.unconverted(new, Some(store.mode)) };
                require(self.after.mode(new) == store.mode, DISTURBED, user)?;
                self.claim(self.before.item(effect, stored, old.lane), new, user);
                Ok(true)
            }
            (_, Some((node, _))) => Err(Unproved { why: DISTURBED, inst: Some(node.inst) }),
            _ => Ok(false),
        }
    }

    /// For two calls or opaque instructions without an effect.
    pub(super) fn check_call_sees_same_memory(&mut self, old: InstId, new: InstId) -> Proof {
        let (before, alias) = (self.before.func, self.alias);
        if !reads_memory(&before[old]) {
            return Ok(());
        }
        let (here, there) = (self.old_point(old), self.after.point(new));
        let (from, goal) = if self.dominates(there, here) { (here, there) } else { (there, here) };
        let source = self.source_of(from, Some(goal), |effect| {
            let is_seen = |(store, _)| alias.may_read(before, &before[old], &alias.locate(before, store), None);
            let disturbs =
                changes_memory_unseen(&before[effect]) || before.store_of(&before[effect]).is_some_and(is_seen);
            if disturbs { Meeting::Blocks } else { Meeting::Passes }
        })?;
        require(source.is_some(), DISTURBED, new)
    }
}
