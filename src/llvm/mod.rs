//! Reads LLVM IR text, as clang 14 to 22 and rustc write it, into RTL. `docs/llvm.md` lists what
//! is accepted and kept.
//!
//! One scan of the file reads types, data and attributes, and notes where functions and metadata
//! are. Each function is then parsed into a flat list (`syntax`), analysed (`flow`, `frame`,
//! `provenance`) and lowered. Metadata is read only when an instruction refers to it.

mod aliases;
mod assembly;
mod atomic;
mod attributes;
mod data;
mod encoding;
mod fault;
mod flow;
mod frame;
mod intrinsic;
mod lexer;
mod linkage;
mod lower;
mod machine;
mod metadata;
mod parse;
mod provenance;
mod refusals;
mod source_types;
mod source_unit;
mod subjects;
mod syntax;
mod types;
mod unit;
mod unwritten;
mod vector;

use crate::rtl::{Function, Module};
use crate::source::{Diagnostic, MAX_FILE_SIZE};

#[cfg(feature = "cli")]
pub(crate) use fault::quoted_symbol;
pub use refusals::{ImportError, Occurrence, Refusal};

use fault::{Fault, Result};
use parse::Parser;
use refusals::Refusals;
use unit::{Lines, Unit};

/// How deeply types and constants may nest.
pub const MAX_NESTING: u32 = 200;
/// The widest integer type, in bits.
pub const MAX_INTEGER_BITS: u32 = 1024;
/// The most members, at all levels together, of a struct or array that is used as a value.
pub const MAX_VALUE_MEMBERS: usize = 256;
/// The most elements of a vector.
pub const MAX_VECTOR_ELEMENTS: u32 = 1024;
/// The largest global or stack variable, in bytes.
pub const MAX_OBJECT_SIZE: u64 = (1 << 31) - 1;
/// The most bytes of initialised data in a module. Zeros at the end of a global do not count.
pub const MAX_INITIALISED_BYTES: u64 = 1 << 28;

/// Translates a module of LLVM IR text. The result's `globals.target` is named after the triple.
///
/// ```
/// let module = loophoist::llvm::import(
///     "define i32 @twice(i32 %x) {
///        %sum = add nsw i32 %x, %x
///        ret i32 %sum
///      }",
/// )?;
/// assert_eq!(module.function("twice").map(|func| func.inst_count()), Some(2));
/// # Ok::<(), loophoist::source::Diagnostic>(())
/// ```
pub fn import(text: &str) -> std::result::Result<Module, Diagnostic> {
    import_with(text, &Options::default())
}

/// As [`import`], but the instructions of functions without debug information get their line in
/// `text`, and `file` as its name, so that remarks can point at them.
pub fn import_with_origins(text: &str, file: &str) -> std::result::Result<Module, Diagnostic> {
    import_with(text, &Options { file: Some(file), ..Options::default() })
}

/// How to read LLVM IR.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// The name of the text, as for [`import_with_origins`].
    pub file: Option<&'a str>,
    /// Keep prefetches and empty assembly as opaque instructions, which our own backend knows, and tests of overflow
    /// as one operation each. Mark the lifetimes of slots too, and keep `available_externally` bodies, for the
    /// module stage. Keep vectors as SIMD values.
    /// Otherwise the RTL suits any backend: prefetches are dropped, assembly hides no value, and vectors are scalars
    /// but in calls and machine intrinsics.
    pub builtins: bool,
}

/// As [`import`], with options.
pub fn import_with(text: &str, options: &Options<'_>) -> std::result::Result<Module, Diagnostic> {
    import_reporting_all(text, options).map_err(|error| error.first)
}

/// As [`import_with`], but the error lists every construct that is refused, and not just the first.
pub fn import_reporting_all(text: &str, options: &Options<'_>) -> std::result::Result<Module, ImportError> {
    if text.len() > MAX_FILE_SIZE {
        return Err(crate::source::too_large().into());
    }
    let mut unit = Unit::new(text);
    unit.keeps_builtins = options.builtins;
    unit.lines = options.file.map(|file| Lines::new(text, unit.globals.intern_name(file)));
    let (mut parser, mut refusals) = (Parser::new(unit), Refusals::default());
    let functions = translate(&mut parser, &mut refusals);
    // A fault that follows a refusal may be only its consequence, so the refusals come first.
    if let Some(error) = refusals.into_error(&parser.unit) {
        return Err(error);
    }
    functions.and_then(|functions| parser.unit.finish(functions)).map_err(|fault| fault.into_diagnostic(text).into())
}

fn translate(parser: &mut Parser<'_>, refusals: &mut Refusals) -> Result<Vec<Function>> {
    let definitions = parser.module(refusals)?;
    let mut functions = Vec::with_capacity(definitions.len());
    for (symbol, offset) in definitions {
        let lowered = parser
            .definition(offset)
            .and_then(|(header, requests)| lower::function(&mut parser.unit, &header, &requests, &parser.body));
        match lowered {
            Ok(func) => functions.push(func),
            // The definition in another module will serve.
            Err(fault) if fault.as_refusal().is_some() && parser.unit.globals[symbol].attributes.inline_only => {
                parser.unit.globals[symbol].forget_inline_copy();
            }
            Err(fault) => {
                refusals.note(fault.in_function(parser.unit.globals[symbol].name()), offset)?;
                parser.survey(offset, refusals);
            }
        }
    }
    Ok(functions)
}
