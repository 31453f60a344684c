//! The tests that need only Rust and a C compiler.

mod builder;
#[cfg(feature = "cli")]
mod cli;
mod compare;
mod division;
mod docs;
mod exceptions;
mod explain;
mod explain_heat;
mod files;
mod filetests;
mod interpreter;
#[cfg(all(feature = "jit", target_os = "linux"))]
mod jit;
mod layers;
#[cfg(feature = "llvm")]
mod llvm;
#[cfg(feature = "backend")]
mod machine_code;
#[cfg(feature = "obj")]
mod objects;
mod oracles;
mod own_passes;
mod planted_faults;
mod properties;
mod prover;
mod random;
mod release;
mod schedule;
mod selection;
mod shaders;
mod slp;
mod small_machines;
mod targets;
mod text;
mod trip_counts;
mod unroll;
mod validator;
