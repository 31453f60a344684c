//! The tests that need only Rust and a C compiler.

mod division;
mod filetests;
#[cfg(feature = "llvm")]
mod llvm;
mod text;
mod unroll;
mod trip_counts;
