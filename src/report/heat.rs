//! Estimates how often each function is called, so that loops of different functions can be ranked.

use crate::analysis::Frequencies;
use crate::rtl::{Function, IdMap, InstId, InstKind, Module, Op, SymbolId};

/// Keeps long chains of calls in loops finite.
const MOST_CALLS: f64 = 1e30;

/// Calls per run of each function. One that nothing here calls directly counts once; recursion
/// does not count.
pub(super) fn calls(module: &Module, frequencies: &[Frequencies]) -> Vec<f64> {
    let mut indices: IdMap<SymbolId, Option<usize>> = IdMap::default();
    module.functions.iter().enumerate().for_each(|(index, func)| indices[func.symbol] = Some(index));
    let sites = |(func, frequencies): (&Function, &Frequencies)| -> Vec<(usize, f64)> {
        let callee = |inst: InstId| match &func[inst].kind {
            InstKind::Call(call) if let Op::Symbol(symbol) = func[call.callee].op => indices[symbol],
            _ => None,
        };
        func.all_insts().filter_map(|(block, inst)| Some((callee(inst)?, frequencies.block(block)))).collect()
    };
    let callees: Vec<_> = module.functions.iter().zip(frequencies).map(sites).collect();
    let mut calls = vec![0.0; callees.len()];
    let mut done = vec![false; callees.len()];
    for caller in postorder(&callees).into_iter().rev() {
        done[caller] = true;
        if calls[caller] == 0.0 {
            calls[caller] = 1.0;
        }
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
