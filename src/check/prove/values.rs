//! Claims that one item refines another wherever both have a value, and the rules that reduce each
//! claim to others. All of them must hold, so there is no backtracking.

use smallvec::SmallVec;

use super::safety::Fallible;
use super::terms::{Item, Node, Side, Term, lanes_written};
use super::{Attempt, Kinship, Proof, Unproved, require};
use crate::dataflow::ValueId;
use crate::interp::digest;
use crate::rtl::{BlockId, Dest, ExprId, FrameOp, Function, Inst, InstId, InstKind, LaneMask, Mem, Op, Reg, Swizzle};

const DIFFERS: &str = "it uses a value that is not shown to be the same";

/// Whether the second facts about an access follow from the first.
pub(super) fn claims_no_more(old: &Mem, new: &Mem) -> bool {
    old.volatile == new.volatile
        && old.align >= new.align
        && old.read_only >= new.read_only
        // Other accesses may rely on this one naming its object.
        && (old.private, old.object) == (new.private, new.object)
        && new.type_tag.is_none_or(|tag| old.type_tag == Some(tag))
        && new.group.is_none_or(|group| old.group == Some(group))
}

impl Attempt<'_> {
    pub(super) fn claim(&mut self, old: Item, new: Item, user: InstId) {
        let is_fresh = match (old, new) {
            (Item::Value(old), Item::Value(new)) if self.partner[new].is_none_or(|known| known == old) => {
                self.partner[new].replace(old).is_none()
            }
            // Trees are small, and every cycle passes a value.
            (Item::Node(_), Item::Node(_)) => true,
            _ => self.claimed.insert((old, new)),
        };
        if is_fresh {
            self.pending.push((old, new, user));
        }
    }

    pub(super) fn claim_trees(&mut self, old: (InstId, ExprId), new: (InstId, ExprId), lanes: LaneMask) -> Proof {
        let mode = self.before.func[old.1].mode;
        require(mode == self.after.func[new.1].mode, DIFFERS, new.0)?;
        for lane in (lanes & LaneMask::of(mode)).iter() {
            self.claim(self.before.item(old.0, old.1, lane), self.after.item(new.0, new.1, lane), new.0);
        }
        Ok(())
    }

    /// Pairs the effects of each block in order.
    pub(super) fn claim_effects(&mut self) -> Proof {
        for &block in &self.layout.blocks {
            let (old, new) = (self.before.effects(block), self.after.effects(self.layout.new_block(block)));
            for (&old, &new) in old.iter().zip(new) {
                // Both lists end in their only terminator, so one that is longer fails here too.
                self.claim_inputs(old, new)?;
                self.claim_observed_operations(old, new)?;
            }
        }
        Ok(())
    }

    /// Claims that two instructions do the same with corresponding inputs.
    pub(super) fn claim_inputs(&mut self, old_id: InstId, new_id: InstId) -> Proof {
        let (before, after) = (self.before.func, self.after.func);
        let (old, new) = (&before[old_id], &after[new_id]);
        let (old_dests, new_dests) = (dests(old), dests(new));
        let same_dests = old_dests.len() == new_dests.len()
            && old_dests.iter().zip(&new_dests).all(|(&old, &new)| same_dest((before, old), (after, new)));
        let (old_trees, new_trees) = (trees(before, old), trees(after, new));
        let same =
            same_dests && old.precise == new.precise && same_kind(old, new) && old_trees.len() == new_trees.len();
        require(same, "it does not match an effect of the original", new_id)?;
        require(!old.effects().is_some_and(|effects| effects.returns_twice), "a call may return twice", new_id)?;
        let mut pairs = old_trees.into_iter().zip(new_trees);
        pairs.try_for_each(|((old, lanes), (new, _))| self.claim_trees((old_id, old), (new_id, new), lanes))
    }

    /// Checks claims until none is left.
    pub(super) fn settle(&mut self) -> Proof {
        while let Some((old, new, user)) = self.pending.pop() {
            self.spend(1)?;
            self.reduce(old, new, user)?;
        }
        Ok(())
    }

    fn reduce(&mut self, old: Item, new: Item, user: InstId) -> Proof {
        let (before, after) = (self.before, self.after);
        match (before.term(old), after.term(new)) {
            (Term::Poison, _) => Ok(()),
            (Term::Merge(merge), _)
                if self.is_settled_at(new, self.layout.new_block(before.analysis.chains[merge].block)) =>
            {
                self.claim_on_edges(merge, new, user)
            }
            (Term::Node(load), _) if self.reduce_load(load, new, user)? => Ok(()),
            (_, Term::Merge(merge)) => self.claim_of_inputs(old, merge, user),
            (Term::Node(old), Term::Node(new)) => self.reduce_operation(old, new),
            (Term::Saturated(old), Term::Saturated(new)) => self.claim_nodes(old, new),
            (Term::Low(old, old_reg), Term::Low(new, new_reg)) => {
                self.claim_nodes(old, new)?;
                self.claim_trees((old.inst, before.func.reg(old_reg)), (new.inst, after.func.reg(new_reg)), LaneMask::X)
            }
            (Term::Output { inst: old, index, lane }, Term::Output { inst: new, index: other, lane: other_lane }) => {
                require((index, lane) == (other, other_lane), DIFFERS, user)?;
                self.reduce_outputs(old, new, user)
            }
            (old @ Term::Unset(_), new @ Term::Unset(_)) => self.choose(old, new, user),
            (old @ Term::Param { .. }, new) => require(old == new, DIFFERS, user),
            _ => Err(Unproved { why: DIFFERS, inst: Some(user) }),
        }
    }

    fn claim_nodes(&mut self, old: Node, new: Node) -> Proof {
        require(self.before.func[old.tree].mode == self.after.func[new.tree].mode, DIFFERS, new.inst)?;
        self.claim(
            self.before.item(old.inst, old.tree, old.lane),
            self.after.item(new.inst, new.tree, new.lane),
            new.inst,
        );
        Ok(())
    }

    /// An unspecified value may become any other, but only one.
    fn choose(&mut self, old: Term, new: Term, user: InstId) -> Proof {
        require(*self.choices.entry(old).or_insert(new) == new, "one unspecified value has become two", user)
    }

    /// Whether an item of the second version has its value once control has entered a block.
    fn is_settled_at(&self, new: Item, block: BlockId) -> bool {
        match self.after.home(new) {
            Some(home) if home == block => matches!(self.after.term(new), Term::Merge(_)),
            home => home.is_none_or(|home| self.after.analysis.flow.doms.dominates(home, block)),
        }
    }

    /// A claim about a merge of the first version holds if it does on each edge into it.
    fn claim_on_edges(&mut self, merge: ValueId, new: Item, user: InstId) -> Proof {
        let unproved = Unproved { why: DIFFERS, inst: Some(user) };
        for edge in self.layout.edges_to(self.before.analysis.chains[merge].block) {
            let mut incoming = new;
            for (&block, &pred) in edge.path.iter().zip(&edge.path[1..]) {
                if self.after.home(incoming) == Some(block) {
                    let Term::Merge(passed) = self.after.term(incoming) else { return Err(unproved) };
                    incoming = self.after.input(passed, pred).ok_or(unproved)?;
                }
            }
            self.claim(self.before.input(merge, edge.from).ok_or(unproved)?, incoming, user);
        }
        Ok(())
    }

    /// A merge of the second version refines what was fixed before it, if each of its inputs does.
    fn claim_of_inputs(&mut self, old: Item, merge: ValueId, user: InstId) -> Proof {
        let (analysis, home) = (self.after.analysis, self.before.home(old).map(|home| self.layout.new_block(home)));
        let block = analysis.chains[merge].block;
        require(home.is_none_or(|home| home != block && analysis.flow.doms.dominates(home, block)), DIFFERS, user)?;
        analysis.chains.merge_inputs(merge).iter().for_each(|&input| self.claim(old, self.after.value(input), user));
        Ok(())
    }

    fn reduce_outputs(&mut self, old: InstId, new: InstId, user: InstId) -> Proof {
        let (old_point, new_point) = (self.old_point(old), self.after.point(new));
        let old_is_effect =
            self.before.effects(self.before.point(old).block).get(old_point.segment as usize) == Some(&old);
        let new_is_effect = self.after.effects(new_point.block).get(new_point.segment as usize) == Some(&new);
        if old_is_effect || new_is_effect {
            return require(old_is_effect && new_is_effect && old_point == new_point, DIFFERS, user);
        }
        self.claim_inputs(old, new)?;
        self.twins.push((Fallible { inst: old, tree: None }, Fallible { inst: new, tree: None }));
        self.check_call_sees_same_memory(old, new)
    }

    fn reduce_operation(&mut self, old: Node, new: Node) -> Proof {
        let (before, after) = (self.before, self.after);
        let (old_expr, new_expr) = (&before.func[old.tree], &after.func[new.tree]);
        let same = |holds| require(holds, DIFFERS, new.inst);
        same(old_expr.mode == new_expr.mode)?;
        require(old_expr.flags.contains(new_expr.flags), "it makes a promise that the original does not", new.inst)?;
        let pair = |old_operand: (usize, u8), new_operand: (usize, u8)| {
            let modes =
                [before.func[old_expr.operand(old_operand.0)].mode, after.func[new_expr.operand(new_operand.0)].mode];
            let items =
                (before.operand(old, old_operand.0, old_operand.1), after.operand(new, new_operand.0, new_operand.1));
            same(modes[0] == modes[1]).map(|()| items)
        };
        let mut claims: SmallVec<[(Item, Item); 3]> = SmallVec::new();
        match (old_expr.op, new_expr.op) {
            (Op::Reg(_) | Op::Load(_), _) => same(false)?,
            (Op::Vector(first), Op::Vector(second)) => {
                let lane = |func: &Function, id, node: Node| func.vector_lanes(id)[node.lane as usize].to_bits();
                same(lane(before.func, first, old) == lane(after.func, second, new))?;
            }
            // Only an edited function has kept the numbers of its pools.
            (Op::Pool(_), new_op) => same(self.kinship == Kinship::Edited && old_expr.op == new_op)?,
            (Op::Swizzle(first), Op::Swizzle(second)) => {
                let signs = |swizzle: Swizzle, lane| [swizzle.absolute, swizzle.negate].map(|mask| mask.contains(lane));
                same(signs(first, old.lane) == signs(second, new.lane))?;
                let (first, second) = (first.lanes[old.lane as usize], second.lanes[new.lane as usize]);
                match first.source().zip(second.source()) {
                    Some((first, second)) => claims.push(pair((0, first), (0, second))?),
                    None => same(first == second)?,
                }
            }
            (Op::Extract(first), Op::Extract(second)) => claims.push(pair((0, first), (0, second))?),
            (old_op, new_op) => {
                let mirrored = match old_op {
                    Op::Cmp(cond) => new_op == Op::Cmp(cond.swapped()),
                    _ => old_op == new_op && old_op.is_commutative(),
                };
                same(old_op == new_op || mirrored)?;
                let swap = mirrored && (old_op != new_op || self.looks_swapped(old, new));
                let across = match old_op {
                    Op::Dot3 => Some(LaneMask::XYZ),
                    Op::Dot4 => Some(LaneMask::ALL),
                    _ => None,
                };
                for index in 0..old_expr.operands().len() {
                    let other = index ^ usize::from(swap);
                    match across {
                        Some(lanes) => lanes
                            .iter()
                            .try_for_each(|lane| pair((index, lane), (other, lane)).map(|items| claims.push(items)))?,
                        None => claims.push(pair((index, old.lane), (other, new.lane))?),
                    }
                }
            }
        }
        claims.into_iter().for_each(|(first, second)| self.claim(first, second, new.inst));
        if old_expr.op.is_division() {
            self.twins.push((old.into(), new.into()));
        } else if old_expr.op == Op::Freeze {
            // It may run less often than it did, but not more. Equal trees in one instruction are one node.
            let mut runs = 0;
            after.func[new.inst].for_each_tree(|tree| runs += occurrences(after.func, tree, new.tree));
            require(
                runs == 1 && self.dominates(self.after.point(new.inst), self.old_point(old.inst)),
                "a `freeze` runs again",
                new.inst,
            )?;
            self.choose(Term::Node(old), Term::Node(new), new.inst)?;
        }
        Ok(())
    }

    /// A guess at which way round the operands of a commutative operation correspond.
    fn looks_swapped(&self, old: Node, new: Node) -> bool {
        if self.kinship == Kinship::Edited && old.inst == new.inst {
            return false;
        }
        let likeness = |first: usize, second: usize| {
            let (old, new) = (self.before.operand(old, first, old.lane), self.after.operand(new, second, new.lane));
            let shapes = [0, 1, 4].map(|depth| self.shape(true, old, depth) == self.shape(false, new, depth));
            let same_name = name_of(self.before, old).is_some_and(|name| Some(name) == name_of(self.after, new));
            2 * shapes.iter().filter(|&&same| same).count() + usize::from(same_name)
        };
        likeness(0, 1) + likeness(1, 0) > likeness(0, 0) + likeness(1, 1)
    }

    /// A guess at whether two operations that can fail have corresponding operands.
    pub(super) fn has_same_shape(&self, old: Fallible, new: Fallible) -> bool {
        old.tree.zip(new.tree).is_none_or(|(first, second)| {
            self.shape(true, self.before.item(old.inst, first, 0), 4)
                == self.shape(false, self.after.item(new.inst, second, 0), 4)
        })
    }

    /// A hash of the top of a term, on which items that correspond mostly agree.
    fn shape(&self, is_old: bool, item: Item, depth: u32) -> u64 {
        let side = if is_old { self.before } else { self.after };
        match side.term(item) {
            Term::Node(node) => {
                let expr = &side.func[node.tree];
                let op = if let Op::Load(_) | Op::Vector(_) | Op::Cmp(_) = expr.op { None } else { Some(expr.op) };
                let parts = 0..if depth > 0 && !matches!(expr.op, Op::Swizzle(_)) { expr.operands().len() } else { 0 };
                let parts = parts.map(|index| self.shape(is_old, side.operand(node, index, node.lane), depth - 1));
                digest((op, expr.mode, parts.fold(0, u64::wrapping_add)))
            }
            Term::Merge(merge) => {
                let block = side.analysis.chains[merge].block;
                let inputs = side.analysis.chains.merge_inputs(merge).iter().take(if depth > 1 { 2 } else { 0 });
                let inputs = inputs.map(|&input| self.shape(is_old, side.value(input), depth - 2));
                digest((if is_old { self.layout.new_block(block) } else { block }, inputs.fold(0, u64::wrapping_add)))
            }
            Term::Output { inst, .. } => {
                let point = if is_old { self.old_point(inst) } else { side.point(inst) };
                digest((point.block, point.segment))
            }
            term @ Term::Param { .. } => digest(term),
            term => digest(std::mem::discriminant(&term)),
        }
    }
}

