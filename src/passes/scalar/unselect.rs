//! Turns selects in loops into a branch, where that skips slow work that only one way needs, or where
//! the machine would branch for each of them anyway.
//!
//! ```text
//! %q = fdiv %a, %b                              %m = freeze %n
//! %r = select (ne %n, 0), %q, %a                branch (ne %m, 0), then, else
//!                                   =>    then: %q = fdiv %a, %b
//!                                               %r = %q
//!                                               jump join
//!                                         else: %r = %a
//! ```

use smallvec::{SmallVec, smallvec};

use crate::analysis::facts::{Connective, tested_against_zero};
use crate::dataflow::{Chains, User};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Expr, ExprId, Function, IdMap, Inst, InstId, InstKind, Mode, Op, Origin};
use crate::target::{Cost, Target};

pub(crate) const PASS: Pass =
    Pass::new("unselect", "branches in place of selects that would cost more", run).for_loops();

/// Work that is worth the risk of a mispredicted branch.
const SLOW: u32 = 10 * Cost::SIMPLE.speed;
/// How far from the first select the others, and the work that they need, may be.
const REACH: usize = 24;

/// Selects on one condition, which all can be made where the first is.
struct Group {
    selects: SmallVec<[InstId; 4]>,
    /// For each way, the instructions that only it needs, in order.
    work: [Vec<InstId>; 2],
    /// The comparisons of the condition. The first decides it when it gives `deciding`.
    tests: SmallVec<[ExprId; 2]>,
    deciding: bool,
}

struct Finder<'a> {
    func: &'a Function,
    target: &'a Target,
    chains: &'a Chains,
    /// The instructions that belong to a group.
    taken: IdMap<InstId, bool>,
}

/// The condition and the two values of a select of scalars.
fn as_select(func: &Function, id: InstId) -> Option<[ExprId; 3]> {
    let (_, src) =
        func[id].as_plain_set().filter(|set| func[set.1].op == Op::Select && func[set.1].mode.lanes() == 1)?;
    func[src].operands().try_into().ok()
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    // Shaders run both ways of a branch.
    if cx.for_size || cx.target.lanes().is_some() {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut finder = Finder { func, target: cx.target, chains: &chains, taken: IdMap::default() };
    let mut groups: IdMap<InstId, Option<usize>> = IdMap::default();
    let (mut found, mut is_split) = (Vec::new(), IdMap::<BlockId, bool>::default());
    for &block in flow.loops.order().iter().filter(|&&block| flow.loops.loop_of(block).is_some()) {
        for (place, &id) in func[block].insts.iter().enumerate() {
            if let Some(group) = finder.group(block, place)
                && cx.allow("branches")
            {
                group.selects.iter().chain(group.work.iter().flatten()).for_each(|&id| finder.taken[id] = true);
                (groups[id], is_split[block]) = (Some(found.len()), true);
                found.push(group);
            }
        }
    }
    if found.is_empty() {
        return Changed::Nothing;
    }

    let taken = finder.taken;
    let mut layout = Vec::with_capacity(func.layout().len() + 4 * found.len());
    for place in 0..func.layout().len() {
        let mut block = func.layout()[place];
        layout.push(block);
        for id in if is_split[block] { std::mem::take(&mut func[block].insts) } else { Vec::new() } {
            match groups[id] {
                Some(index) => block = found[index].branch(func, block, &mut layout),
                None if taken[id] => {}
                None => func[block].insts.push(id),
            }
        }
    }
    found.iter().flat_map(|group| &group.selects).for_each(|&id| func.free_inst(id));
    func.set_layout(layout);
    Changed::ControlFlow
}

impl Finder<'_> {
    /// The group that starts at this place in a block, if a branch is better for it.
    fn group(&self, block: BlockId, place: usize) -> Option<Group> {
        let (func, chains, insts) = (self.func, self.chains, &self.func[block].insts);
        let first = insts[place];
        let [condition, ..] = as_select(func, first)?;
        let is_ready = |&leaf: &ExprId| {
            let is_made_later =
                |made| chains.block_of(made) == Some(block) && chains.position(made) >= chains.position(first);
            func[leaf].is_leaf()
                && func
                    .as_reg(leaf)
                    .is_none_or(|reg| chains.is_ssa(reg) && !chains.def_inst(reg).is_some_and(is_made_later))
        };
        let belongs = |&id: &InstId| {
            as_select(func, id).is_some_and(|[own, values @ ..]| own == condition && values.iter().all(is_ready))
                && func[id].as_set().is_some_and(|(dest, _)| chains.is_ssa(dest))
                && !self.taken[id]
        };
        if !belongs(&first) {
            return None;
        }
        let selects: SmallVec<[InstId; 4]> = insts[place..].iter().copied().take(REACH).filter(belongs).collect();
        let (tests, deciding) = self.tests(condition)?;
        let earlier = &insts[place.saturating_sub(REACH)..place];
        let work = [1, 2].map(|way| self.work_for(&selects, way, earlier));
        let cost = |&id: &InstId| {
            func[id].as_set().map_or(0, |(_, src)| self.target.op_cost(func[src].op, func[src].mode).speed)
        };
        let skipped: u32 = work.iter().flatten().map(cost).sum();
        let branches = selects.iter().any(|&id| self.needs_branch(id, tests[tests.len() - 1]));
        let (is_shared, is_compound) = (selects.len() > 1, tests.len() > 1);
        let saves_branch = branches && (is_shared || is_compound || skipped > 2 * Cost::SIMPLE.speed);
        (saves_branch || is_shared && is_compound || skipped >= SLOW).then_some(Group {
            selects,
            work,
            tests,
            deciding,
        })
    }

    /// Whether the machine selects by branching. Many such have an instruction for the lesser of two floats.
    fn needs_branch(&self, id: InstId, test: ExprId) -> bool {
        as_select(self.func, id).is_some_and(|[_, then, otherwise]| {
            let (compared, mode) = (self.func[test].operands(), self.func[then].mode);
            let is_extreme = mode.is_float() && compared.contains(&then) && compared.contains(&otherwise);
            !is_extreme && self.target.has_pattern(Op::Select, mode, Mode::I32) && !self.target.has_op(Op::Select, mode)
        })
    }

    /// A condition as one comparison, or as two and the outcome of the first that decides it.
    fn tests(&self, condition: ExprId) -> Option<(SmallVec<[ExprId; 2]>, bool)> {
        let (func, chains) = (self.func, self.chains);
        let comparison = |value: ExprId| {
            let test = chains.expand(func, value);
            let is_plain = |&operand: &ExprId| func[operand].is_leaf() && func[operand].mode.lanes() == 1;
            let is_flat = matches!(func[test].op, Op::Cmp(_)) && func[test].operands().iter().all(is_plain);
            (is_flat && chains.is_ssa_tree(func, test)).then_some(test)
        };
        let whole = comparison(condition)?;
        if let Some((value, true)) = tested_against_zero(func, whole)
            && let Some(parts) = Connective::of(func, chains.expand(func, value))
            && parts.deciding == parts.decided
            && let (Some(first), Some(second)) = (comparison(parts.first), comparison(parts.second))
        {
            return Some((smallvec![first, second], parts.deciding));
        }
        Some((smallvec![whole], false))
    }

    /// Those of the `earlier` instructions that only this operand of the selects needs.
    fn work_for(&self, selects: &[InstId], way: usize, earlier: &[InstId]) -> Vec<InstId> {
        let (func, chains) = (self.func, self.chains);
        let mut work: Vec<InstId> = Vec::new();
        for &id in earlier.iter().rev().filter(|&&id| !self.taken[id]) {
            let Some((dest, src)) = func[id].as_plain_set() else { continue };
            let value = func.reg(dest);
            let is_only_way = |[condition, then, otherwise]: [ExprId; 3]| {
                [otherwise, then][way - 1] != value
                    && condition != value
                    && !func[condition].operands().contains(&value)
            };
            let is_ours = |user: &User| match *user {
                User::Inst(user) => {
                    work.contains(&user) || selects.contains(&user) && as_select(func, user).is_some_and(is_only_way)
                }
                User::Merge(_) => false,
            };
            let can_wait = !func[src].is_leaf()
                && func.is_speculatable(src)
                && chains.is_ssa_tree(func, src)
                && func[src].mode.lanes() == 1;
            let Some(made) = chains.ssa_value(dest) else { continue };
            let users = chains.users(made);
            if can_wait && !users.is_empty() && users.iter().all(is_ours) {
                work.push(id);
            }
        }
        work.reverse();
        work
    }
}

