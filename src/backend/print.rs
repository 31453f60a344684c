//! Fills in the template of one instruction.

use std::fmt::Write;

use regalloc2::{Allocation, PReg};

use super::Unit;
use super::code::{Arg, Meaning};
use super::data::Constant;
use super::frame::Frame;
use crate::rtl::Mode;
use crate::target::{Label, Piece, Show};

/// The label of a block, by the number of its function and its own.
#[derive(Clone, Copy)]
pub(super) struct BlockLabel(pub(super) usize, pub(super) usize);

impl std::fmt::Display for BlockLabel {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, ".L{}_{}", self.0, self.1)
    }
}

/// Where a branch goes, as its template sees it.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    /// When the condition holds, and when it fails.
    pub(super) labels: [BlockLabel; 2],
    /// Whether the jump is taken when it fails.
    pub(super) is_inverted: bool,
}

/// How a template is being read.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub(super) is_inverted: bool,
    /// The mode that an enclosing template asked for.
    mode: Option<Mode>,
}

pub(super) struct Printer<'a> {
    pub(super) unit: &'a Unit<'a>,
    pub(super) frame: &'a Frame,
    pub(super) places: &'a [Allocation],
    /// For a table, the first label is that of its own block.
    pub(super) sides: Sides,
    /// Whether the scratch register holds the address of the slot that the instruction names.
    pub(super) slot_is_in_scratch: bool,
    pub(super) constants: &'a mut Vec<Constant>,
}

/// The arguments of a form, given those that follow it.
pub(super) fn own_args(rest: &[Arg], len: u16) -> &[Arg] {
    &rest[..len.into()]
}

impl Printer<'_> {
    /// Writes a template as whole lines.
    pub(super) fn lines(&mut self, out: &mut String, template: &[Piece], args: &[Arg], is_inverted: bool) {
        if !template.is_empty() {
            out.push('\t');
            self.template(out, template, args, Reading { is_inverted, mode: None });
            out.push('\n');
        }
    }

    fn template(&mut self, out: &mut String, template: &[Piece], args: &[Arg], reading: Reading) {
        for piece in template {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Choice(texts) => out.push_str(&texts[usize::from(reading.is_inverted)]),
                Piece::Operand(name, show) => self.operand(out, args, *name, *show, reading),
                Piece::Label(label) => {
                    let Sides { labels, is_inverted } = self.sides;
                    let _ = match label {
                        Label::To => write!(out, "{}", labels[usize::from(is_inverted)]),
                        Label::True => write!(out, "{}", labels[0]),
                        Label::False => write!(out, "{}", labels[1]),
                        Label::Table => write!(out, "{}_table", labels[0]),
                    };
                }
            }
        }
    }

    fn operand(&mut self, out: &mut String, mut args: &[Arg], name: u8, show: Show, mut reading: Reading) {
        let (arg, rest) = loop {
            let Some((arg, rest)) = args.split_first() else { return };
            if arg.name == name {
                break (arg, rest);
            }
            args = if let Meaning::Form { len, .. } = arg.meaning { &rest[len.into()..] } else { rest };
        };
        if let Show::As(mode) = show {
            reading.mode = Some(mode);
        }
        let (unit, mode) = (self.unit, reading.mode.unwrap_or(arg.mode));
        match (arg.meaning, show) {
            (_, Show::Suffix(table)) => out.push_str(unit.target.grammar.suffix(table, mode)),
            (Meaning::Operand(index), _) => self.place(out, self.places[usize::from(index)], mode),
            (Meaning::Constant(value), _) => self.constant(out, value, arg.mode, show),
            (Meaning::Symbol(symbol, 0), _) => out.push_str(unit.names.of(symbol)),
            (Meaning::Symbol(symbol, addend), _) => _ = write!(out, "{}{addend:+}", unit.names.of(symbol)),
            (Meaning::Slot(..), Show::Base) if self.slot_is_in_scratch => out.push_str(unit.machine.syntax().scratch),
            (Meaning::Slot(..), _) if self.slot_is_in_scratch => out.push('0'),
            (Meaning::Slot(slot, ..), Show::Base) => out.push_str(unit.registers.whole(self.frame.place(slot).0)),
            (Meaning::Slot(slot, addend, _), _) => write_integer(out, self.frame.place(slot).1 + i64::from(addend)),
            (Meaning::Form { rule, len }, _) => {
                reading.is_inverted ^= show == Show::Inverted;
                self.template(out, &unit.target.grammar.rule(rule).text, own_args(rest, len), reading);
            }
        }
    }

    fn place(&self, out: &mut String, place: Allocation, mode: Mode) {
        if let Some(register) = place.as_reg() {
            out.push_str(self.unit.registers.name(register, mode));
        } else {
            let (base, offset) = spill_place(self.frame, place);
            self.unit.machine.address(out, self.unit.registers.whole(base), offset);
        }
    }

    fn constant(&mut self, out: &mut String, value: i64, mode: Mode, show: Show) {
        let bits = mode.unsigned(value);
        match show {
            Show::Negated => write_integer(out, value.wrapping_neg()),
            Show::Log2 => write_integer(out, bits.checked_ilog2().unwrap_or(0).into()),
            Show::Exp2 => write_integer(out, 1i64.wrapping_shl(value as u32)),
            Show::Ones => write_integer(out, bits.count_ones().into()),
            Show::Decimal if mode == Mode::F32 => _ = write!(out, "{:?}", f64::from(f32::from_bits(bits as u32))),
            Show::Decimal => _ = write!(out, "{:?}", f64::from_bits(bits)),
            Show::Pool => {
                let constant = Constant { bytes: mode.bytes().max(4), bits };
                self.constants.push(constant);
                let _ = write!(out, "{constant}");
            }
            _ => write_integer(out, value),
        }
    }
}

/// A register, and the offset from it of a place that is a spill slot.
pub(super) fn spill_place(frame: &Frame, place: Allocation) -> (PReg, i64) {
    (frame.spills.0, frame.spills.1 + 8 * place.index() as i64)
}

#[inline]
fn write_integer(out: &mut String, value: i64) {
    let _ = write!(out, "{value}");
}
