//! What the verifier reports.

use std::fmt;

use crate::rtl::{BlockId, Function, Globals, Id, InstId, MAX_TREE_SIZE, Mode, Origin, SymbolId};

/// What a fault is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The module's own lists.
    Module,
    /// A symbol, a datum, or a function's signature or slots.
    Symbol(SymbolId),
    /// A block of [`VerifyError::function`].
    Block(BlockId),
    /// An instruction of [`VerifyError::function`].
    Inst(InstId),
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyErrorKind {
    /// An identifier of this kind is from elsewhere, or was deleted.
    #[error("it uses an unknown {0}")]
    Foreign(&'static str),
    /// A function has no block.
    #[error("the function has no block")]
    NoBlock,
    /// A block or an instruction is listed twice.
    #[error("it is listed twice")]
    ListedTwice,
    /// A symbol has two bodies or labels two blocks.
    #[error("its symbol is defined twice")]
    DefinedTwice,
    /// A symbol is not of this kind.
    #[error("the symbol must be {0}")]
    SymbolKind(&'static str),
    /// A block does not end in a terminator.
    #[error("the block does not end in a jump, a branch or a return")]
    NoTerminator,
    /// A terminator is not last in its block.
    #[error("this instruction ends its block, but more follow")]
    EarlyTerminator,
    /// An edge leads to the entry block.
    #[error("no edge may lead to the entry block")]
    EdgeToEntry,
    /// An indirect jump lists a block without a label.
    #[error("an indirect jump may lead only to blocks with a label")]
    NoLabel,
    /// A jump table or a parallel set is empty, or a write mask is.
    #[error("{0} is empty")]
    Empty(&'static str),
    /// A tree has more than [`MAX_TREE_SIZE`] nodes.
    #[error("an expression has more than {MAX_TREE_SIZE} nodes")]
    TreeTooLarge,
    /// There are too few or too many of something.
    #[error("expected {expected} {what}, found {found}")]
    Count {
        /// What is counted.
        what: &'static str,
        /// How many there must be.
        expected: usize,
        /// How many there are.
        found: usize,
    },
    /// An operation does not exist for these modes.
    #[error("there is no `{op}` from ({}) to {result}", .operands.iter().map(|mode| mode.name()).collect::<Vec<_>>().join(", "))]
    Operation {
        /// Its name.
        op: &'static str,
        /// The modes of its operands.
        operands: Vec<Mode>,
        /// The mode of its result.
        result: Mode,
    },
    /// A flag means nothing on its operation.
    #[error("`{op}` cannot have the flag `{flag}`")]
    Flag {
        /// The operation's name.
        op: &'static str,
        /// The flag's name.
        flag: &'static str,
    },
    /// A value does not have the one mode that its place needs.
    #[error("expected a value of mode {expected}, found {found}")]
    Mismatch {
        /// The mode of the place.
        expected: Mode,
        /// The mode of the value.
        found: Mode,
    },
    /// Something cannot have this mode.
    #[error("{0} cannot have mode {1}")]
    Mode(&'static str, Mode),
    /// An alignment is not a power of two.
    #[error("the alignment {0} is not a power of two")]
    Alignment(u32),
    /// One instruction, or the parameters, set a register twice.
    #[error("a register is set twice at once")]
    SetTwice,
    /// A parallel set has two stores, or an opaque instruction has one.
    #[error("it has more stores than it may")]
    TooManyStores,
    /// A pseudo register is clobbered.
    #[error("only hard registers can be clobbered")]
    ClobberedPseudo,
    /// A switch has this case twice, or it is not sign-extended from the mode tested.
    #[error("the case {0} repeats or does not fit")]
    Case(i64),
    /// A number is too large for its place.
    #[error("{0} is out of range")]
    OutOfRange(&'static str),
    /// A list that must rise does not.
    #[error("{0} overlap or are out of order")]
    Order(&'static str),
    /// A number given to the [`Builder`](crate::rtl::Builder) is too large for the mode that it gets.
    #[error("the number {number} does not fit mode {mode}; `Builder::constant` gives a number another mode")]
    DoesNotFit {
        /// In decimal.
        number: String,
        /// The mode of what is beside it, or else `i32`.
        mode: Mode,
    },
    /// An alias or an indirect function is defined by something unfit.
    #[error(
        "a resolver must be a function with a body; an alias needs one, or a datum that is neither `common` nor \
         `unescaped`, and thread-local just if the alias is"
    )]
    AliasTarget,
    /// What is said to hold a float does not have the modes for it.
    #[error("`half` and `bfloat` must mark an `i16` value, and `x87` and `quad` the first of two `i64` values")]
    FloatFormat,
    /// A call that must be a jump breaks this rule.
    #[error("a `must_tail` call must {0}")]
    TailCall(&'static str),
    /// A masked address is used as a value.
    #[error("`masked` can only be the whole address of a load or a store")]
    MaskedValue,
    /// A safepoint's effects rule out a collection.
    #[error("a safepoint must have the effects `reads` and `writes`, without `only_arguments`")]
    NarrowSafepoint,
    /// An atomic operation, inline assembly or a handler breaks this rule.
    #[error("{0}")]
    Malformed(&'static str),
}

/// A fault in the structure of RTL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {kind}", context.words)]
#[non_exhaustive]
pub struct VerifyError {
    /// The function that it is in, if any.
    pub function: Option<SymbolId>,
    /// What it is in.
    pub place: Place,
    /// The rule that is broken.
    pub kind: VerifyErrorKind,
    /// Boxed, to keep results small.
    context: Box<Context>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Context {
    words: String,
    origin: Origin,
}

impl VerifyError {
    /// The source position and tag of the instruction at fault, or of the last one of the block.
    pub fn origin(&self) -> Origin {
        self.context.origin
    }

    pub(super) fn in_globals(globals: &Globals, place: Place, kind: VerifyErrorKind) -> VerifyError {
        let words = match place {
            Place::Symbol(symbol) => symbol_name(globals, symbol).to_string(),
            _ => "in the module".to_owned(),
        };
        VerifyError { function: None, place, kind, context: Box::new(Context { words, origin: Origin::default() }) }
    }

    pub(in crate::rtl) fn in_function(
        func: &Function,
        globals: &Globals,
        place: Place,
        kind: VerifyErrorKind,
    ) -> VerifyError {
        let inst = match place {
            Place::Inst(inst) => Some(inst),
            Place::Block(block) if func.has_block(block) => func[block].insts.last().copied(),
            _ => None,
        };
        let origin = inst.filter(|&inst| func.has_inst(inst)).map(|inst| func[inst].origin);
        VerifyError::at_origin(func, globals, place, origin.unwrap_or_default(), kind)
    }

    pub(in crate::rtl) fn at_origin(
        func: &Function,
        globals: &Globals,
        place: Place,
        origin: Origin,
        kind: VerifyErrorKind,
    ) -> VerifyError {
        // Printing an instruction is safe only once its identifiers and trees have been checked.
        let printable = !matches!(kind, VerifyErrorKind::Foreign(_) | VerifyErrorKind::TreeTooLarge);
        let part = match place {
            Place::Block(block) if func.has_block(block) => format!(", block {}", func.show(globals, block)),
            Place::Inst(inst) if printable => format!(", `{}`", func.show(globals, inst)),
            _ => String::new(),
        };
        let words = format!("{}{}{part}", symbol_name(globals, func.symbol), origin.phrase(globals));
        VerifyError { function: Some(func.symbol), place, kind, context: Box::new(Context { words, origin }) }
    }
}

impl Origin {
    /// As much of ` at FILE:LINE:COLUMN (tag N)` as is known, for a message.
    pub(crate) fn phrase(self, globals: &Globals) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            if let Some(file) = self.file.filter(|file| file.index() < globals.name_count()) {
                write!(out, " at {}:{}:{}", globals[file].escape_debug(), self.line, self.column)?;
            } else if self.line != 0 {
                write!(out, " at line {}", self.line)?;
            }
            if self.tag != 0 {
                write!(out, " (tag {})", self.tag)?;
            }
            Ok(())
        })
    }
}

fn symbol_name(globals: &Globals, symbol: SymbolId) -> impl fmt::Display {
    let name = if symbol.index() < globals.symbols().len() { globals[symbol].name() } else { "?" };
    format!("in @{}", name.escape_debug())
}
