//! A loop optimiser at the register-transfer level, for compilers, JITs and shader backends that
//! have their own code generator.
//!
//! Hand over what your backend has, with registers set many times, hard registers and opcodes of
//! your own. Describe the machine in a small file. Get back the same kind of code, with faster loops,
//! your tag on each instruction, and a reason for every decision.
//!
//! ```
//! use loophoist::pipeline::{self, Options};
//! use loophoist::rtl;
//! use loophoist::target::Target;
//!
//! let mut module = rtl::parse(
//!     "rtl 1
//!      function @f(%a:i32, %b:i32, %n:i32) -> i32 {
//!        %sum = 0
//!        jump head
//!      head:
//!        %sum = xor (add %sum, (mul %a, %b)), %n
//!        %n = sub %n, 1
//!        branch (gt %n, 0), head, exit
//!      exit:
//!        return %sum
//!      }",
//! )?;
//! let mut options = Options::default();
//! options.remarks = true;
//! let outcome = pipeline::optimise(&mut module, &Target::builtin("riscv64")?, &options)?;
//! assert!(outcome.remarks.iter().any(|remark| remark.code == "hoisted"));
//! println!("{module}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | make, read and print code | [`rtl`]: [`Builder`](rtl::Builder), [`parse`](rtl::parse), [`Module`](rtl::Module) |
//! | describe a machine | [`target`] |
//! | optimise | [`pipeline`] |
//! | run code, and count its cost | [`interp`] |
//! | check a pass or a target file | [`check`] |
//! | write a pass or an analysis | [`passes`], [`cfg`](mod@cfg), [`dataflow`], [`analysis`] |
//!
//! `docs/embedding.md` is the guide. There is no global state, errors are typed values, and the
//! same input gives the same output.
//!
//! # Features
//!
//! With `default-features = false` you get all of the above.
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

/// Runs the guide's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingGuide;

#[cfg(all(doctest, feature = "jit", unix))]
#[doc = include_str!("../docs/jit.md")]
struct JitGuide;
