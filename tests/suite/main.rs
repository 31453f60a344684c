//! The tests that need only Rust and a C compiler.

mod text;
