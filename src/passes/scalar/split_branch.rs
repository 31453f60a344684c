//! Turns a branch on `a and b`, or `a or b`, of comparisons into a branch on each. That runs fewer
//! instructions than making truth values, and gives a loop an exit per test that can be counted.
//!
//! ```text
//! %p = lt %i, %n                          branch (lt %i, %n), rest, exit
//! %q = ne %x, 0               =>    rest: branch (ne %x, 0), body, exit
//! %both = and %p, %q
//! branch %both, body, exit
//! ```

use crate::analysis::facts::{Connective, tested_against_zero};
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, ExprId, Function, Inst, InstKind, Op};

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
        let (tested, truth) = tested_against_zero(func, condition).unwrap_or((condition, true));
        if !truth {
            targets.reverse();
            weights = weights.map(|[then, otherwise]| [otherwise, then]);
        }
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

impl Splitter<'_> {
    fn is_truth_value(&self, func: &Function, value: ExprId, depth: u32) -> bool {
        matches!(func[self.chains.expand(func, value)].op, Op::Cmp(_)) || self.connective(func, value, depth).is_some()
    }

    /// The parts of a compound condition that is made in this block for this branch alone.
    fn connective(&self, func: &Function, value: ExprId, depth: u32) -> Option<Connective> {
        let depth = depth.checked_sub(1)?;
        let tree = self.chains.expand(func, value);
        let parts = Connective::of(func, tree)?;
        if func[tree].op != Op::Select && !self.is_truth_value(func, parts.first, depth) {
            return None;
        }
        let made = self.chains.ssa_value(func.as_reg(value)?)?;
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
        let value = if let Some((inner, true)) = tested_against_zero(func, value) { inner } else { value };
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
