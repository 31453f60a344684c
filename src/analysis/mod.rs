//! Analyses that passes share.

pub(crate) mod call_graph;
pub(crate) mod dependence;
pub(crate) mod facts;
pub(crate) mod frequency;
pub mod induction;
pub(crate) mod invariance;
pub(crate) mod memory;
pub(crate) mod moves;
pub(crate) mod must_execute;
pub(crate) mod pressure;
pub(crate) mod size;
pub(crate) mod trips;
pub(crate) mod value_numbers;

pub use frequency::Frequencies;
pub use memory::infer_effects;
pub use pressure::{Demand, LoopPressure, Pressure};
