//! A loop optimiser at the register-transfer level.

pub mod analysis;
#[cfg(feature = "backend")]
pub mod backend;
pub mod cfg;
pub mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod dataflow;
pub mod interp;
#[cfg(feature = "llvm")]
pub mod llvm;
pub mod passes;
pub mod pipeline;
pub mod rtl;
pub mod source;
pub mod target;
