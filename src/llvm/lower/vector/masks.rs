//! Vectors of `i1`. In chunks their elements are -1 or 0, of any width; as lanes they are `i32`s that are 1 or 0.
//!
//! A comparison gives a mask as wide as its operands, but a phi or an aggregate needs the one *usual* form of its
//! type. So each mask is converted to that form at once, and the original is remembered. Most users take the original,
//! and the conversion is then swept away.

use super::chunks::times;
use crate::llvm::Result;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::{Emitter, Parts};
use crate::llvm::syntax::Operand;
use crate::llvm::types::Ty;
use crate::rtl::{Cond, ExprId, Mode, Op};

impl Emitter<'_> {
    pub(super) fn usual_mask(&mut self, original: &[ExprId], mode: Mode) -> Parts {
        let usual = self.mask_in(original, mode);
        if usual[..] != *original {
            self.original_masks.insert(usual.clone(), original.into());
        }
        usual
    }

    pub(super) fn original_mask(&self, usual: Parts) -> Parts {
        self.original_masks.get(&usual).cloned().unwrap_or(usual)
    }

    /// The same mask in chunks of this mode, or as lanes if that is `i32`.
    pub(super) fn mask_in(&mut self, parts: &[ExprId], mode: Mode) -> Parts {
        let from = self.mode(parts[0]);
        if from == mode {
            return parts.into();
        }
        if let Some(bits) = self.constant_elements(parts) {
            let set = if mode.is_simd() { u64::MAX } else { 1 };
            let bits: Vec<u64> = bits.into_iter().map(|bits| if bits == 0 { 0 } else { set }).collect();
            return self.constant_chunks(mode, &bits);
        }
        if !from.is_simd() && parts.iter().all(|&part| part == parts[0]) {
            let element = self.spread_truth(parts[0], mode.element());
            let chunk = self.simd(Op::Splat, mode, &[element]);
            return Parts::from_elem(chunk, parts.len() / mode.count() as usize);
        }
        let converted: Parts = if !mode.is_simd() {
            let elements = self.regroup(parts, 1);
            elements.into_iter().map(|element| self.truth_of(element)).collect()
        } else if !from.is_simd() {
            parts.iter().map(|&truth| self.spread_truth(truth, mode.element())).collect()
        } else if from.element() < mode.element() {
            self.convert_chunks(Op::SExt, parts, mode.element(), mode.count())
        } else {
            self.truncate_chunks(parts, mode.element(), true)
        };
        self.regroup(&converted, mode.count())
    }

    fn truth_of(&mut self, element: ExprId) -> ExprId {
        let word = self.fit(element, Mode::I32);
        self.with_int(Op::And, word, 1)
    }

    /// -1 for 1, and 0 for 0.
    fn spread_truth(&mut self, truth: ExprId, element: Mode) -> ExprId {
        let truth = self.fit(truth, element);
        match self.func.as_int(truth) {
            Some(constant) => self.func.int(element, -constant),
            None => self.unary(Op::Neg, truth),
        }
    }
}

impl Lowering<'_, '_> {
    /// A mask for chunks of this mode.
    pub(super) fn mask_for(&mut self, mask: Operand, chunk: Mode) -> Result<Parts> {
        let parts = self.stored_parts(mask)?;
        Ok(self.out.mask_in(&parts, chunk.as_integers()))
    }

    /// The mode of the first of these masks that was computed in chunks.
    pub(super) fn mask_mode(&mut self, masks: &[Operand]) -> Result<Option<Mode>> {
        for &mask in masks {
            let first = self.stored_parts(mask)?[0];
            if self.out.mode(first).is_simd() && self.out.func.has_register(first) {
                return Ok(Some(self.out.mode(first)));
            }
        }
        Ok(None)
    }

    /// A frozen element may hold anything, and must be made a mask again.
    pub(super) fn freeze_mask(&mut self, mask: Operand) -> Result<Operand> {
        let mut parts = self.stored_parts(mask)?;
        for part in &mut parts {
            let frozen = self.out.freeze(*part);
            *part = if self.out.mode(frozen).is_simd() {
                let zero = self.out.func.int(self.out.mode(frozen), 0);
                self.out.truth(Cond::Lt, frozen, zero)
            } else {
                self.out.with_int(Op::And, frozen, 1)
            };
        }
        self.vector_in(mask.ty, &parts)
    }

    /// Whether any lane is set.
    pub(super) fn any_set(&mut self, mask: Operand) -> Result<Operand> {
        let parts = self.stored_parts(mask)?;
        let mut any = parts[1..].iter().fold(parts[0], |any, &part| self.out.binary(Op::Or, any, part));
        if self.out.mode(any).is_simd() {
            any = self.out.simd(Op::Any, Mode::I32, &[any]);
        }
        self.operand(Ty::I1, &[any])
    }

    /// The chunks of the mask that has a lane set for each set bit of an integer, if its type has chunks.
    pub(super) fn mask_from_bits(&mut self, limbs: &[ExprId], count: u32, chunk: Mode) -> Parts {
        // An element must have a bit for each lane of its chunk.
        let lanes = chunk.count().min(chunk.element().bits());
        let (mode, weights): (Mode, Vec<u64>) = (times(chunk, lanes), (0..lanes).map(|lane| 1 << lane).collect());
        let weights = self.out.func.elements(mode, &weights);
        let chunk_at = |first: u32| {
            let bits = self.out.with_int(Op::LShr, limbs[first as usize / 64], first % 64);
            let bits = self.out.fit(bits, mode.element());
            let repeated = self.out.simd(Op::Splat, mode, &[bits]);
            let own = self.out.binary(Op::And, repeated, weights);
            self.out.truth(Cond::Eq, own, weights)
        };
        (0..count).step_by(lanes as usize).map(chunk_at).collect()
    }
}
