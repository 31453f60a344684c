//! Calls, opaque instructions and function signatures.

use std::fmt;
use std::sync::Arc;

use super::{Atomic, Dest, ExprId, FloatFormat, Handler, InlineAssembly, Mode, Query, Reg, ResultFormats, X87Op};

/// What a call or an opaque instruction may do besides giving its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Effects {
    /// It may read memory.
    pub reads_memory: bool,
    /// It may write memory, or do anything else that can be observed.
    pub writes_memory: bool,
    /// The only memory that it touches is in objects that its arguments point into.
    pub only_arguments: bool,
    /// It neither runs for ever nor ends the program.
    pub always_returns: bool,
    /// Its coming back is an error. The paths that lead to it are taken to be cold.
    pub never_returns: bool,
    /// It may unwind past its caller.
    pub may_throw: bool,
    /// It may return again later, as `setjmp` does.
    pub returns_twice: bool,
    /// The set of threads that run it together must not change.
    pub convergent: bool,
    /// It is an error for some inputs, so it must not run where it would not have.
    pub may_fail: bool,
    /// It is there for speed, as a prefetch is: nothing can observe it, and yet it is not deleted.
    pub hint: bool,
}

impl Effects {
    /// An ordinary function about which nothing is known.
    pub const UNKNOWN: Effects = Effects {
        reads_memory: true,
        writes_memory: true,
        always_returns: false,
        may_throw: true,
        may_fail: true,
        ..Effects::NONE
    };

    /// A function that reports a failure, and ends the program or unwinds.
    pub const NEVER_RETURNS: Effects = Effects { never_returns: true, ..Effects::UNKNOWN };

    /// A total function of its inputs.
    pub const NONE: Effects = Effects {
        reads_memory: false,
        writes_memory: false,
        only_arguments: false,
        always_returns: true,
        never_returns: false,
        may_throw: false,
        returns_twice: false,
        convergent: false,
        may_fail: false,
        hint: false,
    };

    /// Whether control is certain to reach the next instruction.
    pub fn falls_through(self) -> bool {
        self.always_returns && !self.may_throw && !self.never_returns
    }

    /// Whether it may do what a moving collector does: read and write objects that it is not given.
    pub(crate) fn may_collect(self) -> bool {
        self.reads_memory && self.writes_memory && !self.only_arguments
    }

    /// Whether it must stay, and stay in order, even if its results are unused.
    pub fn is_observable(self) -> bool {
        self.writes_memory || !self.falls_through() || self.returns_twice || self.convergent
    }
}

/// How a narrow integer fills the register that passes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Extension {
    /// The upper bits are unspecified.
    #[default]
    None,
    /// They copy the sign.
    Sign,
    /// They are zero.
    Zero,
}

/// Which registers pass arguments, and which a callee keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallingConvention {
    /// The target's own.
    #[default]
    C,
    /// Clang's `preserve_none`: the callee keeps only the frame pointer, and the first arguments are in registers that C
    /// functions keep. It suits handlers that chain by tail calls.
    PreserveNone,
}

/// The role of an argument in the calling convention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PassingKind {
    /// A scalar by itself, or a later part of a group.
    #[default]
    Plain,
    /// An address; the callee gets the address of its own copy of these bytes.
    ByValue {
        /// In bytes.
        size: u32,
        /// Of the copy.
        align: u32,
    },
    /// The address at which to put a large result.
    StructReturn,
    /// The first of several scalars that are one array or wide integer in the source.
    Group {
        /// How many scalars, this one included.
        parts: u8,
        /// Of the whole, in bytes: 16 for a 128-bit integer.
        align: u8,
    },
}

/// What the calling convention needs to know about one argument or result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Passing {
    /// Its role.
    pub kind: PassingKind,
    /// How it is widened.
    pub extension: Extension,
    /// It holds the bits of such a float, with the next scalar if that takes two, and travels as the float does.
    pub format: Option<FloatFormat>,
}

/// A value handed to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    /// The value.
    pub value: ExprId,
    /// How it travels.
    pub passing: Passing,
}

/// A reference that lives across a safepoint, and that a collector may move there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Root {
    /// Its value when the call is made.
    pub before: ExprId,
    /// The register that gets its value when the call returns.
    pub after: Reg,
}

impl Root {
    /// A root that reads `before` and sets `after`.
    pub fn new(before: ExprId, after: Reg) -> Root {
        Root { before, after }
    }
}

