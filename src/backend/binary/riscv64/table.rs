//! The format and the fixed bits of each real instruction.

/// The registers that a field names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Int,
    Float,
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// `add rd, rs1, rs2`, with the classes of `rd` and of the sources, and how many of those there are.
    Registers(Class, Class, usize),
    /// The same and perhaps a rounding mode, with the one that is meant if there is none.
    Rounded(Class, Class, usize, u32),
    /// `addi rd, rs1, k`
    Immediate,
    /// `slli rd, rs1, k`, with the width that the count is below.
    Shift(u32),
    /// `lui rd, k`
    Upper,
    Load(Class),
    Store(Class),
    Branch,
    Jump,
    JumpRegister,
    /// `lr.w rd, (rs1)`
    LoadReserved,
    /// `amoadd.w rd, rs2, (rs1)`
    Atomic,
    /// `csrrw rd, csr, rs1`, and the same with a small constant for `rs1`.
    Control,
    ControlImmediate,
    Fence,
    Bare,
}

/// Major opcodes.
pub(super) const LOAD: u32 = 0x03;
pub(super) const LOAD_FP: u32 = 0x07;
pub(super) const OP_IMM: u32 = 0x13;
pub(super) const AUIPC: u32 = 0x17;
pub(super) const OP_IMM_32: u32 = 0x1b;
pub(super) const STORE: u32 = 0x23;
pub(super) const STORE_FP: u32 = 0x27;
const AMO: u32 = 0x2f;
pub(super) const OP: u32 = 0x33;
pub(super) const LUI: u32 = 0x37;
pub(super) const OP_32: u32 = 0x3b;
const OP_FP: u32 = 0x53;
const BRANCH: u32 = 0x63;
pub(super) const JALR: u32 = 0x67;
pub(super) const JAL: u32 = 0x6f;
const SYSTEM: u32 = 0x73;

pub(super) const ADDI: u32 = OP_IMM;
pub(super) const ADD: u32 = OP;
pub(super) const BEQ: u32 = BRANCH;
pub(super) const EBREAK: u32 = 0x0010_0073;
/// A write to a register that can only be read.
pub(super) const UNIMP: u32 = 0xc000_1073;

const fn bits(opcode: u32, funct3: u32, funct7: u32) -> u32 {
    funct7 << 25 | funct3 << 12 | opcode
}

pub(super) fn row(mnemonic: &[u8]) -> Option<(Format, u32)> {
    if let Some(row) = base(mnemonic).or_else(|| bit_manipulation(mnemonic)) {
        return Some(row);
    }
    let dot = mnemonic.iter().position(|&letter| letter == b'.')?;
    let (stem, suffixes) = mnemonic.split_at(dot);
    if stem.starts_with(b"f") { float(stem, suffixes) } else { atomic(stem, suffixes) }
}

fn binary(opcode: u32, funct3: u32, funct7: u32) -> (Format, u32) {
    (Format::Registers(Class::Int, Class::Int, 2), bits(opcode, funct3, funct7))
}

