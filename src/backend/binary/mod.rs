//! Machine code as bytes, with no assembler: in memory, or as an ELF object. `docs/objects.md` describes it.
//!
//! | Step | Files | Gives |
//! |---|---|---|
//! | for each instruction | `lexer.rs`, `expression.rs`, then the machine's encoder | tokens, then bytes and fixups |
//! | for each function | `layout.rs`, `function.rs` | a [`Part`](part::Part): its code, tables and pools |
//! | for the module | `join.rs`, `unwind.rs`, `debug.rs` | an [`Image`]: sections, symbols and relocations |
//! | for a file | `elf.rs`, `elf_symbols.rs` | the object |

#![cfg_attr(not(feature = "jit"), expect(dead_code, reason = "only the JIT reads all of an image"))]

mod aarch64;
mod debug;
mod elf;
mod elf_symbols;
mod encoder;
mod expression;
mod function;
pub(crate) mod image;
mod join;
mod layout;
mod lexer;
mod machine;
mod part;
mod riscv64;
mod token;
mod trailer;
mod unwind;
mod x86_64;

#[cfg(feature = "jit")]
pub(crate) use self::encoder::Reach;
pub(crate) use self::function::Encoded;
pub(crate) use self::image::Image;
use self::machine::Machine;
use self::trailer::Trailer;
use super::{BackendError, BackendOptions, Unit};
use crate::rtl::{Function, Module};
use crate::target::Target;

/// An ELF object for a module whose functions have all been through `select`. It links as
/// [`compile`](super::compile)'s text does once that is assembled.
///
/// A module with inline assembly is refused, since only an assembler can read that.
pub fn compile_object(module: &Module, target: &Target, options: &BackendOptions) -> Result<Vec<u8>, BackendError> {
    object_of(module, target, options, None)
}

/// The same, with the name of its source.
pub(crate) fn object_of(
    module: &Module,
    target: &Target,
    options: &BackendOptions,
    source: Option<&[u8]>,
) -> Result<Vec<u8>, BackendError> {
    let unit = Unit::new(&module.globals, module.functions.iter().map(|func| func.symbol), target, options)?;
    let assembler = Assembler::new(&unit)?;
    assembler.object(unit.compile_all(&module.functions, |_, func| assembler.encode(func))?, source)
}

/// The same in memory, without [unwind tables](Image::add_unwind_tables). Symbols may have any name.
pub(crate) fn assemble(module: &Module, target: &Target, options: &BackendOptions) -> Result<Image, BackendError> {
    let unit = Unit::with_any_names(&module.globals, module.functions.iter().map(|func| func.symbol), target, options)?;
    let assembler = Assembler::new(&unit)?;
    assembler.join(unit.compile_all(&module.functions, |_, func| assembler.encode(func))?)
}

/// Makes the bytes of one module.
pub(crate) struct Assembler<'a> {
    unit: &'a Unit<'a>,
    machine: Machine,
    trailer: Trailer,
}

impl<'a> Assembler<'a> {
    pub(crate) fn new(unit: &'a Unit<'a>) -> Result<Assembler<'a>, BackendError> {
        if !unit.globals.assembly.is_empty() {
            return Err(refusal("the module has assembly of its own, which only an assembler can read"));
        }
        let target = || unit.target.name().to_owned();
        let machine = Machine::new(unit).ok_or_else(|| BackendError::NoBackend { target: target() })?;
        let trailer = Trailer::read(&unit.target.trailer);
        let trailer = trailer.map_err(|cause| BackendError::Target { target: target(), cause })?;
        Ok(Assembler { unit, machine, trailer })
    }

    pub(crate) fn encode(&self, func: &Function) -> Result<Encoded, BackendError> {
        self.unit.compile_with(func, |unit, func, assembly, handlers| {
            function::encode(unit, self.machine, &self.trailer, func, assembly, handlers)
        })
    }

    /// The functions must be in the module's order.
    pub(crate) fn join(&self, functions: Vec<Encoded>) -> Result<Image, BackendError> {
        join::join(self.unit, self.machine, &self.trailer, functions)
    }

    /// The whole file, which may record the name of its source.
    pub(crate) fn object(&self, functions: Vec<Encoded>, source: Option<&[u8]>) -> Result<Vec<u8>, BackendError> {
        let mut image = self.join(functions)?;
        image.add_unwind_tables()?;
        image.add_line_tables(self.unit.globals)?;
        elf::write(self.unit, image, source).map_err(refusal)
    }
}

fn refusal(cause: impl ToString) -> BackendError {
    BackendError::Object { cause: cause.to_string() }
}
