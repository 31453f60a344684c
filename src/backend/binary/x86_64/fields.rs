//! Fits operands to a form, which gives the fields of an instruction.

use super::form::{Class, Form, Slot};
use super::operand::{Bank, Memory, Operand, Register, Value};

/// What the mnemonic says beyond naming a row of the tables.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    pub(super) suffix: Option<Bank>,
    pub(super) is_vex: bool,
}

/// What the `r/m` field stands for.
#[derive(Clone, Copy, Default)]
pub(super) enum Rm<'a> {
    /// There is no ModRM byte.
    #[default]
    Absent,
    Register(u8),
    Memory(&'a Memory),
}

/// Registers are numbers from 0 to 15.
#[derive(Default)]
pub(super) struct Fields<'a> {
    pub(super) is_vex: bool,
    pub(super) size: Option<Bank>,
    /// Whether vectors have 256 bits, once an operand has shown it.
    pub(super) is_ymm: Option<bool>,
    pub(super) reg: u8,
    pub(super) rm: Rm<'a>,
    pub(super) vvvv: u8,
    pub(super) in_opcode: u8,
    pub(super) immediate: Value,
    pub(super) immediate_bytes: u8,
    /// Whether it names one of `%spl` to `%dil`.
    pub(super) needs_rex: bool,
    pub(super) has_high_byte: bool,
}

impl<'a> Fields<'a> {
    /// Nothing if the form is not for these operands.
    pub(super) fn fit(form: &Form, spelling: Spelling, operands: &'a [Operand]) -> Option<Fields<'a>> {
        let Spelling { suffix, is_vex } = spelling;
        let mut fields = Fields { is_vex, size: suffix, reg: form.digit, ..Fields::default() };
        let (mut operands, mut immediate, mut needs_length) = (operands.iter(), None, false);
        for &slot in form.slots.iter().filter(|slot| is_vex || !matches!(slot, Slot::Vvvv(_))) {
            match (slot, operands.next()?) {
                (_, &Operand::Register(register)) => fields.register(slot, register)?,
                (_, &Operand::Immediate(value)) if immediate.is_none() => immediate = Some((slot, value)),
                (Slot::Gathered(class), Operand::Memory(memory)) => {
                    fields.admit(class, memory.index?)?;
                    fields.rm = Rm::Memory(memory);
                }
                (Slot::Rm(_) | Slot::Mem, Operand::Memory(memory))
                    if !memory.index.is_some_and(Register::is_vector) =>
                {
                    needs_length |= is_vex && matches!(slot, Slot::Rm(Class::Vector));
                    if matches!(slot, Slot::Rm(Class::Only(Bank::Ymm))) {
                        fields.is_ymm = Some(true);
                    }
                    fields.rm = Rm::Memory(memory);
                }
                _ => return None,
            }
        }
        let prefers_mirror = form.has_mirror && is_vex && fields.reg < 8 && matches!(fields.rm, Rm::Register(8..));
        if operands.next().is_some() || (needs_length && fields.is_ymm.is_none()) || prefers_mirror {
            return None;
        }
        fields.settle_size(form)?;
        if let Some((slot, value)) = immediate {
            fields.immediate(slot, value)?;
        }
        Some(fields)
    }

    fn register(&mut self, slot: Slot, register: Register) -> Option<()> {
        let number = register.number;
        let class = match slot {
            Slot::Reg(class) => {
                self.reg = number;
                class
            }
            Slot::Rm(class) | Slot::RmReg(class) => {
                self.rm = Rm::Register(number);
                class
            }
            Slot::RegAndRm(class) => {
                (self.reg, self.rm) = (number, Rm::Register(number));
                class
            }
            Slot::Vvvv(class) => {
                self.vvvv = number;
                class
            }
            Slot::OtherInOpcode(_) if number == 0 => return None,
            Slot::InOpcode(class) | Slot::OtherInOpcode(class) => {
                self.in_opcode = number;
                class
            }
            Slot::InImmediate(class) => {
                (self.immediate.number, self.immediate_bytes) = (i64::from(number) << 4, 1);
                class
            }
            Slot::Implied(class, implied) if implied == number => class,
            _ => return None,
        };
        self.has_high_byte |= register.is_high_byte;
        self.needs_rex |= register.bank == Bank::Byte && number >= 4 && !register.is_high_byte;
        self.admit(class, register)
    }

    /// Checks a register's class, and learns the operand size or the length of vectors from it.
    fn admit(&mut self, class: Class, register: Register) -> Option<()> {
        let bank = register.bank;
        let is_admitted = match class {
            Class::Only(Bank::Ymm) => bank == Bank::Ymm && *self.is_ymm.get_or_insert(true),
            Class::Only(only) => bank == only,
            // A bank that is no size fails in `settle_size`.
            Class::General => *self.size.get_or_insert(bank) == bank,
            Class::LongOrQuad => matches!(bank, Bank::Long | Bank::Quad),
            Class::Vector => {
                let is_ymm = bank == Bank::Ymm;
                (bank == Bank::Xmm || (is_ymm && self.is_vex)) && *self.is_ymm.get_or_insert(is_ymm) == is_ymm
            }
        };
        is_admitted.then_some(())
    }

    /// Where neither a suffix nor a register gives the size, the form must leave no doubt.
    fn settle_size(&mut self, form: &Form) -> Option<()> {
        match self.size {
            Some(size) => return (form.sizes >> size as u8 & 1 != 0).then_some(()),
            None if form.sizes == 0 => {}
            None if form.is_quad_by_default => self.size = Some(Bank::Quad),
            None => {
                let sizes = [Bank::Byte, Bank::Word, Bank::Long, Bank::Quad];
                self.size = Some(sizes.into_iter().find(|&size| form.sizes == 1 << size as u8)?);
            }
        }
        Some(())
    }

    fn immediate(&mut self, slot: Slot, value: Value) -> Option<()> {
        let size = if matches!(slot, Slot::Imm8) { Some(Bank::Byte) } else { self.size };
        // A number may be written signed or unsigned. This is the signed one with the same bits.
        let (number, bytes) = match (size?, value.number) {
            (Bank::Byte, number @ -0x80..=0xff) => (i64::from(number as i8), 1),
            (Bank::Word, number @ -0x8000..=0xffff) => (i64::from(number as i16), 2),
            (Bank::Long, number @ -0x8000_0000..=0xffff_ffff) => (i64::from(number as i32), 4),
            (Bank::Quad, number) => (number, 4),
            _ => return None,
        };
        self.immediate_bytes = match slot {
            Slot::One if number == 1 => 0,
            Slot::Imm8 | Slot::SignedImm8 if i8::try_from(number).is_ok() => 1,
            Slot::Imm if i32::try_from(number).is_ok() => bytes,
            Slot::Imm64 => 8,
            _ => return None,
        };
        self.immediate = value;
        (value.symbol.is_none() || self.immediate_bytes >= 4).then_some(())
    }
}