/// I and M, with the accesses of floats and the control registers.
fn base(mnemonic: &[u8]) -> Option<(Format, u32)> {
    let plain = |format, opcode, funct3| (format, bits(opcode, funct3, 0));
    let (load, store) = (Format::Load(Class::Int), Format::Store(Class::Int));
    Some(match mnemonic {
        b"add" => binary(OP, 0, 0),
        b"sub" => binary(OP, 0, 0x20),
        b"sll" => binary(OP, 1, 0),
        b"slt" => binary(OP, 2, 0),
        b"sltu" => binary(OP, 3, 0),
        b"xor" => binary(OP, 4, 0),
        b"srl" => binary(OP, 5, 0),
        b"sra" => binary(OP, 5, 0x20),
        b"or" => binary(OP, 6, 0),
        b"and" => binary(OP, 7, 0),
        b"addw" => binary(OP_32, 0, 0),
        b"subw" => binary(OP_32, 0, 0x20),
        b"sllw" => binary(OP_32, 1, 0),
        b"srlw" => binary(OP_32, 5, 0),
        b"sraw" => binary(OP_32, 5, 0x20),
        b"mul" => binary(OP, 0, 1),
        b"mulh" => binary(OP, 1, 1),
        b"mulhsu" => binary(OP, 2, 1),
        b"mulhu" => binary(OP, 3, 1),
        b"div" => binary(OP, 4, 1),
        b"divu" => binary(OP, 5, 1),
        b"rem" => binary(OP, 6, 1),
        b"remu" => binary(OP, 7, 1),
        b"mulw" => binary(OP_32, 0, 1),
        b"divw" => binary(OP_32, 4, 1),
        b"divuw" => binary(OP_32, 5, 1),
        b"remw" => binary(OP_32, 6, 1),
        b"remuw" => binary(OP_32, 7, 1),
        b"addi" => plain(Format::Immediate, OP_IMM, 0),
        b"slti" => plain(Format::Immediate, OP_IMM, 2),
        b"sltiu" => plain(Format::Immediate, OP_IMM, 3),
        b"xori" => plain(Format::Immediate, OP_IMM, 4),
        b"ori" => plain(Format::Immediate, OP_IMM, 6),
        b"andi" => plain(Format::Immediate, OP_IMM, 7),
        b"addiw" => plain(Format::Immediate, OP_IMM_32, 0),
        b"slli" => (Format::Shift(64), bits(OP_IMM, 1, 0)),
        b"srli" => (Format::Shift(64), bits(OP_IMM, 5, 0)),
        b"srai" => (Format::Shift(64), bits(OP_IMM, 5, 0x20)),
        b"slliw" => (Format::Shift(32), bits(OP_IMM_32, 1, 0)),
        b"srliw" => (Format::Shift(32), bits(OP_IMM_32, 5, 0)),
        b"sraiw" => (Format::Shift(32), bits(OP_IMM_32, 5, 0x20)),
        b"lui" => (Format::Upper, LUI),
        b"auipc" => (Format::Upper, AUIPC),
        b"lb" => plain(load, LOAD, 0),
        b"lh" => plain(load, LOAD, 1),
        b"lw" => plain(load, LOAD, 2),
        b"ld" => plain(load, LOAD, 3),
        b"lbu" => plain(load, LOAD, 4),
        b"lhu" => plain(load, LOAD, 5),
        b"lwu" => plain(load, LOAD, 6),
        b"sb" => plain(store, STORE, 0),
        b"sh" => plain(store, STORE, 1),
        b"sw" => plain(store, STORE, 2),
        b"sd" => plain(store, STORE, 3),
        b"flw" => plain(Format::Load(Class::Float), LOAD_FP, 2),
        b"fld" => plain(Format::Load(Class::Float), LOAD_FP, 3),
        b"fsw" => plain(Format::Store(Class::Float), STORE_FP, 2),
        b"fsd" => plain(Format::Store(Class::Float), STORE_FP, 3),
        b"beq" => plain(Format::Branch, BRANCH, 0),
        b"bne" => plain(Format::Branch, BRANCH, 1),
        b"blt" => plain(Format::Branch, BRANCH, 4),
        b"bge" => plain(Format::Branch, BRANCH, 5),
        b"bltu" => plain(Format::Branch, BRANCH, 6),
        b"bgeu" => plain(Format::Branch, BRANCH, 7),
        b"jal" => (Format::Jump, JAL),
        b"jalr" => (Format::JumpRegister, JALR),
        b"csrrw" => plain(Format::Control, SYSTEM, 1),
        b"csrrs" => plain(Format::Control, SYSTEM, 2),
        b"csrrc" => plain(Format::Control, SYSTEM, 3),
        b"csrrwi" => plain(Format::ControlImmediate, SYSTEM, 5),
        b"csrrsi" => plain(Format::ControlImmediate, SYSTEM, 6),
        b"csrrci" => plain(Format::ControlImmediate, SYSTEM, 7),
        b"fence" => (Format::Fence, 0x0000_000f),
        b"fence.tso" => (Format::Bare, 0x8330_000f),
        b"fence.i" => (Format::Bare, 0x0000_100f),
        b"pause" => (Format::Bare, 0x0100_000f),
        b"ecall" => (Format::Bare, SYSTEM),
        b"ebreak" => (Format::Bare, EBREAK),
        b"unimp" => (Format::Bare, UNIMP),
        _ => return None,
    })
}

