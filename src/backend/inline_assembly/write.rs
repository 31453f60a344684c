//! Fills in a template, once its operands have their registers.
//!
//! A label of `asm goto` is a stub after the text. It only says which way was taken, and an ordinary branch follows:
//!
//! ```text
//!           TEXT
//!           r = 0;  jump end
//! label 1:  r = 1
//! end:
//! ```

use regalloc2::{Allocation, PReg, RegClass};

use super::{Form, Operand, Shown, Statement, dialect};
use crate::backend::assembly::{self, Address, Assembly, Item};
use crate::backend::frame::Frame;
use crate::backend::{Refusal, Unit};
use crate::rtl::{Fragment, Id, SlotId, SymbolId};

/// How many instructions one statement of the text is taken to make at most, since it may be a macro.
const MOST_PER_STATEMENT: usize = 8;

/// What the spelling of operands depends on.
struct Speller<'a> {
    unit: &'a Unit<'a>,
    register_of: &'a dyn Fn(&Operand) -> PReg,
    slot_at: &'a dyn Fn(SlotId) -> Address,
    intel_syntax: bool,
    unique: usize,
}

impl Speller<'_> {
    fn label(&self, number: usize) -> String {
        format!(".Lgoto{}_{number}", self.unique)
    }

    fn symbol(&self, symbol: SymbolId, offset: i64) -> String {
        let name = self.unit.names.of(symbol);
        if offset == 0 { name.into() } else { format!("{name}{offset:+}") }
    }

    fn operand(&self, operand: &Operand, modifier: Option<char>) -> Option<String> {
        let spell = |shown: Shown<'_>| (dialect(self.unit).spell)(self.unit, shown, modifier, self.intel_syntax);
        match (operand.form, modifier) {
            (Form::Label(number), None | Some('l' | 'c' | 'P')) => Some(self.label(number)),
            (Form::Label(_) | Form::Flag(_), _) => None,
            (Form::Integer(value), Some('c')) => Some(value.to_string()),
            (Form::Integer(value), Some('n')) => Some(value.wrapping_neg().to_string()),
            (Form::Integer(value), _) => spell(Shown::Integer(value)),
            (Form::Symbol(symbol, offset), Some('c')) => Some(self.symbol(symbol, offset)),
            (Form::Symbol(symbol, offset), _) => spell(Shown::Symbol(&self.symbol(symbol, offset))),
            (Form::Global(symbol, offset), _) => spell(Shown::Global(&self.symbol(symbol, offset))),
            (Form::Slot(slot), _) => spell(Shown::Memory((self.slot_at)(slot).base, (self.slot_at)(slot).offset)),
            (Form::Pointer, _) => spell(Shown::Memory((self.register_of)(operand), 0)),
            (Form::Register, _) => match (self.register_of)(operand) {
                register if register.class() == RegClass::Int && modifier == Some('a') => {
                    (dialect(self.unit).spell)(self.unit, Shown::Memory(register, 0), None, self.intel_syntax)
                }
                register => spell(Shown::Register(register, operand.mode)),
            },
        }
    }

    fn text(&self, fragments: &[Fragment<'_>], operands: &[Operand]) -> Result<String, Refusal> {
        let mut text = String::new();
        for &fragment in fragments {
            match fragment {
                Fragment::Text(plain) => text.push_str(plain),
                Fragment::Unique => text.push_str(&self.unique.to_string()),
                Fragment::Comment => text.push_str(dialect(self.unit).comment),
                Fragment::Operand(index, modifier) => match (self.operand(&operands[index], modifier), modifier) {
                    (Some(spelling), _) => text.push_str(&spelling),
                    (None, Some(it)) => {
                        return Err(format!("has the modifier {it:?}, which is not supported on operand {index}"));
                    }
                    (None, None) => return Err(format!("names operand {index}, which has no spelling")),
                },
            }
        }
        Ok(text)
    }
}

