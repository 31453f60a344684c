//! The 16-bit forms of the C extension. Where an instruction has two, the choice is the GNU assembler's.

use super::fields::{fits, registers, scatter};
use super::operands::{RA, SP, ZERO};
use super::table::{EBREAK, JALR, LOAD, LOAD_FP, LUI, OP, OP_32, OP_IMM, OP_IMM_32, STORE, STORE_FP, UNIMP};

pub(super) const NOP: u16 = 0x0001;
const MV: u32 = 0x8002;
const ADD: u32 = 0x9002;

/// The short form of any instruction but a branch or a `jal`, if it has one.
pub(super) fn compress(word: u32) -> Option<u16> {
    let [rd, rs1, rs2] = registers(word);
    let (funct3, funct7, value) = (word >> 12 & 7, word >> 25, i64::from(word as i32 >> 20));
    let half = match word & 0x7f {
        OP_IMM if funct3 == 0 => add_immediate(rd, rs1, value)?,
        OP_IMM if rd == rs1 && rd != ZERO => match (funct3, value) {
            (1, 1..64) => 0x0002 | rd << 7 | six_bits(value),
            (5, 1..64) => 0x8001 | popular(rd)? << 7 | six_bits(value),
            (5, 0x401..0x440) => 0x8401 | popular(rd)? << 7 | six_bits(value),
            (7, -32..32) => 0x8801 | popular(rd)? << 7 | six_bits(value),
            _ => return None,
        },
        OP_IMM_32 if funct3 == 0 && rd == rs1 && rd != ZERO && fits(value, 6) => 0x2001 | rd << 7 | six_bits(value),
        LUI if rd != ZERO && rd != SP => match i64::from(word as i32 >> 12) {
            upper if upper != 0 && fits(upper, 6) => 0x6001 | rd << 7 | six_bits(upper),
            _ => return None,
        },
        OP if (funct3, funct7) == (0, 0) && rd != ZERO => match (rs1, rs2) {
            (_, 1..) if rs1 == rd => ADD | rd << 7 | rs2 << 2,
            (1.., _) if rs2 == rd => ADD | rd << 7 | rs1 << 2,
            (ZERO, 1..) => MV | rd << 7 | rs2 << 2,
            _ => return None,
        },
        opcode @ (OP | OP_32) => {
            let (bits, commutes) = match (opcode, funct3, funct7) {
                (OP, 0, 0x20) => (0x8c01, false),
                (OP, 4, 0) => (0x8c21, true),
                (OP, 6, 0) => (0x8c41, true),
                (OP, 7, 0) => (0x8c61, true),
                (OP_32, 0, 0x20) => (0x9c01, false),
                (OP_32, 0, 0) => (0x9c21, true),
                _ => return None,
            };
            let other = match commutes {
                _ if rd == rs1 => rs2,
                true if rd == rs2 => rs1,
                _ => return None,
            };
            bits | popular(rd)? << 7 | popular(other)? << 2
        }
        LOAD if rd == ZERO => return None,
        LOAD | LOAD_FP => access(word, rd, value)?,
        STORE | STORE_FP => access(word, rs2, value & !31 | i64::from(rd))?,
        JALR if value == 0 && rs1 != ZERO && rd == ZERO => 0x8002 | rs1 << 7,
        JALR if value == 0 && rs1 != ZERO && rd == RA => 0x9002 | rs1 << 7,
        _ if word == EBREAK => 0x9002,
        _ if word == UNIMP => 0,
        _ => return None,
    };
    Some(half as u16)
}

/// The three-bit number of one of the eight registers that have one.
pub(super) fn popular(register: u32) -> Option<u32> {
    register.checked_sub(8).filter(|&number| number < 8)
}

fn six_bits(value: i64) -> u32 {
    scatter(value, 12, [(5, 5)]) | scatter(value, 6, [(4, 0)])
}

fn add_immediate(rd: u32, rs1: u32, value: i64) -> Option<u32> {
    Some(match (rd, rs1, value) {
        (ZERO, ZERO, 0) => NOP.into(),
        (ZERO, ..) => return None,
        (_, ZERO, -32..32) => 0x4001 | rd << 7 | six_bits(value),
        (_, _, 0) => MV | rd << 7 | rs1 << 2,
        (_, _, -32..32) if rd == rs1 => 0x0001 | rd << 7 | six_bits(value),
        (SP, SP, -512..512) if value % 16 == 0 => {
            0x6101 | scatter(value, 12, [(9, 9)]) | scatter(value, 6, [(4, 4), (6, 6), (8, 7), (5, 5)])
        }
        (_, SP, 1..1024) if value % 4 == 0 => scatter(value, 12, [(5, 4), (9, 6), (2, 2), (3, 3)]) | popular(rd)? << 2,
        _ => return None,
    })
}

/// A load or a store of the register `data`, with a small offset that is a multiple of its size.
fn access(word: u32, data: u32, offset: i64) -> Option<u32> {
    let (opcode, size, base) = (word & 0x7f, word >> 12 & 7, registers(word)[1]);
    let kind = match (opcode, size) {
        (LOAD_FP | STORE_FP, 3) => 1,
        (LOAD | STORE, 2 | 3) => size,
        _ => return None,
    };
    let (stores, is_word) = (matches!(opcode, STORE | STORE_FP), size == 2);
    let reach = if base == SP { 64 } else { 32 } << size;
    if !(0..reach).contains(&offset) || offset % (1 << size) != 0 {
        return None;
    }
    let fields = match (base, stores, is_word) {
        (SP, false, true) => 2 | data << 7 | scatter(offset, 12, [(5, 5)]) | scatter(offset, 6, [(4, 2), (7, 6)]),
        (SP, false, false) => 2 | data << 7 | scatter(offset, 12, [(5, 5)]) | scatter(offset, 6, [(4, 3), (8, 6)]),
        (SP, true, true) => 2 | data << 2 | scatter(offset, 12, [(5, 2), (7, 6)]),
        (SP, true, false) => 2 | data << 2 | scatter(offset, 12, [(5, 3), (8, 6)]),
        _ => {
            let rest = if is_word { scatter(offset, 6, [(2, 2), (6, 6)]) } else { scatter(offset, 6, [(7, 6)]) };
            scatter(offset, 12, [(5, 3)]) | popular(base)? << 7 | rest | popular(data)? << 2
        }
    };
    Some(u32::from(stores) << 15 | kind << 13 | fields)
}
