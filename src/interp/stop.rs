//! The ways in which a run ends other than by returning.

use std::fmt;

use super::Options;
use crate::rtl::{InstId, SymbolId};

/// Why a run did not return.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// The program called `exit`.
    #[error("the program exits with status {0}")]
    Exit(i32),
    /// The program called `abort`, or an assertion failed.
    #[error("the program aborts")]
    Abort,
    /// An instruction that traps precisely failed, or no call caught an exception. The program can observe this.
    #[error("trap: {0}")]
    Trap(Box<Fault>),
    /// The program did something that has no meaning.
    #[error("{0}")]
    Error(Box<Fault>),
    /// The program ran for more instructions than it may.
    #[error("the program ran out of fuel")]
    OutOfFuel,
    /// The program took more memory than it may.
    #[error("the program ran out of memory")]
    OutOfMemory,
    /// Calls were nested deeper than they may be.
    #[error("calls are nested too deeply")]
    TooDeep,
    /// The program needs a function that is not in the module, the C library or the host.
    #[error("function `{}` is not defined, and the interpreter does not provide it", .0.escape_debug())]
    UnknownFunction(String),
    /// The program's output could not be written.
    #[error("cannot write the program's output: {0}")]
    Output(std::io::ErrorKind),
}

impl Stop {
    /// What a [`Host`](super::Host) gives in order to throw an exception. The run goes on if a call catches it.
    pub fn exception(address: u64, kind: Option<SymbolId>) -> Stop {
        let cause = Cause::Exception { address, kind };
        Stop::Trap(Box::new(Fault { cause, function: String::new(), inst: None, line: 0 }))
    }

    /// Its message, with the number of the limit if a run under these options met one.
    pub fn with_limit(&self, options: &Options) -> String {
        match self {
            Stop::OutOfFuel => format!("{self}: the limit is {} instructions", options.fuel),
            Stop::OutOfMemory => format!("{self}: the limit is {} bytes", options.memory),
            Stop::TooDeep => format!("{self}: the limit is {} calls", options.depth),
            _ => self.to_string(),
        }
    }
}

/// What went wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What went wrong.
    pub cause: Cause,
    /// The name of the function that was running.
    pub function: String,
    /// The instruction, in that function.
    pub inst: Option<InstId>,
    /// Its source line; 0 when unknown.
    pub line: u32,
}

/// An error of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// A zero divisor, or `MIN / -1`.
    #[error("a division by zero or one that overflows")]
    Division,
    /// An access that is not inside one live object.
    #[error("an access of {size} bytes at {address:#x} is outside every object")]
    OutOfBounds {
        /// The first byte.
        address: u64,
        /// In bytes.
        size: u64,
    },
    /// A write to the constant datum at this address.
    #[error("a write to constant memory at {0:#x}")]
    ConstantWritten(u64),
    /// Poison where a value is needed, as the text says.
    #[error("poison is used as {0}")]
    Poison(&'static str),
    /// An `unreachable` instruction ran.
    #[error("unreachable code is reached")]
    Unreachable,
    /// Anything else, as the text says.
    #[error("{0}")]
    Other(&'static str),
    /// An exception.
    #[error("an exception")]
    Exception {
        /// What a handler gets.
        address: u64,
        /// Its type, if the module has a symbol for that.
        kind: Option<SymbolId>,
    },
}

impl From<Cause> for Stop {
    /// An error whose place the interpreter fills in.
    #[cold]
    fn from(cause: Cause) -> Stop {
        Stop::Error(Box::new(Fault { cause, function: String::new(), inst: None, line: 0 }))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.cause)?;
        if !self.function.is_empty() {
            write!(out, " in `{}`", self.function.escape_debug())?;
        }
        if self.line != 0 {
            write!(out, " at line {}", self.line)?;
        }
        Ok(())
    }
}
