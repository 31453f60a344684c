//! A loop optimiser at the register-transfer level, for compilers, JITs and shader backends.
//!
//! Hand over what you have, with registers set many times, hard registers and opcodes of your own. Get back faster
//! loops, your tag on each instruction, and a reason for every decision: as the same kind of code for your own
//! backend, or as assembly, an object or a function to call.
//!
//! # The front door
//!
//! Most programs need only the [`prelude`]. Build a module, choose a target, and optimise:
//!
//! ```
//! use loophoist::prelude::*;
//!
//! // for (i = 0; i < n; i++) sum = (sum ^ x * y) + i;
//! let mut module = Module::default();
//! let mut b = Builder::new(&mut module, "mix", &[Mode::I32]);
//! let [x, y, n] = ["x", "y", "n"].map(|name| b.param(Mode::I32, name));
//! let [sum, i] = ["sum", "i"].map(|name| b.variable(Mode::I32, name));
//! b.set(sum, 0);
//! let counting = b.begin_counted_loop(i, 0, n);
//! let product = b.binary(Op::Mul, x, y);
//! let mixed = b.binary(Op::Xor, sum, product);
//! let next = b.binary(Op::Add, mixed, i);
//! b.set(sum, next);
//! b.end_loop(counting);
//! b.ret(&[sum.into()]);
//! b.finish()?;
//!
//! let mut options = Options::at_level(Level::O2);
//! options.remarks = true;
//! let outcome = optimise(&mut module, &Target::builtin("riscv64")?, &options)?;
//! assert!(outcome.remarks.iter().any(|remark| remark.code == "hoisted"));
//! println!("{module}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Then take one way out:
//!
//! | You want | Use | Feature |
//! |---|---|---|
//! | a function to call | `Jit::add_function`, which builds, optimises and loads in one step | `jit` |
//! | assembly, or an ELF object | `backend::compile`, `backend::compile_object` | `backend`, `obj` |
//! | code for your own backend | [`Options::select`](pipeline::Options::select), and then [`target::selection`] for each instruction | |
//!
//! `docs/embedding.md` is the guide, and `docs/jit.md` the one for a JIT. There is no global state, errors are typed
//! values, and the same input gives the same output.
//!
//! # The rest, for when you need it
//!
//! | To | Use |
//! |---|---|
//! | read and print code, or edit it by hand | [`rtl`] |
//! | describe a machine of your own | [`target`] |
//! | add a pass | [`OwnPass`](pipeline::OwnPass), which asks its [`Context`](passes::Context) about aliasing, dependences and ranges |
//! | write an analysis | [`cfg`](mod@cfg), [`dataflow`], [`analysis`] |
//! | run code, and count its cost | [`interp`] |
//! | check a pass or a target file | [`check`] |
//!
//! # Features
//!
//! With `default-features = false` you get the optimiser, the interpreter and the checks.
//!
//! | Feature | Adds |
//! |---|---|
//! | `llvm` | the reader of LLVM IR text |
//! | `backend` | register allocation and assembly output |
//! | `obj` | ELF objects, with no assembler |
//! | `jit` | compiling into memory, to call at once |
//! | `parallel` | optimising functions on several threads |
//! | `report` | explanations as text, JSON and HTML |
//! | `cli` (default) | all of those, and the `loophoist` command |

#![cfg_attr(not(feature = "jit"), forbid(unsafe_code))]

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
#[cfg(all(feature = "jit", unix))]
pub mod jit;
#[cfg(feature = "llvm")]
pub mod llvm;
pub mod passes;
pub mod pipeline;
pub mod report;
pub mod rtl;
pub mod source;
pub mod target;
#[cfg(feature = "parallel")]
mod threads;

/// The front door: what it takes to build a function, optimise it and, with the `jit` feature, call it.
pub mod prelude {
    #[cfg(all(feature = "jit", unix))]
    #[doc(no_inline)]
    pub use super::jit::Jit;
    #[doc(no_inline)]
    pub use super::{
        pipeline::{Level, Options, optimise},
        rtl::{Builder, Cond, Effects, Flags, Mem, Mode, Module, Op},
        target::Target,
    };
}

/// Runs the guide's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingGuide;

#[cfg(doctest)]
#[doc = include_str!("../docs/own-passes.md")]
struct OwnPassesGuide;

#[cfg(all(doctest, feature = "jit", unix))]
#[doc = include_str!("../docs/jit.md")]
struct JitGuide;