impl Group {
    /// Ends `block` with the branch, and returns the block where its ways meet.
    fn branch(&self, func: &mut Function, mut block: BlockId, layout: &mut Vec<BlockId>) -> BlockId {
        let origin = func[self.selects[0]].origin;
        let rest: SmallVec<[BlockId; 1]> = self.tests[1..].iter().map(|_| func.new_block()).collect();
        let (ways, join) = ([func.new_block(), func.new_block()], func.new_block());
        layout.extend(rest.iter().chain(&ways).chain([&join]));
        for (index, &test) in self.tests.iter().enumerate() {
            let mut targets = ways;
            if let Some(&next) = rest.get(index) {
                targets[usize::from(self.deciding)] = next;
            }
            let condition = frozen(func, block, test, origin);
            func.push(block, Inst::from(InstKind::Branch { condition, targets, weights: None }).at(origin));
            block = rest.get(index).copied().unwrap_or(join);
        }
        for (index, way) in ways.into_iter().enumerate() {
            func[way].insts.extend(&self.work[index]);
            for &id in &self.selects {
                let Some(((dest, _), values)) = func[id].as_set().zip(as_select(func, id)) else { continue };
                func.push(way, Inst::set(dest, values[index + 1]).at(func[id].origin));
            }
            func.push(way, Inst::jump(join).at(origin));
        }
        join
    }
}

/// A comparison of frozen copies, as a select may test poison and a branch may not.
fn frozen(func: &mut Function, block: BlockId, test: ExprId, origin: Origin) -> ExprId {
    let &[left, right] = func[test].operands() else { return test };
    let operands = [left, right].map(|operand| {
        let Some(reg) = func.as_reg(operand) else { return operand };
        let (copy, value) = (func.new_reg_like(reg), func.unary(Op::Freeze, operand));
        func.push(block, Inst::set(copy, value).at(origin));
        func.reg(copy)
    });
    // Without its flags, the comparison cannot make poison of its own.
    func.intern(Expr::new(func[test].op, func[test].mode, &operands))
}
