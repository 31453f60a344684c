//! Why there is no code.

use std::io;

use crate::backend::BackendError;
use crate::pipeline;
use crate::rtl::VerifyError;
use crate::target::TargetError;

/// Why a JIT cannot be made, or code cannot be added.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This program runs where no backend's code does.
    #[error("compiling into memory needs Linux with glibc, on x86-64, AArch64 or 64-bit RISC-V")]
    UnsupportedHost,
    /// The target or the module is not for this machine.
    #[error("code for `{}` cannot run on this machine, which is `{host}`", target.escape_debug())]
    OtherMachine {
        /// What it is for.
        target: String,
        /// The built-in target of this machine.
        host: &'static str,
    },
    /// The target cannot be loaded.
    #[error(transparent)]
    Target(#[from] TargetError),
    /// The builder was used wrongly.
    #[error(transparent)]
    Builder(#[from] VerifyError),
    /// The module does not verify, or a pass failed.
    #[error(transparent)]
    Pipeline(#[from] pipeline::Error),
    /// The backend has no machine code for the module.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// Symbols are needed, and have no address.
    #[error("nothing defines {}", quoted(names))]
    Undefined {
        /// All of them, sorted.
        names: Vec<String>,
    },
    /// A symbol needs what only the system's loader can do, or is out of reach.
    #[error("`{}` cannot be loaded: {cause}", name.escape_debug())]
    Symbol {
        /// Its name, or that of its section.
        name: String,
        /// What stands in the way.
        cause: &'static str,
    },
    /// The system refused.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried.
        action: &'static str,
        /// Its answer.
        cause: io::Error,
    },
}

impl Error {
    pub(super) fn symbol(name: &str, cause: &'static str) -> Error {
        Error::Symbol { name: name.into(), cause }
    }

    pub(super) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::System { action, cause }
    }
}

fn quoted(names: &[String]) -> String {
    names.iter().map(|name| format!("`{}`", name.escape_debug())).collect::<Vec<_>>().join(", ")
}
