//! Checks that transformations keep behaviour. `docs/checking.md` is the manual.

mod compare;
pub mod filetest;
mod fuzz;
mod generate;
#[cfg(feature = "cli")]
pub(crate) mod native;
mod order;
mod passes;
mod patterns;
mod prove;
mod random;
mod reduce;
mod validate;

pub use compare::{CheckOptions, Comparison, Difference, Untested, compare};
pub use fuzz::Case;
pub use generate::generate;
pub use passes::{Failure, Report, Symptom, check_passes};
pub use patterns::missing_patterns;
pub use prove::{Kinship, Unproved, prove};
pub use reduce::reduce;
pub use validate::{Refutation, Tally, Validation, optimise_proved, optimise_validated, prove_module};

#[cfg(test)]
pub(crate) mod algebra;
#[cfg(test)]
pub(crate) use random::Random;
