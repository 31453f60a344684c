//! Turns a branch on `a and b`, or `a or b`, of comparisons into a branch on each. That runs fewer
//! instructions than making truth values, and gives a loop an exit per test that can be counted.

use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Cond, ExprId, Function, Inst, InstKind, Op};

pub(crate) const PASS: Pass = Pass::new("split-branch", "branches on each part of a compound condition", run);

/// How deeply the connectives of one condition may nest.
const DEPTH: u32 = 4;

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let chains = cx.chains(func);
    let mut layout = Vec::with_capacity(func.layout().len());
    let old_blocks = func.layout().len();
    for place in 0..old_blocks {
        let block = func.layout()[place];
        layout.push(block);
        let terminator = func.terminator(block);
        let InstKind::Branch { condition, mut targets, mut weights } = func[terminator].kind else { continue };
        let tested = match (func[condition].op, func[condition].operands()) {
            (Op::Cmp(cond @ (Cond::Eq | Cond::Ne)), &[value, zero]) if func.as_int(zero) == Some(0) => {
                if cond == Cond::Eq {
                    targets.reverse();
                    weights = weights.map(|[then, otherwise]| [otherwise, then]);
                }
                value
            }
            _ => condition,
        };
        let splitter = Splitter { chains: &chains, home: block, model: func[terminator].clone(), weights };
        if splitter.connective(func, tested, DEPTH).is_some() && cx.allow("branches") {
            func[terminator] = splitter.branch(func, tested, targets, DEPTH, &mut layout);
        }
    }
    if layout.len() == old_blocks {
        return Changed::Nothing;
    }
    func.set_layout(layout);
    Changed::ControlFlow
}

struct Splitter<'a> {
    chains: &'a Chains,
    home: BlockId,
    model: Inst,
    weights: Option<[u32; 2]>,
}

/// `first` decides the whole as `decided` when it is `deciding`; otherwise `second` does.
struct Connective {
    first: ExprId,
    second: ExprId,
    deciding: bool,
    decided: bool,
}

impl Splitter<'_> {
    fn is_truth_value(&self, func: &Function, value: ExprId, depth: u32) -> bool {
        matches!(func[self.chains.expand(func, value)].op, Op::Cmp(_)) || self.connective(func, value, depth).is_some()
    }

    /// The parts of a compound condition that is made in this block for this branch alone.
    fn connective(&self, func: &Function, value: ExprId, depth: u32) -> Option<Connective> {
        let (expr, depth) = (func[self.chains.expand(func, value)], depth.checked_sub(1)?);
        let parts = match (expr.op, expr.operands()) {
            (Op::And | Op::Or, &[first, second]) if self.is_truth_value(func, first, depth) => {
                Connective { first, second, deciding: expr.op == Op::Or, decided: expr.op == Op::Or }
            }
            (Op::Select, &[first, then, otherwise]) => match (func.as_int(then), func.as_int(otherwise)) {
                (Some(value @ (0 | 1)), None) => {
                    Connective { first, second: otherwise, deciding: true, decided: value == 1 }
                }
                (None, Some(value @ (0 | 1))) => {
                    Connective { first, second: then, deciding: false, decided: value == 1 }
                }
                _ => return None,
            },
            _ => return None,
        };
        let made = self.chains.stable_value(func.as_reg(value)?)?;
        let is_ours = self.is_truth_value(func, parts.second, depth)
            && self.chains[made].block == self.home
            && self.chains.users(made).len() == 1;
        is_ours.then_some(parts)
    }

    /// A branch on `value`, through new blocks that are added to `layout`.
    fn branch(
        &self,
        func: &mut Function,
        value: ExprId,
        targets: [BlockId; 2],
        depth: u32,
        layout: &mut Vec<BlockId>,
    ) -> Inst {
        let value = match (func[value].op, func[value].operands()) {
            (Op::Cmp(Cond::Ne), &[inner, zero]) if func.as_int(zero) == Some(0) => inner,
            _ => value,
        };
        let Some(Connective { first, second, deciding, decided }) = self.connective(func, value, depth) else {
            let mut inst = self.model.clone();
            let test = self.chains.expand(func, value);
            let value = if matches!(func[test].op, Op::Cmp(_)) { test } else { value };
            inst.kind = InstKind::Branch { condition: value, targets, weights: self.weights };
            return inst;
        };
        let rest = func.new_block();
        func[rest].name = func[self.home].name.clone();
        let mut ways = [rest; 2];
        ways[usize::from(!deciding)] = targets[usize::from(!decided)];
        let weights = self
            .weights
            .map(|[then, otherwise]| if deciding == decided { [then, otherwise] } else { [otherwise, then] });
        let head =
            Splitter { model: self.model.clone(), weights, ..*self }.branch(func, first, ways, depth - 1, layout);
        layout.push(rest);
        let tail = self.branch(func, second, targets, depth - 1, layout);
        func.push(rest, tail);
        head
    }
}
