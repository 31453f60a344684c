//! What a row of the tables says: the operands that an instruction takes, and where each goes in its bytes.

use super::operand::Bank;

/// The registers that an operand may be.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Only(Bank),
    /// A general register of the instruction's operand size.
    General,
    /// One of 32 or 64 bits, which makes no difference to the bytes.
    LongOrQuad,
    /// An `xmm` register; or with VEX a `ymm` register, if all operands of this class are.
    Vector,
}

pub(super) const BYTE: Class = Class::Only(Bank::Byte);
pub(super) const WORD: Class = Class::Only(Bank::Word);
pub(super) const LONG: Class = Class::Only(Bank::Long);
pub(super) const QUAD: Class = Class::Only(Bank::Quad);
pub(super) const XMM: Class = Class::Only(Bank::Xmm);
pub(super) const YMM: Class = Class::Only(Bank::Ymm);
pub(super) const X87: Class = Class::Only(Bank::X87);

/// One operand of a form.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    /// A register in the `reg` field of the ModRM byte.
    Reg(Class),
    /// A register or memory in its `r/m` field.
    Rm(Class),
    /// Only a register there.
    RmReg(Class),
    /// Only memory there.
    Mem,
    /// Memory whose index is a vector register.
    Gathered(Class),
    /// One register in both fields.
    RegAndRm(Class),
    /// A register in the VEX prefix. The legacy spelling of the same instruction lacks this operand.
    Vvvv(Class),
    /// A register in the low three bits of the opcode.
    InOpcode(Class),
    /// The same, but not the accumulator.
    OtherInOpcode(Class),
    /// A register in the upper half of an immediate byte.
    InImmediate(Class),
    /// The register with this number, which the opcode implies.
    Implied(Class, u8),
    /// `$1`, which the opcode implies.
    One,
    /// An immediate byte, signed or not.
    Imm8,
    /// An immediate byte that is sign-extended to the operand size.
    SignedImm8,
    /// An immediate of the operand size. For 64 bits it has 32, and is sign-extended.
    Imm,
    Imm64,
}

/// Operand sizes, as bits of a set.
pub(super) const B: u8 = 1 << Bank::Byte as u8;
pub(super) const W: u8 = 1 << Bank::Word as u8;
pub(super) const L: u8 = 1 << Bank::Long as u8;
pub(super) const Q: u8 = 1 << Bank::Quad as u8;

/// Which prefixes a form is written with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Legacy,
    Vex,
    /// Legacy under its own mnemonic, and VEX with a `v` in front.
    Both,
}

/// An opcode map, numbered as in a VEX prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Map {
    Primary,
    Of0F,
    Of0F38,
    Of0F3A,
}

#[derive(Clone, Copy)]
pub(super) struct Form {
    /// In the assembler's order.
    pub(super) slots: &'static [Slot],
    pub(super) scheme: Scheme,
    /// `0x66`, `0xf2` or `0xf3` as a part of the opcode, or else 0.
    pub(super) prefix: u8,
    pub(super) map: Map,
    /// If the sizes are bytes and others, it is that for bytes, and the others take the next.
    pub(super) opcode: u8,
    /// What the `reg` field holds if no operand does.
    pub(super) digit: u8,
    /// A fixed byte in place of ModRM.
    pub(super) last_byte: Option<u8>,
    /// The operand sizes that it has. A form with none takes no suffix.
    pub(super) sizes: u8,
    /// It has 64 bits without REX.W, unless it is told otherwise.
    pub(super) is_quad_by_default: bool,
    /// REX.W or VEX.W is always set.
    pub(super) has_w: bool,
    /// The next form is the same with `reg` and `r/m` exchanged. That one is used where it shortens the VEX prefix.
    pub(super) has_mirror: bool,
}

/// A form for these operand sizes. `code` is its prefix, escape bytes and opcode, as the manuals list them.
pub(super) const fn legacy(code: u32, sizes: u8, slots: &'static [Slot]) -> Form {
    let (prefix, map) = match code.to_be_bytes() {
        [prefix, 0x0f, 0x38, _] => (prefix, Map::Of0F38),
        [prefix, 0x0f, 0x3a, _] => (prefix, Map::Of0F3A),
        [_, prefix, 0x0f, _] => (prefix, Map::Of0F),
        [_, _, prefix, _] => (prefix, Map::Primary),
    };
    Form {
        slots,
        scheme: Scheme::Legacy,
        prefix,
        map,
        opcode: code as u8,
        digit: 0,
        last_byte: None,
        sizes,
        is_quad_by_default: false,
        has_w: false,
        has_mirror: false,
    }
}

/// An SSE instruction that AVX has too.
pub(super) const fn sse(code: u32, slots: &'static [Slot]) -> Form {
    Form { scheme: Scheme::Both, ..legacy(code, 0, slots) }
}

pub(super) const fn vex(code: u32, slots: &'static [Slot]) -> Form {
    Form { scheme: Scheme::Vex, ..legacy(code, 0, slots) }
}

impl Form {
    /// The manuals' `/digit`.
    pub(super) const fn digit(self, digit: u8) -> Form {
        Form { digit, ..self }
    }

    pub(super) const fn then(self, byte: u8) -> Form {
        Form { last_byte: Some(byte), ..self }
    }

    pub(super) const fn sizes(self, sizes: u8) -> Form {
        Form { sizes, ..self }
    }

    pub(super) const fn quad_by_default(self) -> Form {
        Form { is_quad_by_default: true, ..self }
    }

    pub(super) const fn w(self) -> Form {
        Form { has_w: true, ..self }
    }

    pub(super) const fn mirrored(self) -> Form {
        Form { has_mirror: true, ..self }
    }
}