/// Spells the text with any registers, so that [`write`] cannot fail.
pub(super) fn check_modifiers(
    unit: &Unit<'_>,
    fragments: &[Fragment<'_>],
    operands: &[Operand],
    intel_syntax: bool,
) -> Result<(), Refusal> {
    let stack = unit.registers.stack_pointer;
    let register_of = |operand: &Operand| operand.candidates.first().copied().unwrap_or(stack);
    let slot_at = |_| Address { base: stack, offset: 0 };
    Speller { unit, register_of: &register_of, slot_at: &slot_at, intel_syntax, unique: 0 }
        .text(fragments, operands)
        .map(drop)
}

pub(in crate::backend) fn write(
    unit: &Unit<'_>,
    out: &mut Assembly<'_>,
    function: SymbolId,
    frame: &Frame,
    statement: &Statement,
    places: &[Allocation],
) {
    let (Statement { assembly, operands, .. }, dialect) = (statement, dialect(unit));
    let held_in = |operand: &Operand| places[operand.allocated].as_reg().expect("it was constrained to a register");
    let register_of = |operand: &Operand| operand.shown_in.unwrap_or_else(|| held_in(operand));
    let (slot_at, unique) = (|slot| frame.slot(slot), cantor_pair(function.index(), out.new_label().0));
    let speller =
        Speller { unit, register_of: &register_of, slot_at: &slot_at, intel_syntax: assembly.intel_syntax, unique };
    let (_, fragments) = assembly.parse().expect("it was parsed before");
    let [before, after] = (dialect.surround)(assembly, &unit.globals[function].attributes.features);

    let mut lines = Vec::new();
    for input in operands.iter().filter(|operand| !operand.is_result) {
        lines.extend(input.shown_in.map(|shown| (dialect.copy)(unit, shown, held_in(input), input.mode)));
    }
    lines.extend(before);
    lines.push(with_gnu_directives(&speller.text(&fragments, operands).expect("its modifiers were checked")));
    lines.extend(after);
    let labels = operands.iter().filter(|operand| matches!(operand.form, Form::Label(_))).count();
    if let (1.., Some(selector)) = (labels, operands.last()) {
        lines.push((dialect.set)(unit, held_in(selector), 0));
        for number in 1..=labels {
            lines.push(format!("{} {}", unit.machine.syntax().jump, speller.label(0)));
            lines.push(format!("{}: {}", speller.label(number), (dialect.set)(unit, held_in(selector), number)));
        }
        lines.push(format!("{}:", speller.label(0)));
    }
    for result in operands.iter().filter(|operand| operand.is_result) {
        let (held, flag) = (held_in(result), if let Form::Flag(name) = result.form { Some(name) } else { None });
        lines.extend(result.shown_in.map(|shown| (dialect.copy)(unit, held, shown, result.mode)));
        lines.extend((dialect.finish)(unit, held, result.mode, flag));
    }

    // A directive can make any amount of code, and so can a macro of the module's.
    let has_directive = assembly.statements().any(|it| it.split([' ', '\t', ':']).any(|word| word.starts_with('.')));
    let is_bounded = !has_directive && unit.globals.assembly.is_empty();
    let most_instructions = is_bounded.then(|| lines.len() + MOST_PER_STATEMENT * assembly.statements().count());
    out.items.push(Item::Text { text: lines.join("\n\t").into(), most_instructions });
    for operand in operands {
        // This has the file declare the symbol.
        if let Form::Symbol(symbol, _) | Form::Global(symbol, _) = operand.form {
            out.operands.push(assembly::Operand::Symbol(symbol, 0));
        }
    }
}

/// A number for each pair that stays small, as the assembler's numeric labels must.
fn cantor_pair(first: usize, second: usize) -> usize {
    (first + second) * (first + second + 1) / 2 + second
}

/// To LLVM's assembler, unlike GNU's, a bare `.intel_syntax` also drops the `%` from registers.
fn with_gnu_directives(text: &str) -> String {
    let lines =
        text.split('\n').map(|line| if line.trim() == ".intel_syntax" { ".intel_syntax noprefix" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}

/// The module's own assembly. It starts in the text section, and whatever follows enters a section of its own.
pub(in crate::backend) fn write_module_level(out: &mut String, unit: &Unit<'_>) {
    if unit.globals.assembly.is_empty() {
        return;
    }
    out.push_str("\t.text\n");
    for text in &unit.globals.assembly {
        out.extend([&with_gnu_directives(text), "\n"]);
    }
    if unit.target.abi() == Some(crate::target::Abi::SysV) {
        out.push_str("\t.att_syntax\n");
    }
}
