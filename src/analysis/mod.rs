//! Analyses that passes share.

pub(crate) mod alias;
pub(crate) mod certainty;
mod frequency;
pub(crate) mod pressure;

pub use alias::infer_effects;
pub use frequency::Frequencies;
pub use pressure::{Demand, LoopPressure, Pressure};
pub mod induction;
pub(crate) mod ranges;
