//! Checks data, types and the lists of constructors.

use super::{Checked, Place, VerifyError, VerifyErrorKind as Fault, alignment, ensure, exists, symbol_exists};
use crate::rtl::{Data, Globals, Id, Symbol, SymbolId, SymbolKind};

pub(super) fn check(globals: &Globals) -> Result<(), VerifyError> {
    types(globals).map_err(|kind| VerifyError::in_globals(globals, Place::Module, kind))?;
    let mut files = globals.source.iter().flat_map(|source| source.elsewhere.keys());
    let files = files.try_for_each(|&file| exists(file, globals.name_count(), "string"));
    files.map_err(|kind| VerifyError::in_globals(globals, Place::Module, kind))?;
    let at = |symbol| move |kind| VerifyError::in_globals(globals, Place::Symbol(symbol), kind);
    for &(_, symbol) in globals.constructors.iter().chain(&globals.destructors) {
        symbol_exists(globals, symbol).map_err(at(symbol))?;
        let fault = Fault::SymbolKind("a function, to run before or after `main`");
        ensure(globals[symbol].kind == SymbolKind::Function, fault).map_err(at(symbol))?;
    }
    globals.exception_types().try_for_each(|symbol| symbol_exists(globals, symbol).map_err(at(symbol)))?;
    for symbol in globals.symbols() {
        alignment(globals[symbol].function_align).map_err(at(symbol))?;
        let attributes = &globals[symbol].attributes;
        attributes.align_stack.into_iter().try_for_each(alignment).map_err(at(symbol))?;
        attributes.symbols().try_for_each(|used| symbol_exists(globals, used)).map_err(at(symbol))?;
        if let SymbolKind::Data(definition) = &globals[symbol].kind {
            data(globals, definition).map_err(at(symbol))?;
        }
    }
    Ok(())
}

/// Checks what an alias or an indirect function is defined by, given which functions have a body.
pub(super) fn alias(globals: &Globals, symbol: &Symbol, has_body: impl Fn(SymbolId) -> bool) -> Checked {
    let Some(id) = symbol.defined_by() else { return Ok(()) };
    symbol_exists(globals, id)?;
    let (target, is_alias) = (&globals[id], matches!(symbol.kind, SymbolKind::Alias(_)));
    let suits = match &target.kind {
        SymbolKind::Function => has_body(id),
        SymbolKind::Data(data) => is_alias && !data.unescaped && !target.common,
        _ => false,
    };
    ensure(suits && target.thread_local == symbol.thread_local, Fault::AliasTarget)
}

fn types(globals: &Globals) -> Checked {
    globals.types().try_for_each(|id| {
        let members = &globals[id].members;
        members.iter().try_for_each(|member| exists(member.1, id.index(), "type"))?;
        ensure(members.is_sorted_by_key(|member| member.0), Fault::Order("the members of a type"))
    })
}

fn data(globals: &Globals, data: &Data) -> Checked {
    alignment(data.align)?;
    ensure(data.size <= i64::MAX as u64, Fault::OutOfRange("the size of the datum"))?;
    ensure(data.bytes.len() as u64 <= data.size, Fault::OutOfRange("the length of the contents"))?;
    let mut end = 0;
    for relocation in &data.relocations {
        relocation
            .minus
            .into_iter()
            .chain([relocation.symbol])
            .try_for_each(|symbol| symbol_exists(globals, symbol))?;
        ensure(relocation.mode.is_int(), Fault::Mode("an address", relocation.mode))?;
        ensure(relocation.offset >= end, Fault::Order("the addresses in the datum"))?;
        end = relocation.offset.saturating_add(relocation.mode.bytes().into());
        ensure(end <= data.size, Fault::OutOfRange("the offset of an address"))?;
    }
    Ok(())
}