fn occurrences(func: &Function, tree: ExprId, part: ExprId) -> usize {
    let inside = func[tree].operands().iter().map(|&operand| occurrences(func, operand, part));
    usize::from(tree == part) + inside.sum::<usize>()
}

fn name_of(side: Side<'_>, item: Item) -> Option<Reg> {
    if let Item::Value(value) = item { Some(side.analysis.chains[value].reg) } else { None }
}

pub(super) fn dests(inst: &Inst) -> SmallVec<[Dest; 2]> {
    let mut dests = SmallVec::new();
    inst.for_each_dest(|dest| dests.push(dest));
    dests
}

/// All that an instruction reads, with the lanes that matter.
fn trees(func: &Function, inst: &Inst) -> SmallVec<[(ExprId, LaneMask); 4]> {
    let mut trees = SmallVec::<[_; 4]>::new();
    let mut add_set = |dest: Dest, src: ExprId| match dest {
        Dest::Mem { address, .. } => trees.extend([(src, LaneMask::ALL), (address, LaneMask::X)]),
        _ => trees.push((src, lanes_written(func, dest))),
    };
    match &inst.kind {
        InstKind::Set { dest, src } => add_set(*dest, *src),
        InstKind::Parallel(sets) => sets.iter().for_each(|&(dest, src)| add_set(dest, src)),
        _ => inst.for_each_tree(|tree| trees.push((tree, LaneMask::ALL))),
    }
    inst.for_each_dest(|dest| {
        trees.extend(if let Dest::Low(reg) = dest { Some((func.reg(reg), LaneMask::X)) } else { None })
    });
    trees
}

