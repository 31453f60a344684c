//! How often code runs: by estimate, by the input's profile, or by the counts of a run.

use crate::analysis::Frequencies;
use crate::cfg::Flow;
use crate::interp::Profile;
use crate::rtl::{BlockId, Function, IdMap, InstId, InstKind, Module, Op, SymbolId};

/// Keeps long chains of calls in loops finite.
const MOST_CALLS: f64 = 1e30;

/// Where the shares of loops come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    Estimate,
    Profile,
    Run { instructions: u64, is_complete: bool },
}

/// How often the blocks of one function run: in one call if estimated, and in all calls if counted.
#[derive(Clone, Copy)]
pub(super) enum Weights<'a> {
    Estimated(&'a Frequencies, &'a Flow),
    Counted(&'a Profile),
}

impl Weights<'_> {
    /// Of a block, or of just its edge to another.
    pub fn of(self, block: BlockId, edge_to: Option<BlockId>) -> f64 {
        match (self, edge_to) {
            (Weights::Estimated(frequencies, _), None) => frequencies.block(block),
            (Weights::Estimated(frequencies, flow), Some(to)) => {
                frequencies.block(block) * frequencies.probability(flow, block, to)
            }
            (Weights::Counted(profile), None) => profile.blocks[block] as f64,
            (Weights::Counted(profile), Some(to)) => profile.edges.get(&(block, to)).map_or(0.0, |&count| count as f64),
        }
    }
}

/// For each function with an entry count, the calls that no direct call in the module explains. Inlining takes over
/// some of the others, so this is what is still known of a count after it.
pub(super) struct OtherCalls(IdMap<SymbolId, Option<f64>>);

impl OtherCalls {
    /// Of the input.
    pub fn new(module: &Module) -> OtherCalls {
        let mut others = IdMap::default();
        if module.functions.iter().any(|func| func.entry_count.is_some()) {
            propagate(module, |func, direct| {
                others[func.symbol] = func.entry_count.map(|count| (count as f64 - direct).max(0.0));
                func.entry_count.map(|count| count as f64)
            });
        }
        OtherCalls(others)
    }

    /// Calls per run of each function. Without a count, one that nothing here calls directly counts once, and
    /// recursion does not count.
    pub fn calls(&self, module: &Module) -> Vec<f64> {
        propagate(module, |func, direct| Some((self.0[func.symbol]? + direct).min(func.entry_count? as f64)))
    }
}

/// Visits callers first. `counted` gets a function and its direct calls so far, and gives all its calls if it knows them.
fn propagate(module: &Module, mut counted: impl FnMut(&Function, f64) -> Option<f64>) -> Vec<f64> {
    let mut indices: IdMap<SymbolId, Option<usize>> = IdMap::default();
    module.functions.iter().enumerate().for_each(|(index, func)| indices[func.symbol] = Some(index));
    let sites = |func: &Function| -> Vec<(usize, f64)> {
        let frequencies = Frequencies::new(func, &Flow::new(func));
        let callee = |inst: InstId| match &func[inst].kind {
            InstKind::Call(call) if let Op::Symbol(symbol) = func[call.callee].op => indices[symbol],
            _ => None,
        };
        func.all_insts().filter_map(|(block, inst)| Some((callee(inst)?, frequencies.block(block)))).collect()
    };
    let callees: Vec<_> = module.functions.iter().map(sites).collect();
    let mut calls = vec![0.0; callees.len()];
    let mut done = vec![false; callees.len()];
    for caller in postorder(&callees).into_iter().rev() {
        done[caller] = true;
        let direct = calls[caller];
        calls[caller] = counted(&module.functions[caller], direct).unwrap_or(if direct == 0.0 { 1.0 } else { direct });
        for &(callee, frequency) in callees[caller].iter().filter(|&&(callee, _)| !done[callee]) {
            calls[callee] = MOST_CALLS.min(calls[callee] + calls[caller] * frequency);
        }
    }
    calls
}

fn postorder(callees: &[Vec<(usize, f64)>]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; callees.len()]);
    let mut stack: Vec<(usize, bool)> = (0..callees.len()).rev().map(|index| (index, false)).collect();
    while let Some((function, finished)) = stack.pop() {
        if finished {
            order.push(function);
        } else if !std::mem::replace(&mut seen[function], true) {
            stack.push((function, true));
            stack.extend(callees[function].iter().map(|&(callee, _)| (callee, false)));
        }
    }
    order
}
