//! Dataflow: a [`dense`] solver over blocks, use-def [`Chains`], and a [`sparse`] solver along them.

mod bits;
mod chains;
mod chains_build;
mod chains_update;
pub mod dense;
mod disjoint_sets;
mod liveness;
mod reaching;
pub mod sparse;

pub use bits::SparseBits;
pub use chains::{Chains, Def, Use, User, Value, ValueId};
pub(crate) use disjoint_sets::DisjointSets;
pub use liveness::{LiveRegisters, Liveness};
pub use reaching::{Definition, ReachingDefinitions};
