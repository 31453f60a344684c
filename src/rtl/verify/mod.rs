//! Checks the structure of RTL. Every other part of the library may assume what is checked here:
//!
//! - Each identifier belongs to the function or module that uses it.
//! - Each block is laid out once and ends in its only terminator; each instruction is in one place.
//! - No edge leads to the entry, and an indirect jump leads only to blocks with a label.
//! - Operands have the number and modes that their operation needs, flags suit their operation, and
//!   no tree has more than [`MAX_TREE_SIZE`](super::MAX_TREE_SIZE) nodes.
//! - An instruction sets a register once, stores at most once, and clobbers only hard registers.
//! - Alignments are powers of two, data fit their size, and types have no cycle.
//!
//! It takes linear time, and does not panic whatever it is given.

mod error;
mod expr;
mod float_formats;
mod function;
mod globals;
mod handler;

pub use error::{Place, VerifyError, VerifyErrorKind};
pub(crate) use expr::modes_suit;

use super::{Function, Globals, Id, IdMap, Module, SymbolId};

type Checked = Result<(), VerifyErrorKind>;

/// Checks a whole module, and returns the first fault.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    let globals = &module.globals;
    globals::check(globals)?;
    let mut defined = IdMap::filled(globals.symbols().len(), false);
    for func in &module.functions {
        verify_function(func, globals)?;
        let labels = func.layout().iter().filter_map(|&block| Some((func[block].label?, Place::Block(block))));
        for (symbol, place) in labels.chain([(func.symbol, Place::Symbol(func.symbol))]) {
            if std::mem::replace(&mut defined[symbol], true) {
                return Err(VerifyError::in_function(func, globals, place, VerifyErrorKind::DefinedTwice));
            }
        }
    }
    for id in globals.symbols() {
        globals::alias(globals, &globals[id], |function| defined[function])
            .map_err(|kind| VerifyError::in_globals(globals, Place::Symbol(id), kind))?;
    }
    Ok(())
}

/// Checks one function, and returns the first fault. It takes `globals` to be right.
pub fn verify_function(func: &Function, globals: &Globals) -> Result<(), VerifyError> {
    function::Verifier::new(func, globals)
        .run()
        .map_err(|(place, kind)| VerifyError::in_function(func, globals, place, kind))
}

fn ensure(holds: bool, fault: VerifyErrorKind) -> Checked {
    if holds { Ok(()) } else { Err(fault) }
}

fn exists(id: impl Id, bound: usize, what: &'static str) -> Checked {
    ensure(id.index() < bound, VerifyErrorKind::Foreign(what))
}

fn symbol_exists(globals: &Globals, symbol: SymbolId) -> Checked {
    exists(symbol, globals.symbols().len(), "symbol")
}

fn alignment(align: u32) -> Checked {
    ensure(align.is_power_of_two(), VerifyErrorKind::Alignment(align))
}

#[cfg(test)]
pub(crate) use expr::allowed_flags;
