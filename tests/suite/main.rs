//! The tests that need only Rust and a C compiler.

mod filetests;
mod text;
#[cfg(feature = "llvm")]
mod llvm;
