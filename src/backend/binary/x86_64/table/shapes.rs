//! The lists of operands that many SSE and AVX instructions share.

use crate::backend::binary::x86_64::form::Class::{LongOrQuad, Vector};
use crate::backend::binary::x86_64::form::Slot::{self, *};
use crate::backend::binary::x86_64::form::{Form, XMM, YMM, legacy, sse, vex};

pub(super) const UNARY: &[Slot] = &[Rm(Vector), Reg(Vector)];
pub(super) const UNARY_IMM: &[Slot] = &[Imm8, Rm(Vector), Reg(Vector)];
pub(super) const BINARY: &[Slot] = &[Rm(Vector), Vvvv(Vector), Reg(Vector)];
pub(super) const BINARY_IMM: &[Slot] = &[Imm8, Rm(Vector), Vvvv(Vector), Reg(Vector)];

/// For scalars, and whatever else has no form of 256 bits.
pub(super) const XMM_UNARY: &[Slot] = &[Rm(XMM), Reg(XMM)];
pub(super) const XMM_UNARY_IMM: &[Slot] = &[Imm8, Rm(XMM), Reg(XMM)];
pub(super) const XMM_BINARY: &[Slot] = &[Rm(XMM), Vvvv(XMM), Reg(XMM)];
pub(super) const XMM_BINARY_IMM: &[Slot] = &[Imm8, Rm(XMM), Vvvv(XMM), Reg(XMM)];

pub(super) const YMM_UNARY_IMM: &[Slot] = &[Imm8, Rm(YMM), Reg(YMM)];
pub(super) const YMM_BINARY: &[Slot] = &[Rm(YMM), Vvvv(YMM), Reg(YMM)];
pub(super) const YMM_BINARY_IMM: &[Slot] = &[Imm8, Rm(YMM), Vvvv(YMM), Reg(YMM)];

/// The source, or the result, has at most 128 bits whatever the other has.
pub(super) const WIDENING: &[Slot] = &[Rm(XMM), Reg(Vector)];
pub(super) const NARROWING: &[Slot] = &[Rm(Vector), Reg(XMM)];

pub(super) const STORE: &[Slot] = &[Reg(Vector), Mem];
pub(super) const TO_MASK_BITS: &[Slot] = &[RmReg(Vector), Reg(LongOrQuad)];
pub(super) const INSERT_HALF: &[Slot] = &[Imm8, Rm(XMM), Vvvv(YMM), Reg(YMM)];
pub(super) const EXTRACT_HALF: &[Slot] = &[Imm8, Reg(YMM), Rm(XMM)];
pub(super) const BLEND_BY_MASK: &[Slot] = &[InImmediate(Vector), Rm(Vector), Vvvv(Vector), Reg(Vector)];

/// The mask, the memory and the result, by whether the indices are as wide as the elements, narrower or wider.
pub(super) const GATHER: &[Slot] = &[Vvvv(Vector), Gathered(Vector), Reg(Vector)];
pub(super) const GATHER_WIDER: &[Slot] = &[Vvvv(Vector), Gathered(XMM), Reg(Vector)];
pub(super) const GATHER_NARROWER: &[Slot] = &[Vvvv(XMM), Gathered(Vector), Reg(XMM)];

pub(super) const fn whole_move(load: u32, store: u32) -> [Form; 2] {
    [sse(load, UNARY).mirrored(), sse(store, &[Reg(Vector), Rm(Vector)])]
}

pub(super) const fn masked_move(load: u32, has_w: bool) -> [Form; 2] {
    [
        Form { has_w, ..vex(load, &[Mem, Vvvv(Vector), Reg(Vector)]) },
        Form { has_w, ..vex(load + 2, &[Reg(Vector), Vvvv(Vector), Mem]) },
    ]
}

/// The mask is in `%xmm0`, which may be left unsaid.
pub(super) const fn blend_by_xmm0(code: u32) -> [Form; 2] {
    [legacy(code, 0, &[Implied(XMM, 0), Rm(XMM), Reg(XMM)]), legacy(code, 0, XMM_UNARY)]
}
