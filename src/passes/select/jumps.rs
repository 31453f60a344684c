//! Rewrites of jumps: a branch on two conditions becomes two branches, and indirect jumps become one.

use crate::dataflow::Chains;
use crate::passes::Context;
use crate::rtl::{BlockId, Cond, Dest, ExprId, Function, IdMap, Inst, InstKind, Op};

/// How deeply `and` and `or` may nest in a condition that is split.
const DEEPEST_CONDITION: u32 = 4;

/// Scales the weights of a branch down until they fit.
pub(super) fn narrow_weights(weights: [u64; 2]) -> [u32; 2] {
    let shift = (weights[0] | weights[1]).checked_ilog2().unwrap_or(0).saturating_sub(31);
    weights.map(|weight| (weight >> shift) as u32)
}

/// A condition that holds when both of two others do, or when either does.
struct Junction {
    needs_both: bool,
    parts: [ExprId; 2],
}

struct Conditions<'a> {
    chains: &'a Chains,
    /// The block whose branch is being split.
    block: BlockId,
}

impl Conditions<'_> {
    /// The definition of a register that this block sets for one use alone; any other tree itself.
    fn definition(&self, func: &Function, tree: ExprId) -> ExprId {
        let chains = self.chains;
        let only_use = |reg| chains.stable_value(reg).is_some_and(|value| chains.users(value).len() == 1);
        let def = func.as_reg(tree).and_then(|reg| Some((reg, chains.def_inst(reg)?)));
        let local = def.filter(|&(_, def)| chains.block_of(def) == Some(self.block));
        let expanded = local.map_or(tree, |_| chains.expand(func, tree));
        let is_logic = matches!(func[expanded].op, Op::And | Op::Or | Op::Select);
        if !is_logic || local.is_none_or(|(reg, _)| only_use(reg)) { expanded } else { tree }
    }

    fn junction(&self, func: &Function, tree: ExprId, depth: u32) -> Option<Junction> {
        let expr = &func[self.definition(func, tree)];
        let junction = match (expr.op, expr.operands()) {
            (Op::And | Op::Or, &[first, second]) => Junction { needs_both: expr.op == Op::And, parts: [first, second] },
            (Op::Select, &[first, second, no]) if func.as_int(no) == Some(0) => {
                Junction { needs_both: true, parts: [first, second] }
            }
            (Op::Select, &[first, yes, second]) if func.as_int(yes) == Some(1) => {
                Junction { needs_both: false, parts: [first, second] }
            }
            _ => return None,
        };
        let is_truth = |&part: &ExprId| {
            matches!(func[self.definition(func, part)].op, Op::Cmp(_))
                || (depth > 0 && self.junction(func, part, depth - 1).is_some())
        };
        junction.parts.iter().all(is_truth).then_some(junction)
    }

    /// Splits the branch that ends `block` as far as it will go. Returns whether it did at all.
    fn split(&self, func: &mut Function, block: BlockId) -> bool {
        let id = func.terminator(block);
        let InstKind::Branch { mut condition, mut targets, mut weights } = func[id].kind else { return false };
        if let (Op::Cmp(cond @ (Cond::Eq | Cond::Ne)), &[left, right]) = (func[condition].op, func[condition].operands())
            && func.as_int(right) == Some(0)
        {
            condition = left;
            if cond == Cond::Eq {
                targets.reverse();
                weights.iter_mut().for_each(|weights| weights.reverse());
            }
        }
        let is_plain = func[func[id].clobbers].is_empty() && !func[id].precise && func.is_total(condition);
        let Some(Junction { needs_both, parts }) = self.junction(func, condition, DEEPEST_CONDITION).filter(|_| is_plain)
        else {
            return false;
        };

        // Each test takes half of the share of the side that either can decide for.
        let (onward, decided) = if needs_both { (0, 1) } else { (1, 0) };
        let share = |extra: u64| {
            weights.map(|weights| {
                let mut shares = weights.map(u64::from);
                shares[onward] = 2 * shares[onward] + extra * shares[decided];
                narrow_weights(shares)
            })
        };
        let second = func.new_block();
        let kind = InstKind::Branch { condition: parts[1], targets, weights: share(0) };
        func.push(second, Inst::from(kind).at(func[id].origin));
        targets[onward] = second;
        func[id].kind = InstKind::Branch { condition: parts[0], targets, weights: share(1) };
        self.split(func, block);
        self.split(func, second);
        true
    }
}

/// Two branches are fewer instructions than two truth values, their combination and a branch.
pub(super) fn split_conditions(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let chains = cx.chains(func);
    let mut count = 0;
    for place in 0..func.layout().len() {
        let block = func.layout()[place];
        count += u64::from(Conditions { chains: &chains, block }.split(func, block));
    }
    cx.count("conditions split", count);
    count > 0
}

/// Leads all indirect jumps through one, so that each label has one edge on which a backend can
/// move values.
pub(super) fn merge_indirect(func: &mut Function, cx: &Context<'_>) -> bool {
    let is_indirect = |&block: &BlockId| matches!(func[func.terminator(block)].kind, InstKind::IndirectJump { .. });
    let blocks: Vec<BlockId> = func.layout().iter().copied().filter(is_indirect).collect();
    if blocks.len() < 2 || cx.target.abi().is_none() {
        return false;
    }
    let mode = cx.target.pointer_mode();
    let (shared, dispatch) = (func.new_reg(mode), func.new_block());
    let (mut all, mut seen) = (Vec::new(), IdMap::filled(func.block_bound(), false));
    for block in blocks {
        let id = func.terminator(block);
        let InstKind::IndirectJump { address, targets } = &func[id].kind else { continue };
        all.extend(targets.iter().copied().filter(|&target| !std::mem::replace(&mut seen[target], true)));
        let address = *address;
        let src = if func[address].mode == mode { address } else { func.convert(Op::ZExt, mode, address) };
        func[id].kind = InstKind::Set { dest: Dest::Reg(shared), src };
        func.push(block, Inst::jump(dispatch).at(func[id].origin));
    }
    func.push(dispatch, InstKind::IndirectJump { address: func.reg(shared), targets: all.into() }.into());
    true
}
