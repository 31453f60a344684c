//! The spelling of symbols in assembly. A name from the input must stay a name, whatever it holds.

use std::fmt::Write;

use super::BackendError;
use crate::rtl::{Globals, Id, Linkage, Symbol, SymbolId, SymbolKind};
use crate::target::{Abi, Target};

pub(super) struct Names {
    spellings: Vec<String>,
    /// Whether the module defines each symbol.
    defined: Vec<bool>,
    /// About the first name that has no spelling.
    fault: Option<BackendError>,
}

impl Names {
    pub(super) fn new(globals: &Globals, functions: impl Iterator<Item = SymbolId>, target: &Target) -> Names {
        let defines_itself =
            |id: SymbolId| !matches!(globals[id].kind, SymbolKind::Function | SymbolKind::ExternalData);
        let mut defined: Vec<bool> = globals.symbols().map(defines_itself).collect();
        functions.for_each(|symbol| defined[symbol.index()] = true);
        let mut fault = None;
        let spell = |id: SymbolId| {
            let symbol = &globals[id];
            spelling(id, symbol, defined[id.index()], target).unwrap_or_else(|cause| {
                fault.get_or_insert_with(|| BackendError::Symbol { name: symbol.name().into(), cause });
                format!("{:?}", symbol.name())
            })
        };
        Names { spellings: globals.symbols().map(spell).collect(), defined, fault }
    }

    /// Refuses a name that cannot be in a file.
    pub(super) fn check(&self) -> Result<(), BackendError> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    #[inline]
    pub(super) fn of(&self, symbol: SymbolId) -> &str {
        &self.spellings[symbol.index()]
    }

    /// Whether an object file keeps the symbol's name to itself, and calls it by one that we made up.
    #[cfg(feature = "obj")]
    pub(super) fn is_private(&self, symbol: SymbolId) -> bool {
        self.of(symbol).starts_with('.')
    }

    pub(super) fn is_defined(&self, symbol: SymbolId) -> bool {
        self.defined[symbol.index()]
    }
}

/// Whether a name needs no quotes.
pub(super) fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

fn spelling(id: SymbolId, symbol: &Symbol, is_defined: bool, target: &Target) -> Result<String, &'static str> {
    let name = symbol.name();
    let is_plain = is_plain(name) && !(is_defined && name == "_GLOBAL_OFFSET_TABLE_");
    // An internal function without a body has been dropped.
    let is_ours = is_defined || symbol.kind == SymbolKind::Function;
    let is_private = symbol.kind == SymbolKind::Label || (symbol.linkage == Linkage::Internal && is_ours);
    if is_private && (!is_plain || symbol.kind == SymbolKind::Label) {
        Ok(format!(".Ls{}", id.index()))
    } else if is_plain {
        Ok(name.into())
    } else if name.is_empty() || name.starts_with('.') {
        Err("a name that other modules can see must not be empty or start with a dot")
    } else if name.contains(|letter: char| letter.is_control() || "\"\\@,;".contains(letter)) {
        Err("a name that other modules can see must not hold a control character or any of \" \\ @ , ;")
    } else if name.starts_with('%') && target.abi() == Some(Abi::SysV) {
        Err("a name that other modules can see must not start with `%`, which marks a register even in quotes")
    } else if name == "_GLOBAL_OFFSET_TABLE_" {
        Err("only the linker may define it")
    } else {
        Ok(format!("\"{name}\""))
    }
}

/// Writes any bytes as a string literal.
pub(super) fn write_string(out: &mut String, bytes: &[u8]) {
    out.push('"');
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\') {
            out.push(byte.into());
        } else {
            let _ = write!(out, "\\{byte:03o}");
        }
    }
    out.push('"');
}