/// A call. Arguments and results are values; the backend assigns their registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Call {
    /// The address called.
    pub callee: ExprId,
    /// That of the callee.
    pub convention: CallingConvention,
    /// The arguments, in order.
    pub arguments: Vec<Argument>,
    /// For a variadic callee, how many of the arguments are named.
    pub named_arguments: Option<u32>,
    /// The registers that take the results.
    pub results: Vec<Reg>,
    /// How the callee widens a lone result.
    pub result_extension: Extension,
    /// The results that travel as floats without a mode do.
    pub result_formats: ResultFormats,
    /// It must not become a jump, even if it ends its function.
    pub no_tail: bool,
    /// It must become a jump, whatever `no_tail` and its function's attributes say. All that follows it is the return of
    /// its results. Its function's slots are gone when the callee starts, and its unnamed arguments are passed on.
    pub must_tail: bool,
    /// The callee may lack a landing pad, so x86-64 must not look for one.
    pub no_track: bool,
    /// The callee must not be inlined here.
    pub no_inline: bool,
    /// The callee is inlined here if it can be, whatever its size.
    pub always_inline: bool,
    /// If a collector may move objects during it, the references that live across it. A front end can leave
    /// the list empty, and [mark the registers](super::Function::references) instead.
    pub safepoint: Option<Vec<Root>>,
    /// The exceptions that it catches, if any.
    pub handler: Option<Box<Handler>>,
    /// It throws again an exception that this call of the function has got, and that none of its own clauses matched.
    /// Its arguments are the exception and the selector, which only the inliner needs.
    pub resumes: bool,
    /// What else it may do.
    pub effects: Effects,
}

impl Call {
    /// A call with plainly passed arguments.
    pub fn new(callee: ExprId, arguments: &[ExprId], results: &[Reg], effects: Effects) -> Call {
        let arguments = arguments.iter().map(|&value| Argument { value, passing: Passing::default() }).collect();
        Call {
            callee,
            convention: CallingConvention::C,
            arguments,
            named_arguments: None,
            results: results.to_vec(),
            result_extension: Extension::None,
            result_formats: Vec::new(),
            no_tail: false,
            must_tail: false,
            no_track: false,
            no_inline: false,
            always_inline: false,
            safepoint: None,
            handler: None,
            resumes: false,
            effects,
        }
    }
}

/// An embedder's own instruction, known only by what it reads, writes, does and costs. Two with the
/// same name, equal inputs and no effect give equal outputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Opaque {
    /// The opcode.
    pub name: String,
    /// The values that it reads.
    pub inputs: Vec<ExprId>,
    /// The registers, or lanes of them, that it writes; never memory.
    pub outputs: Vec<Dest>,
    /// What else it may do.
    pub effects: Effects,
    /// In the target's units of speed.
    pub cost: u32,
    /// Its text and constraints, if it is inline assembly.
    pub assembly: Option<Arc<InlineAssembly>>,
}

impl Opaque {
    /// The name of one that gives the bytes from a pointer to the end of its object. The module stage answers it.
    pub(crate) const OBJECT_SIZE: &str = "loophoist.object_size";

    /// An instruction that writes whole registers.
    pub fn new(name: impl Into<String>, inputs: &[ExprId], outputs: &[Reg], effects: Effects, cost: u32) -> Opaque {
        let outputs = outputs.iter().map(|&reg| Dest::Reg(reg)).collect();
        Opaque { name: name.into(), inputs: inputs.to_vec(), outputs, effects, cost, assembly: None }
    }
}

/// An opaque instruction for which our own backend has code. It displays as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    /// Empty assembly. Each output is the input in the same place, which no pass may know.
    Assembly,
    /// An atomic operation or a fence.
    Atomic(Atomic),
    /// Stops in the debugger, which may then go on.
    Breakpoint,
    /// Gives the address that the function will return to.
    ReturnAddress,
    /// Starts to bring the data at an address plus an offset into the caches. With a locality of 3 they go into the
    /// nearest, and with 0 they will be used only once.
    Prefetch {
        for_write: bool,
        locality: u8,
        offset: u16,
    },
    /// Calls the C library. Its inputs are an address, a second address or a byte as an `i32`, and a length.
    Bulk(BulkOp),
    /// Works on x86's `long double`.
    X87(X87Op),
    Query(Query),
}

