//! SIMD: the passes that make vectors, and what turns vector operations into those of one machine.

pub(crate) mod fold;
pub(crate) mod legalise;
pub(crate) mod lower;
pub(crate) mod price;
pub(crate) mod slp;
pub(crate) mod vectorize;
