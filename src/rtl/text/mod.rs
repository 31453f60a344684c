//! The text form of RTL. Printing and parsing keep everything but identifiers: registers and blocks
//! are named afresh in layout order. `docs/rtl.md` gives the syntax.

mod infer;
mod parse;
mod print;
mod spelling;
mod token;

pub use parse::{parse, parse_with_origins};
pub use print::{Item, Names, Show};

/// The version on the first line. Text of this version stays readable.
const VERSION: u64 = 1;