/// Zba, Zbb, Zbs and Zicond, which only a user's own target file has.
fn bit_manipulation(mnemonic: &[u8]) -> Option<(Format, u32)> {
    let unary = |opcode, funct3, funct12: u32| {
        (Format::Registers(Class::Int, Class::Int, 1), funct12 << 20 | bits(opcode, funct3, 0))
    };
    Some(match mnemonic {
        b"sh1add" => binary(OP, 2, 0x10),
        b"sh2add" => binary(OP, 4, 0x10),
        b"sh3add" => binary(OP, 6, 0x10),
        b"add.uw" => binary(OP_32, 0, 0x04),
        b"sh1add.uw" => binary(OP_32, 2, 0x10),
        b"sh2add.uw" => binary(OP_32, 4, 0x10),
        b"sh3add.uw" => binary(OP_32, 6, 0x10),
        b"slli.uw" => (Format::Shift(64), bits(OP_IMM_32, 1, 0x04)),
        b"xnor" => binary(OP, 4, 0x20),
        b"orn" => binary(OP, 6, 0x20),
        b"andn" => binary(OP, 7, 0x20),
        b"min" => binary(OP, 4, 0x05),
        b"minu" => binary(OP, 5, 0x05),
        b"max" => binary(OP, 6, 0x05),
        b"maxu" => binary(OP, 7, 0x05),
        b"rol" => binary(OP, 1, 0x30),
        b"ror" => binary(OP, 5, 0x30),
        b"rolw" => binary(OP_32, 1, 0x30),
        b"rorw" => binary(OP_32, 5, 0x30),
        b"rori" => (Format::Shift(64), bits(OP_IMM, 5, 0x30)),
        b"roriw" => (Format::Shift(32), bits(OP_IMM_32, 5, 0x30)),
        b"clz" => unary(OP_IMM, 1, 0x600),
        b"ctz" => unary(OP_IMM, 1, 0x601),
        b"cpop" => unary(OP_IMM, 1, 0x602),
        b"clzw" => unary(OP_IMM_32, 1, 0x600),
        b"ctzw" => unary(OP_IMM_32, 1, 0x601),
        b"cpopw" => unary(OP_IMM_32, 1, 0x602),
        b"orc.b" => unary(OP_IMM, 5, 0x287),
        b"rev8" => unary(OP_IMM, 5, 0x6b8),
        b"bset" => binary(OP, 1, 0x14),
        b"bclr" => binary(OP, 1, 0x24),
        b"binv" => binary(OP, 1, 0x34),
        b"bext" => binary(OP, 5, 0x24),
        b"bseti" => (Format::Shift(64), bits(OP_IMM, 1, 0x14)),
        b"bclri" => (Format::Shift(64), bits(OP_IMM, 1, 0x24)),
        b"binvi" => (Format::Shift(64), bits(OP_IMM, 1, 0x34)),
        b"bexti" => (Format::Shift(64), bits(OP_IMM, 5, 0x24)),
        b"czero.eqz" => binary(OP, 5, 0x07),
        b"czero.nez" => binary(OP, 7, 0x07),
        _ => return None,
    })
}

/// The rounding mode that is in the control register, and the one that is written where no rounding can happen.
const DYNAMIC: u32 = 7;
const EXACT: u32 = 0;

