//! Cutting SIMD values up and joining them. Here a scalar counts as a chunk of one element.

use crate::llvm::lower::emit::{Emitter, Parts};
use crate::llvm::vector::SIMD_BYTES;
use crate::rtl::{ExprId, Flags, Mode, Op};

/// `count` elements of a mode. Callers ask only for what fits in a chunk that they have or want.
pub(super) fn times(mode: Mode, count: u32) -> Mode {
    mode.element().times(count).expect("a chunk has a mode")
}

/// The integers of this width that fill the bytes of a mode.
pub(super) fn viewed(mode: Mode, bits: u32) -> Option<Mode> {
    Mode::int_with_bits(bits)?.times(mode.bits() / bits)
}

impl Emitter<'_> {
    /// The bits of each element, if all are constants.
    pub(super) fn constant_elements(&self, parts: &[ExprId]) -> Option<Vec<u64>> {
        let mut bits = Vec::new();
        for &part in parts {
            match self.func[part].op {
                Op::Int(value) => bits.push(self.mode(part).unsigned(value)),
                Op::Float(value) => bits.push(value),
                _ => bits.extend(self.func.as_elements(part)?),
            }
        }
        Some(bits)
    }

    pub(super) fn constant_chunks(&mut self, mode: Mode, bits: &[u64]) -> Parts {
        bits.chunks(mode.count() as usize).map(|bits| self.func.elements(mode, bits)).collect()
    }

    /// A SIMD operation without flags.
    pub(super) fn simd(&mut self, op: Op, mode: Mode, operands: &[ExprId]) -> ExprId {
        self.apply(op, Flags::NONE, mode, operands)
    }

    pub(super) fn element(&mut self, chunk: ExprId, index: u32) -> ExprId {
        let element = self.mode(chunk).element();
        if let Some(bits) = self.func.as_elements(chunk) {
            return self.func.constant(element, bits[index as usize]);
        }
        let index = self.func.int(Mode::I32, index.into());
        self.simd(Op::Element, element, &[chunk, index])
    }

    pub(super) fn insert(&mut self, chunk: ExprId, element: ExprId, index: u32) -> ExprId {
        let index = self.func.int(Mode::I32, index.into());
        self.simd(Op::Insert, self.mode(chunk), &[chunk, element, index])
    }

    /// The first or the second half of a chunk of at least four elements.
    pub(super) fn half(&mut self, chunk: ExprId, is_high: bool) -> ExprId {
        let mode = times(self.mode(chunk), self.mode(chunk).count() / 2);
        match self.func.as_elements(chunk) {
            Some(bits) => self.constant_chunks(mode, &bits)[usize::from(is_high)],
            None => self.simd(if is_high { Op::High } else { Op::Low }, mode, &[chunk]),
        }
    }

    /// The same elements in chunks of `count`, which must divide their number.
    pub(super) fn regroup(&mut self, parts: &[ExprId], count: u32) -> Parts {
        let held = self.mode(parts[0]).count();
        if held == count {
            parts.into()
        } else if held < count {
            parts.chunks((count / held) as usize).map(|parts| self.join(parts)).collect()
        } else if count == 1 {
            let places = parts.iter().flat_map(|&part| (0..held).map(move |index| (part, index)));
            places.map(|(part, index)| self.element(part, index)).collect()
        } else {
            let halves: Parts =
                parts.iter().flat_map(|&part| [false, true].map(|high| self.half(part, high))).collect();
            self.regroup(&halves, count)
        }
    }

    /// One chunk from a power of two of smaller ones.
    pub(super) fn join(&mut self, parts: &[ExprId]) -> ExprId {
        if let &[only] = parts {
            return only;
        }
        let each = self.mode(parts[0]);
        let mode = times(each, each.count() * parts.len() as u32);
        if let Some(bits) = self.constant_elements(parts) {
            return self.func.elements(mode, &bits);
        }
        if !each.is_simd() && parts.iter().all(|&part| part == parts[0]) {
            return self.simd(Op::Splat, mode, &parts[..1]);
        }
        // Halves are built side by side, and SSE2 can insert a wide element only into a pair.
        if each.is_simd() || parts.len() > 2 && (each.bytes() >= 4 || mode.bytes() > SIMD_BYTES) {
            let (low, high) = parts.split_at(parts.len() / 2);
            let halves = [self.join(low), self.join(high)];
            return self.simd(Op::Concat, mode, &halves);
        }
        let known: Vec<Option<u64>> = parts.iter().map(|&part| Some(self.constant_elements(&[part])?[0])).collect();
        let bits: Vec<u64> = known.iter().map(|bits| bits.unwrap_or(0)).collect();
        let mut chunk = self.func.elements(mode, &bits);
        for (index, &part) in (0..).zip(parts).filter(|&(index, _)| known[index as usize].is_none()) {
            chunk = self.insert(chunk, part, index);
        }
        chunk
    }

    /// Converts each element to another mode. The chunks that it gives have at most `count` elements, unless they
    /// are truncated integers.
    pub(super) fn convert_chunks(&mut self, op: Op, parts: &[ExprId], element: Mode, count: u32) -> Parts {
        if op == Op::Trunc {
            return self.truncate_chunks(parts, element, false);
        }
        let count = count.min(self.mode(parts[0]).count());
        let parts = self.regroup(parts, count);
        parts.into_iter().map(|part| self.simd(op, times(element, count), &[part])).collect()
    }

    /// Halves the width of integers step by step, and packs two full chunks into one where it can.
    pub(super) fn truncate_chunks(&mut self, parts: &[ExprId], element: Mode, is_mask: bool) -> Parts {
        let from = self.mode(parts[0]);
        if from.element() == element {
            return parts.into();
        }
        let packed = viewed(from, from.element().bits() / 2).expect("the elements are wider than a byte");
        if parts.len() % 2 == 1 || from.bytes() < SIMD_BYTES {
            return parts.iter().map(|&part| self.simd(Op::Trunc, times(element, from.count()), &[part])).collect();
        }
        let pack = |pair: &[ExprId]| {
            // Clamping changes no element of a mask.
            if is_mask && from.element() < Mode::I64 {
                return self.simd(Op::SPack, packed, pair);
            }
            let halves = [self.reinterpret(pair[0], packed), self.reinterpret(pair[1], packed)];
            self.simd(Op::Even, packed, &halves)
        };
        let narrower: Parts = parts.chunks(2).map(pack).collect();
        self.truncate_chunks(&narrower, element, is_mask)
    }
}
