//! The tests that need only Rust and a C compiler.

mod filetests;
mod text;