/// Whether a name is that of a function on blocks of memory whose calls a pass may bring in or expand.
pub(crate) fn is_block_function(name: &str) -> bool {
    matches!(name, "memcmp" | "bcmp") || BulkOp::ALL.iter().any(|op| op.library_name() == name)
}

/// A function of the C library that works on a block of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BulkOp {
    Fill,
    /// The two blocks must not overlap.
    Copy,
    Move,
}

impl BulkOp {
    pub(crate) const ALL: [BulkOp; 3] = [BulkOp::Fill, BulkOp::Copy, BulkOp::Move];

    pub(crate) fn library_name(self) -> &'static str {
        match self {
            BulkOp::Fill => "memset",
            BulkOp::Copy => "memcpy",
            BulkOp::Move => "memmove",
        }
    }

    /// The operation that an opaque instruction with this name stands for.
    pub(crate) fn of_opaque(name: &str) -> Option<BulkOp> {
        if let Some(Builtin::Bulk(op)) = Builtin::named(name) { Some(op) } else { None }
    }
}

impl Builtin {
    pub(crate) fn named(name: &str) -> Option<Builtin> {
        match name.strip_prefix("loophoist.")? {
            "asm" => Some(Builtin::Assembly),
            other if let Some(name) = other.strip_prefix("atomic.") => Atomic::named(name).map(Builtin::Atomic),
            "breakpoint" => Some(Builtin::Breakpoint),
            "return_address" => Some(Builtin::ReturnAddress),
            other if let Some(op) = other.strip_prefix("x87.") => X87Op::named(op).map(Builtin::X87),
            other if let Some(query) = Query::named(other) => Some(Builtin::Query(query)),
            other if let Some(op) = BulkOp::ALL.into_iter().find(|op| op.library_name() == other) => {
                Some(Builtin::Bulk(op))
            }
            other => {
                let (kind, offset) = other.strip_prefix("prefetch.")?.split_once('.')?;
                let [access @ (b'r' | b'w'), digit @ b'0'..=b'3'] = *kind.as_bytes() else { return None };
                let offset = Builtin::prefetch_offset(offset.parse().ok()?)?;
                Some(Builtin::Prefetch { for_write: access == b'w', locality: digit - b'0', offset })
            }
        }
    }

    /// The offset, if every machine's prefetch can add it. RISC-V's takes the fewest.
    pub(crate) fn prefetch_offset(offset: i64) -> Option<u16> {
        ((0..2048).contains(&offset) && offset % 32 == 0).then_some(offset as u16)
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Builtin::Assembly => out.write_str("loophoist.asm"),
            Builtin::Atomic(atomic) => write!(out, "loophoist.atomic.{atomic}"),
            Builtin::Breakpoint => out.write_str("loophoist.breakpoint"),
            Builtin::ReturnAddress => out.write_str("loophoist.return_address"),
            Builtin::X87(op) => write!(out, "loophoist.x87.{}", op.name()),
            Builtin::Query(query) => write!(out, "loophoist.{}", query.name()),
            Builtin::Bulk(op) => write!(out, "loophoist.{}", op.library_name()),
            Builtin::Prefetch { for_write, locality, offset } => {
                write!(out, "loophoist.prefetch.{}{locality}.{offset}", if for_write { 'w' } else { 'r' })
            }
        }
    }
}

/// A parameter of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Param {
    /// The register that holds it on entry.
    pub reg: Reg,
    /// How it arrives.
    pub passing: Passing,
    /// Memory that is written during the call, and reached through this pointer, is reached through
    /// no other: C's `restrict`.
    pub no_alias: bool,
    /// How many bytes at this address can be read throughout the call.
    pub dereferenceable: u64,
}

impl Param {
    /// A plainly passed parameter about which nothing is known.
    pub fn new(reg: Reg) -> Param {
        Param { reg, passing: Passing::default(), no_alias: false, dereferenceable: 0 }
    }
}

/// What a function takes and gives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// The named parameters.
    pub params: Vec<Param>,
    /// Whether more arguments may follow.
    pub variadic: bool,
    /// How it is called.
    pub convention: CallingConvention,
    /// The mode of each result, and how it is widened.
    pub results: Vec<(Mode, Extension)>,
    /// The results that travel as floats without a mode do.
    pub result_formats: ResultFormats,
}
