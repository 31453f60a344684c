//! Inline assembly.
//!
//! [`choose`] settles what each operand is: a register from some set, memory or a constant. [`assign`] tells the
//! allocator, and [`write`] fills in the template afterwards. What a letter means is in each machine's [`Dialect`].

mod aarch64;
mod assign;
mod choose;
mod riscv64;
mod write;
mod x86_64;

use std::rc::Rc;
use std::sync::Arc;

use regalloc2::{PReg, PRegSet, RegClass, VReg};

pub(super) use self::write::{write, write_module_level};
use super::code::{Arg, Kind, Meaning};
use super::lower::Lowering;
use super::{Refusal, Unit};
use crate::rtl::{Features, InlineAssembly, InstId, Mode, Opaque, SlotId, SymbolId};
use crate::target::Abi;

/// What one code of a constraint allows.
#[derive(Clone, Copy)]
enum Code {
    Register(RegClass),
    /// One of these registers, by their names in the target file.
    Among(&'static str),
    Memory,
    /// An integer that passes this test.
    Integer(fn(i64) -> bool),
    Symbol,
    /// The outcome of a condition, by the assembler's name for it.
    Flag(&'static str),
}

/// An operand as a template shows it.
#[derive(Clone, Copy)]
enum Shown<'a> {
    Register(PReg, Mode),
    /// Memory at an offset from a register.
    Memory(PReg, i64),
    /// Memory at a symbol.
    Global(&'a str),
    Integer(i64),
    Symbol(&'a str),
}

/// What inline assembly means on one machine.
struct Dialect {
    /// The codes that not every machine has.
    code: fn(&str) -> Option<Code>,
    /// The target file's name for a register that the assembler may know by another.
    register: fn(&str) -> Option<String>,
    /// Whether a clobber names something in which we never keep a value.
    is_untracked: fn(&str) -> bool,
    /// Whether a slot or a near symbol can be an operand in memory without a register.
    has_direct_addresses: bool,
    /// The registers that a modifier can be applied to, if not all.
    restriction: fn(char) -> Option<&'static str>,
    /// `None` if the modifier does not suit the operand. The flag asks for Intel's syntax.
    spell: fn(&Unit<'_>, Shown<'_>, Option<char>, bool) -> Option<String>,
    /// The instruction that copies a value of this mode to the first register from the second, of any classes.
    copy: fn(&Unit<'_>, PReg, PReg, Mode) -> String,
    /// The instruction that puts a small number in an integer register, and leaves the flags alone.
    set: fn(&Unit<'_>, PReg, usize) -> String,
    /// What makes a result as the rest of the code expects it, given the condition if it is a flag.
    finish: fn(&Unit<'_>, PReg, Mode, Option<&str>) -> Option<String>,
    /// The directives that go before the text and after it, for a function with these features.
    surround: fn(&InlineAssembly, &Features) -> [Vec<String>; 2],
    comment: &'static str,
}

fn dialect(unit: &Unit<'_>) -> &'static Dialect {
    match unit.target.abi().expect("a unit has a calling convention") {
        Abi::SysV => &x86_64::DIALECT,
        Abi::Aapcs64 => &aarch64::DIALECT,
        Abi::Lp64d => &riscv64::DIALECT,
    }
}

/// What an operand has become.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Register,
    /// A register that is set from a condition after the text.
    Flag(&'static str),
    /// Memory whose address is in a register.
    Pointer,
    Slot(SlotId),
    Global(SymbolId, i64),
    Integer(i64),
    Symbol(SymbolId, i64),
    /// Counted from 1.
    Label(usize),
}

#[derive(Clone, Debug)]
struct Operand {
    form: Form,
    mode: Mode,
    is_result: bool,
    /// The rest is for a form with a register. This is the value that goes in or comes out.
    value: Option<VReg>,
    /// What the template may be given, the best first.
    candidates: Vec<PReg>,
    /// The register may be shared with no input, if it is a result, or else with no result.
    is_exclusive: bool,
    /// The earlier operand whose register it has.
    shares: Option<usize>,
    /// Its index among the allocator's operands.
    allocated: usize,
    /// The register that the template is given, if that is not the allocator's. A copy then joins the two.
    shown_in: Option<PReg>,
}

/// One instruction of inline assembly, ready for allocation.
#[derive(Debug)]
pub(super) struct Statement {
    assembly: Arc<InlineAssembly>,
    /// In the order of the constraints. If there are labels, the result that says which was taken comes last.
    operands: Vec<Operand>,
    /// The function must have a frame as if it called.
    pub(super) is_like_call: bool,
    /// The registers that it clobbers, or that an operand must be in.
    pub(super) named: PRegSet,
}

impl Lowering<'_> {
    pub(super) fn inline_assembly(&mut self, id: InstId, opaque: &Opaque) -> Result<(), Refusal> {
        self.statement(id, opaque)
            .map_err(|cause| format!("its inline assembly{} {cause}", self.func[id].origin.phrase(self.unit.globals)))
    }

    fn statement(&mut self, id: InstId, opaque: &Opaque) -> Result<(), Refusal> {
        let (unit, assembly) = (self.unit, opaque.assembly.clone().expect("it is inline assembly"));
        if assembly.intel_syntax && unit.target.abi() != Some(Abi::SysV) {
            return Err("is in Intel's syntax, which is only for x86-64".into());
        }
        let (constraints, fragments) = assembly.parse()?;
        let pool = assign::pool(unit, self.func);
        let mut clobbered = choose::clobbers(unit, &constraints.clobbers)?;
        let mut operands = self.choose_operands(id, opaque, &constraints, &fragments, &pool)?;
        write::check_modifiers(unit, &fragments, &operands, assembly.intel_syntax)?;
        let allocated = assign::assign(&mut operands, &mut clobbered, &pool)?;

        for operand in &operands {
            // This gives the slot its place in the frame.
            if let Form::Slot(slot) = operand.form {
                self.code.args.push(Arg { name: 0, mode: Mode::I64, meaning: Meaning::Slot(slot, 0, 0) });
            }
        }
        let (fixed, written) = (assign::fixed(&allocated, |_| true), assign::fixed(&allocated, assign::is_written));
        let is_like_call = assembly.uses_stack || unit.registers.link.is_some_and(|link| clobbered.contains(link));
        let allocatable = unit.registers.volatile | unit.registers.preserved;
        let lost = (clobbered & allocatable).into_iter().filter(|&register| !written.contains(register)).collect();
        let statement = Statement { assembly: assembly.clone(), operands, is_like_call, named: clobbered | fixed };
        let first = self.code.operands.len();
        self.code.operands.extend(allocated);
        self.push(Kind::Assembly(Rc::new(statement)), first, lost);
        Ok(())
    }
}

/// The number in a name such as `xmm12`, if it is below `count`.
fn numbered(name: &str, prefix: &str, count: u8) -> Option<u8> {
    name.strip_prefix(prefix)?.parse().ok().filter(|&number| number < count)
}