pub(super) fn same_dest((before, old): (&Function, Dest), (after, new): (&Function, Dest)) -> bool {
    match (old, new) {
        (Dest::Mem { mem: old, .. }, Dest::Mem { mem: new, .. }) => claims_no_more(&before[old], &after[new]),
        (Dest::Reg(old), Dest::Reg(new)) | (Dest::Low(old), Dest::Low(new)) => {
            let name = |func: &Function, reg: Reg| func[reg].is_hard().then(|| func[reg].name().map(str::to_owned));
            before[old].mode() == after[new].mode() && name(before, old) == name(after, new)
        }
        (Dest::Lanes { reg, .. }, Dest::Lanes { mask, saturate, .. }) => old == Dest::Lanes { reg, mask, saturate },
        _ => false,
    }
}

/// Whether two instructions agree in all but their trees, destinations and targets.
pub(super) fn same_kind(old: &Inst, new: &Inst) -> bool {
    match (&old.kind, &new.kind) {
        (InstKind::Call(old), InstKind::Call(new)) => {
            (old.effects, old.named_arguments) == (new.effects, new.named_arguments)
                && old.resumes == new.resumes
                && old.handler.as_ref().map(|it| (it.personality, &it.clauses))
                    == new.handler.as_ref().map(|it| (it.personality, &it.clauses))
                && (old.result_extension, &old.result_formats) == (new.result_extension, &new.result_formats)
                && (old.must_tail, old.convention) == (new.must_tail, new.convention)
                && old.safepoint.as_ref().map(Vec::len) == new.safepoint.as_ref().map(Vec::len)
                && old
                    .arguments
                    .iter()
                    .map(|argument| argument.passing)
                    .eq(new.arguments.iter().map(|argument| argument.passing))
        }
        (InstKind::Opaque(old), InstKind::Opaque(new)) => {
            (&old.name, old.effects, &old.assembly) == (&new.name, new.effects, &new.assembly)
        }
        (InstKind::Frame(FrameOp::Allocate { align, .. }), InstKind::Frame(FrameOp::Allocate { align: other, .. })) => {
            align == other
        }
        (InstKind::Frame(old), InstKind::Frame(new)) => std::mem::discriminant(old) == std::mem::discriminant(new),
        (InstKind::Switch(old), InstKind::Switch(new)) => {
            old.cases.iter().map(|case| case.0).eq(new.cases.iter().map(|case| case.0))
        }
        (old, new) => std::mem::discriminant(old) == std::mem::discriminant(new),
    }
}
