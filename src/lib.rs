//! A loop optimiser at the register-transfer level.

pub mod interp;
pub mod rtl;
pub mod source;
pub mod target;
