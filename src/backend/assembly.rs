//! The backend's last form: a function as a list of machine instructions, labels and directives.
//!
//! Every operand is a physical register, an address or a constant, and every jump names a label.
//! [`super::emit`] builds it, [`super::relax`] lengthens its far branches, and [`super::walk`] takes it apart.

use regalloc2::PReg;

use super::code::{Arg, Span, StackMap, since};
use super::exceptions::tables::CallSite;
use super::origins::Source;
use super::registers::{Registers, word_mode};
use crate::rtl::{IndexMap, Mode, PoolId, SymbolId};
use crate::target::RuleId;

/// A place in a function, or its jump table. Labels are numbered from zero in each function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Label(pub(super) usize);

/// A constant distance from the address in a register.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) base: PReg,
    pub(super) offset: i64,
}

impl Address {
    pub(super) fn plus(self, bytes: i64) -> Address {
        Address { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone)]
pub(super) enum Operand {
    Register(PReg, Mode),
    /// An option, or a register that the target file need not have, by the assembler's name for it.
    Named(&'static str),
    /// A float counts by its bits.
    Immediate(i64),
    /// The bits of each element of a SIMD constant.
    Elements(Box<[u64]>),
    /// All 16 bytes of an AArch64 float register.
    Vector(PReg),
    /// An immediate, and how far the instruction shifts it left.
    Shifted(i64, u8),
    Memory(Address),
    /// Memory at an offset in one of x86's segments.
    Segment(&'static str, i32),
    /// Memory at a base that is stepped by the offset before the access, or after it.
    PreIndexed(Address),
    PostIndexed(Address),
    /// The address of a stack slot, whose base and offset a template spells apart.
    Slot(Address),
    Symbol(SymbolId, i32),
    /// A symbol between the words that choose its relocation, as in `x@tlsgd(%rip)`.
    Relocated(&'static str, SymbolId, &'static str),
    /// The callee of a direct call: a symbol, or a function of the C library.
    Function(SymbolId),
    Library(Box<str>),
    /// The register that holds the callee of an indirect call.
    Indirect(PReg),
    Label(Label),
    /// An alternative of a form of the target file, whose own arguments are the next `len`.
    Form {
        rule: RuleId,
        len: u16,
    },
}

impl Operand {
    pub(super) fn symbol(&self) -> Option<SymbolId> {
        match *self {
            Operand::Symbol(symbol, _) | Operand::Relocated(_, symbol, _) | Operand::Function(symbol) => Some(symbol),
            _ => None,
        }
    }
}

impl From<PReg> for Operand {
    fn from(register: PReg) -> Operand {
        Operand::Register(register, word_mode(register.class()))
    }
}

/// The labels that a pattern names.
#[derive(Clone, Copy)]
pub(super) enum Targets {
    None,
    /// The sides for when the condition holds and when it fails. It jumps to the first and otherwise
    /// falls through, or to the second if it is inverted.
    Branch {
        sides: [Label; 2],
        is_inverted: bool,
    },
    Table(Label),
}

/// Call-frame information. The CFA is the caller's stack pointer, from before the call.
#[derive(Clone, Copy)]
pub(super) enum Cfi {
    /// From here on, the CFA is this many bytes above the address in the register.
    Cfa(PReg, u64),
    /// The caller's value of a register is this many bytes below the CFA.
    Saved(PReg, u64),
    /// The register holds the caller's value again.
    Restored(PReg),
    /// The return address has just been signed, or authenticated.
    ToggleSigned,
    UsesBKey,
    RememberState,
    RestoreState,
}

pub(super) enum Item {
    /// The instructions of a pattern of the target file. Its arguments are in [`Assembly::args`].
    Pattern {
        rule: RuleId,
        args: Span,
        targets: Targets,
    },
    /// The instructions that a form needs before its pattern, such as a comparison.
    Setup {
        rule: RuleId,
        args: Span,
    },
    /// One instruction for a frame, a call or a move. Its operands are in [`Assembly::operands`].
    Inst {
        mnemonic: &'static str,
        operands: Span,
    },
    /// Inline assembly, which may make any amount of code.
    Text {
        text: Box<str>,
        most_instructions: Option<usize>,
    },
    Jump(Label),
    Label(Label),
    /// The definition of a symbol for the address of a block.
    Symbol(SymbolId),
    /// Padding before a hot loop.
    AlignLoop,
    Cfi(Cfi),
    /// Where the items from here on came from.
    Source(Source),
}

pub(super) struct Assembly<'a> {
    pub(super) registers: &'a Registers<'a>,
    pub(super) items: Vec<Item>,
    pub(super) args: Vec<Arg<Operand>>,
    pub(super) operands: Vec<Operand>,
    /// The label of each jump table, and its entries.
    pub(super) tables: Vec<(Label, Vec<Label>)>,
    /// The pools that the code names.
    pub(super) pools: IndexMap<PoolId, Label>,
    pub(super) label_count: usize,
    /// How many items come before the function's own symbol.
    pub(super) entry: usize,
    /// The first `nop` that a tracer may patch.
    pub(super) patch_site: Option<Label>,
    /// The return address of each safepoint, and where its roots are.
    pub(super) stack_maps: Vec<(Label, StackMap)>,
    pub(super) call_sites: Vec<CallSite>,
    /// That of the last item so far.
    pub(super) source: Source,
}

impl Assembly<'_> {
    /// Every pattern and alternative of a form that the instructions use.
    pub(super) fn rules(&self) -> impl Iterator<Item = RuleId> {
        let patterns = self.items.iter().filter_map(|item| match *item {
            Item::Pattern { rule, .. } => Some(rule),
            _ => None,
        });
        patterns.chain(self.args.iter().filter_map(|arg| match arg.meaning {
            Operand::Form { rule, .. } => Some(rule),
            _ => None,
        }))
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    pub(super) fn pool_label(&mut self, pool: PoolId) -> Label {
        if !self.pools.contains_key(&pool) {
            let label = self.new_label();
            self.pools.insert(pool, label);
        }
        self.pools[&pool]
    }

    /// Appends one instruction, with its operands in the assembler's order.
    pub(super) fn inst(&mut self, mnemonic: &'static str, operands: impl IntoIterator<Item = Operand>) {
        let start = self.operands.len();
        self.operands.extend(operands);
        self.items.push(Item::Inst { mnemonic, operands: since(start, &self.operands) });
    }

    pub(super) fn cfi(&mut self, directive: Cfi) {
        self.items.push(Item::Cfi(directive));
    }

    /// Records that the stack pointer is now this many bytes below the CFA.
    pub(super) fn stack_depth(&mut self, depth: u64) {
        self.cfi(Cfi::Cfa(self.registers.stack_pointer, depth));
    }

    pub(super) fn on_stack(&self, offset: i64) -> Address {
        Address { base: self.registers.stack_pointer, offset }
    }
}
