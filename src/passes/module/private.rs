//! Marks the accesses to slots and `no_alias` parameters that no longer escape, now that the calls which were given their
//! address have been inlined. No other access and no call can then touch them.
//!
//! ```text
//! %p = add #table, %i            %p = add #table, %i
//! %x = load.i32 [%p]      =>     %x = load.i32 [%p] {in #table, private}
//! ```

use crate::analysis::memory::{Pointers, RootAccess};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, Mem};

pub(crate) const PASS: Pass =
    Pass::new("private", "marks the accesses to objects that do not escape", run).assuming_single_return();

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if func.slots().len() == 0 && !func.signature.params.iter().any(|param| param.no_alias) {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let mut accesses = Pointers::new(func, &flow, &chains).accesses;
    // An access is known by its address, which would change with the facts of a load inside it.
    if accesses.iter().any(|each| func.has_load(each.access.address)) {
        return Changed::Nothing;
    }
    accesses.retain(|each| !func[each.access.mem].private || func[each.access.mem].object != each.root.object());
    // The mark is true only if every access to the object names it, so this is all or nothing.
    if accesses.is_empty() || !cx.allow("functions") {
        return Changed::Nothing;
    }
    for RootAccess { inst, access, root, .. } in accesses {
        let marked = func.intern_mem(Mem { object: root.object(), private: true, ..func[access.mem] });
        func.map_mems(inst, |_, other| if other == access { marked } else { other.mem });
    }
    Changed::Instructions
}
