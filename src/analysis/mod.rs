//! Analyses that passes share.

mod frequency;
pub(crate) mod memory;
pub(crate) mod must_execute;
pub(crate) mod pressure;
pub(crate) mod size;
pub(crate) mod trips;

pub use frequency::Frequencies;
pub use memory::infer_effects;
pub use pressure::{Demand, LoopPressure, Pressure};
pub mod induction;
pub(crate) mod ranges;
