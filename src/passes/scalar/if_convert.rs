//! Turns a short diamond or triangle into selects, where the target has them and they run about as
//! few instructions as the branch did.
//!
//! ```text
//!       branch (lt %a, %b), then, else
//! then: %phi = %x
//!       jump join                         =>    %phi = select (lt %a, %b), %x, %y
//! else: %phi = %y                               jump join
//!       jump join
//! ```

use smallvec::SmallVec;

use crate::cfg::Cfg;
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ClobberSet, ExprId, Function, Inst, InstKind, Op, Reg};
use crate::target::{Cost, Target};

pub(crate) const PASS: Pass = Pass::new("if-convert", "turns short branches into selects", run);

const LONGEST_ARM: usize = 6;
/// The cost that a branch is charged for being mispredicted, when each way is as likely.
const MISPREDICTION: f64 = 4.0;

/// One way of a branch, up to where the ways meet.
#[derive(Default)]
struct Arm {
    /// `None` for the short side of a triangle.
    block: Option<BlockId>,
    /// The cost of its operations.
    work: u32,
    /// The registers that it sets for later code, which are not SSA, and the leaves that they get.
    results: SmallVec<[(Reg, ExprId); 2]>,
}

impl Arm {
    /// The block as an arm, with where it goes, if all that it does may run on the other way too.
    fn new(func: &Function, target: &Target, cfg: &Cfg, chains: &Chains, block: BlockId) -> Option<(Arm, BlockId)> {
        let (&last, body) = func[block].insts.split_last()?;
        let InstKind::Jump(join) = func[last].kind else { return None };
        let is_private = cfg.preds(block).len() == 1 && func[block].label.is_none();
        if !is_private || body.len() > LONGEST_ARM || func[last].clobbers != ClobberSet::EMPTY {
            return None;
        }
        let mut arm = Arm { block: Some(block), ..Arm::default() };
        for &inst in body {
            let (dest, src) = func[inst].as_plain_set()?;
            let expr = &func[src];
            if !func.is_speculatable(src) || !chains.is_ssa_tree(func, src) {
                return None;
            } else if chains.is_ssa(dest) {
                arm.work += if expr.is_leaf() { 0 } else { target.op_cost(expr.op, expr.mode).speed };
            } else if expr.is_leaf() && !func[dest].is_hard() && target.has_op(Op::Select, expr.mode) {
                arm.results.retain(|result| result.0 != dest);
                arm.results.push((dest, src));
            } else {
                return None;
            }
        }
        Some((arm, join))
    }

    fn value_of(&self, func: &Function, reg: Reg) -> ExprId {
        self.results.iter().find(|result| result.0 == reg).map_or(func.reg(reg), |result| result.1)
    }

    /// Its cost as a way of a branch. An operation leaves its result in place; anything else is a move.
    fn cost(&self) -> f64 {
        f64::from(self.work.max(self.results.len() as u32 * Cost::SIMPLE.speed))
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut changed = false;
    for &block in flow.cfg.rpo() {
        let terminator = func.terminator(block);
        let InstKind::Branch { condition, targets, weights } = func[terminator].kind else { continue };
        let is_plain = func[terminator].clobbers == ClobberSet::EMPTY && func.is_speculatable(condition);
        if !is_plain || func.tree_size(condition) > 3 || !chains.is_ssa_tree(func, condition) {
            continue;
        }
        let (arms, join) = match targets.map(|way| Arm::new(func, cx.target, &flow.cfg, &chains, way)) {
            [Some((then, join)), Some((otherwise, same))] if join == same && targets[0] != targets[1] => {
                ([then, otherwise], join)
            }
            [Some((then, join)), _] if join == targets[1] => ([then, Arm::default()], join),
            [_, Some((otherwise, join))] if join == targets[0] => ([Arm::default(), otherwise], join),
            _ => continue,
        };
        let mut results: SmallVec<[Reg; 4]> = arms.iter().flat_map(|arm| &arm.results).map(|result| result.0).collect();
        results.sort_unstable();
        results.dedup();
        if !pays(func, cx.target, &arms, &results, weights) || !cx.allow("branches") {
            continue;
        }

        for arm in arms.iter().filter_map(|arm| arm.block) {
            for place in 0..func[arm].insts.len() {
                let inst = &func[func[arm].insts[place]];
                if inst.as_set().is_some_and(|(dest, _)| chains.is_ssa(dest)) {
                    func.push_before_terminator(block, inst.clone());
                }
            }
        }
        for reg in results {
            let value = func.select(condition, arms[0].value_of(func, reg), arms[1].value_of(func, reg));
            func.push_before_terminator(block, Inst::set(reg, value).at(func[terminator].origin));
        }
        func[terminator].kind = InstKind::Jump(join);
        changed = true;
    }
    Changed::ControlFlow.when(changed)
}

fn pays(func: &Function, target: &Target, arms: &[Arm; 2], results: &[Reg], weights: Option<[u32; 2]>) -> bool {
    let simple = f64::from(Cost::SIMPLE.speed);
    let [then, otherwise] = weights.unwrap_or([1, 1]).map(|weight| f64::from(weight.max(1)));
    let chance = then / (then + otherwise);
    let rarer = chance.min(1.0 - chance);
    // Of the two arms of a diamond, one ends in a jump.
    let jump = if arms.iter().all(|arm| arm.block.is_some()) { rarer * simple } else { 0.0 };
    let branching =
        2.0 * simple + chance * arms[0].cost() + (1.0 - chance) * arms[1].cost() + jump + 2.0 * rarer * MISPREDICTION;

    // Each select repeats the comparison, and needs its constants in registers.
    let select = |&reg: &Reg| f64::from(target.op_cost(Op::Select, func[reg].mode()).speed).max(2.0 * simple);
    let constants = arms.iter().flat_map(|arm| &arm.results).filter(|result| !func.has_register(result.1)).count();
    let selecting = f64::from(arms[0].work + arms[1].work) + results.iter().map(select).sum::<f64>();
    selecting + constants as f64 * simple / 2.0 <= branching
}
