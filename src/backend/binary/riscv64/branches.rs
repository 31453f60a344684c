//! Branches and jumps, whose form depends on their distance.
//!
//! | Bytes | Branch | Reach | Jump | Reach |
//! |---|---|---|---|---|
//! | 2 | `c.beqz`, `c.bnez` | 256 bytes | `c.j` | 2 KiB |
//! | 4 | `beq` and kin | 4 KiB | `jal` | 1 MiB |
//! | 6 or 8 | the opposite branch over a `jal` | 1 MiB | | |
//!
//! Those that go further have been [relaxed](crate::backend::relax) already. Until layout, one is its 32-bit
//! instruction without the distance.

use object::elf::R_RISCV_JAL;

use super::Writer;
use super::compressed::popular;
use super::fields::{b_type, fits, j_type, registers, scatter};
use super::operands::ZERO;
use super::table::{BEQ, JAL};
use crate::backend::binary::encoder::Unencodable;
use crate::backend::binary::token::Place;

/// A bit of the distance, which until layout says that there is a 16-bit form.
const HAS_SHORT_FORM: u32 = 1 << 31;
/// The bit that inverts a branch's condition.
const OPPOSITE: u32 = 1 << 12;

impl Writer<'_> {
    pub(super) fn branch(&mut self, word: u32, to: Place, addend: i64) -> Result<(), Unencodable> {
        let [_, rs1, rs2] = registers(word);
        let tests_zero = word & 0x607f == BEQ && popular(rs1).is_some() && rs2 == ZERO;
        let branch = if self.compresses && (word == JAL || tests_zero) { word | HAS_SHORT_FORM } else { word };
        if let (Place::Label(label), 0) = (to, addend) {
            self.code.branch(branch, label);
            return Ok(());
        }
        let jump = if is_jump(word) { word } else { skip_jump(branch, &mut self.code.bytes).map(|_| JAL)? };
        self.code.fixup(R_RISCV_JAL, to, addend);
        self.put_whole(jump);
        Ok(())
    }
}

fn is_jump(branch: u32) -> bool {
    branch & 0x7f == JAL
}

pub(super) fn size(branch: u32, distance: i64) -> u8 {
    let has_short_form = branch & HAS_SHORT_FORM != 0;
    if has_short_form && fits(distance, if is_jump(branch) { 12 } else { 9 }) {
        2
    } else if is_jump(branch) || fits(distance, 13) {
        4
    } else if has_short_form {
        6
    } else {
        8
    }
}

pub(super) fn write(branch: u32, size: u8, distance: i64, out: &mut Vec<u8>) -> Result<(), Unencodable> {
    let word = branch & !HAS_SHORT_FORM;
    match size {
        2 if is_jump(word) => {
            let field = scatter(distance, 12, [(11, 11), (4, 4), (9, 8), (10, 10), (6, 6), (7, 7), (3, 1), (5, 5)]);
            out.extend((0xa001 | field as u16).to_le_bytes());
        }
        2 => {
            let field = scatter(distance, 12, [(8, 8), (4, 3)]) | scatter(distance, 6, [(7, 6), (2, 1), (5, 5)]);
            let half = 0xc001 | (word & OPPOSITE) << 1 | (registers(word)[1] - 8) << 7 | field;
            out.extend((half as u16).to_le_bytes());
        }
        4 if is_jump(word) => out.extend((word | j_type(distance)?).to_le_bytes()),
        4 => out.extend((word | b_type(distance)?).to_le_bytes()),
        _ => {
            let before = skip_jump(branch, out)?;
            out.extend((JAL | j_type(distance - i64::from(before))?).to_le_bytes());
        }
    }
    Ok(())
}

/// Appends the opposite branch, to just after a `jal` that is to follow it. Gives its size.
fn skip_jump(branch: u32, out: &mut Vec<u8>) -> Result<u8, Unencodable> {
    let size = size(branch, 0);
    write(branch ^ OPPOSITE, size, i64::from(size) + 4, out)?;
    Ok(size)
}
