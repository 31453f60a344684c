//! Checks that transformations keep behaviour. `docs/checking.md` is the manual.

mod compare;
pub mod filetest;
mod random;

pub use compare::{CheckOptions, Comparison, Difference, compare};
