//! Symbols that are defined by other symbols: aliases and indirect functions.
//!
//! Accesses that name different symbols never overlap. So that this stays true, no access names an alias: one through
//! an alias is to an unknown object, and the datum behind it is never `unescaped`.

use super::{Globals, Object, Symbol, SymbolId, SymbolKind};

/// Another name for a place in a function or a datum that this module defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SymbolAlias {
    /// It is no alias itself. If it is weak, the alias still names this module's definition.
    pub target: SymbolId,
    /// In bytes from its start.
    pub offset: i64,
    /// The size that the object file states, if not that of the target.
    pub size: Option<u64>,
}

impl SymbolAlias {
    /// An alias with the size of its target.
    pub fn new(target: SymbolId, offset: i64) -> SymbolAlias {
        SymbolAlias { target, offset, size: None }
    }
}

impl Symbol {
    /// The target of an alias, or the resolver of an indirect function.
    pub fn defined_by(&self) -> Option<SymbolId> {
        match self.kind {
            SymbolKind::Alias(SymbolAlias { target: symbol, .. }) | SymbolKind::Indirect(symbol) => Some(symbol),
            _ => None,
        }
    }
}

impl Globals {
    /// The object of an access at a symbol's address.
    #[inline]
    pub fn object_of(&self, symbol: SymbolId) -> Object {
        if matches!(self[symbol].kind, SymbolKind::Alias(_)) { Object::Unknown } else { Object::Symbol(symbol) }
    }
}
