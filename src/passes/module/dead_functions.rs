//! Drops the bodies of internal and discardable functions that nothing needs, cycles of them included. Their symbols
//! stay, as declarations, so that no identifier changes.

use crate::analysis::call_graph::CallGraph;
use crate::passes::{Pass, Setting};
use crate::rtl::{FunctionAttributes, HashMap, Linkage, Module, Symbol, SymbolKind};

pub(crate) const PASS: Pass =
    Pass::of_module("dead-functions", "drops the internal functions that nothing needs").with_settings(&[CLOSED]);

pub(crate) const CLOSED: Setting = Setting::flag(
    "module.closed",
    false,
    "internal functions that others mention may be dropped, or given other parameters, for an embedder too",
);

/// Whether each function is needed.
pub(crate) fn find_live(Module { globals, functions }: &Module, graph: &CallGraph) -> Vec<bool> {
    // The linker may take a comdat group from this module, and must then find all of it.
    let mut groups: HashMap<&str, Vec<usize>> = HashMap::default();
    for (place, func) in functions.iter().enumerate() {
        if let Some(name) = &globals[func.symbol].comdat {
            groups.entry(name).or_default().push(place);
        }
    }
    let mut pending: Vec<usize> = (0..functions.len()).filter(|&place| graph.is_root(place)).collect();
    for datum in globals.symbols().map(|id| &globals[id]).filter(|each| matches!(each.kind, SymbolKind::Data(_))) {
        pending.extend(datum.comdat.as_deref().and_then(|name| groups.remove(name)).into_iter().flatten());
    }
    let mut is_live = vec![false; functions.len()];
    while let Some(place) = pending.pop() {
        if !std::mem::replace(&mut is_live[place], true) {
            pending.extend(graph.edges(place).iter().map(|edge| edge.to));
            let comdat = globals[functions[place].symbol].comdat.as_deref();
            pending.extend(comdat.and_then(|name| groups.remove(name)).into_iter().flatten());
        }
    }
    is_live
}

/// Leaves nothing in the symbol of a dropped function that would reach the object file.
pub(crate) fn make_declaration(symbol: &mut Symbol) {
    (symbol.linkage, symbol.comdat, symbol.attributes) = (Linkage::Internal, None, FunctionAttributes::default());
}