/// F and D. The low bits of `funct7` give the format.
fn float(stem: &[u8], suffixes: &[u8]) -> Option<(Format, u32)> {
    use Class::{Float, Int};
    let format = match suffixes {
        b".s" => 0,
        b".d" => 1,
        _ if stem == b"fcvt" => return conversion(suffixes),
        _ if stem == b"fmv" => return float_move(suffixes),
        _ => return None,
    };
    let rounded = |sources, funct7| (Format::Rounded(Float, Float, sources, DYNAMIC), bits(OP_FP, 0, funct7 | format));
    let fused = |opcode| (Format::Rounded(Float, Float, 3, DYNAMIC), bits(opcode, 0, format));
    let exact = |result, funct3, funct7| (Format::Registers(result, Float, 2), bits(OP_FP, funct3, funct7 | format));
    Some(match stem {
        b"fadd" => rounded(2, 0x00),
        b"fsub" => rounded(2, 0x04),
        b"fmul" => rounded(2, 0x08),
        b"fdiv" => rounded(2, 0x0c),
        b"fsqrt" => rounded(1, 0x2c),
        b"fmadd" => fused(0x43),
        b"fmsub" => fused(0x47),
        b"fnmsub" => fused(0x4b),
        b"fnmadd" => fused(0x4f),
        b"fsgnj" => exact(Float, 0, 0x10),
        b"fsgnjn" => exact(Float, 1, 0x10),
        b"fsgnjx" => exact(Float, 2, 0x10),
        b"fmin" => exact(Float, 0, 0x14),
        b"fmax" => exact(Float, 1, 0x14),
        b"fle" => exact(Int, 0, 0x50),
        b"flt" => exact(Int, 1, 0x50),
        b"feq" => exact(Int, 2, 0x50),
        b"fclass" => (Format::Registers(Int, Float, 1), bits(OP_FP, 1, 0x70 | format)),
        _ => return None,
    })
}

fn float_move(suffixes: &[u8]) -> Option<(Format, u32)> {
    let (to, from, funct7) = match suffixes {
        b".x.w" | b".x.s" => (Class::Int, Class::Float, 0x70),
        b".x.d" => (Class::Int, Class::Float, 0x71),
        b".w.x" | b".s.x" => (Class::Float, Class::Int, 0x78),
        b".d.x" => (Class::Float, Class::Int, 0x79),
        _ => return None,
    };
    Some((Format::Registers(to, from, 1), bits(OP_FP, 0, funct7)))
}

/// `fcvt.TO.FROM`. The field `rs2` gives the integer type, or else the format that is read.
fn conversion(suffixes: &[u8]) -> Option<(Format, u32)> {
    use Class::{Float, Int};
    let kind = |name: &[u8]| match name {
        b".s" => Some((Float, 0)),
        b".d" => Some((Float, 1)),
        b".w" => Some((Int, 0)),
        b".wu" => Some((Int, 1)),
        b".l" => Some((Int, 2)),
        b".lu" => Some((Int, 3)),
        _ => None,
    };
    let (to, from) = suffixes.split_at(suffixes.iter().rposition(|&letter| letter == b'.')?);
    let (to, from) = (kind(to)?, kind(from)?);
    let (funct7, rs2) = match (to, from) {
        ((Float, format), (Float, other)) if format != other => (0x20 | format, other),
        ((Int, integer), (Float, format)) => (0x60 | format, integer),
        ((Float, format), (Int, integer)) => (0x68 | format, integer),
        _ => return None,
    };
    let rounding = if to == (Float, 1) && from.1 < 2 { EXACT } else { DYNAMIC };
    Some((Format::Rounded(to.0, from.0, 1, rounding), bits(OP_FP, 0, funct7) | rs2 << 20))
}

/// A. The suffixes give the size and the order.
fn atomic(stem: &[u8], suffixes: &[u8]) -> Option<(Format, u32)> {
    let (size, order) = match suffixes {
        [b'.', b'w', order @ ..] => (2, order),
        [b'.', b'd', order @ ..] => (3, order),
        _ => return None,
    };
    let order = [&b""[..], b".rl", b".aq", b".aqrl"].iter().position(|&each| each == order)? as u32;
    let funct5 = match stem {
        b"amoadd" => 0x00,
        b"amoswap" => 0x01,
        b"lr" => 0x02,
        b"sc" => 0x03,
        b"amoxor" => 0x04,
        b"amoor" => 0x08,
        b"amoand" => 0x0c,
        b"amomin" => 0x10,
        b"amomax" => 0x14,
        b"amominu" => 0x18,
        b"amomaxu" => 0x1c,
        _ => return None,
    };
    Some((if stem == b"lr" { Format::LoadReserved } else { Format::Atomic }, bits(AMO, size, funct5 << 2 | order)))
}
