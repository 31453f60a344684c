//! `bitcast` from or to a vector, whose first lane is in the lowest bits.
//!
//! Between chunks it is RTL's own `bitcast`. Otherwise the source is cut into integer *fields*, and each register of the
//! result is put together from those that it overlaps, so that poison reaches no further than it must.

use super::chunks::{times, viewed};
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::{Emitter, Parts};
use crate::llvm::syntax::Operand;
use crate::llvm::types::{Scalar, Ty, Type};
use crate::llvm::{Fault, Result};
use crate::rtl::{ExprId, Flags, Mode, Op};

/// Some bits, zero-extended in a register.
#[derive(Clone, Copy)]
struct Field {
    value: ExprId,
    bits: u32,
}

/// Hands out the bits of some fields in order.
struct BitReader {
    fields: Vec<Field>,
    next: usize,
    /// How many bits of the next field have been read.
    used: u32,
}

impl BitReader {
    fn read(&mut self, out: &mut Emitter, bits: u32, mode: Mode) -> ExprId {
        let (mut whole, mut filled) = (out.func.int(mode, 0), 0);
        while filled < bits {
            let field = self.fields[self.next];
            let taken = (field.bits - self.used).min(bits - filled);
            let lowered = out.with_int(Op::LShr, field.value, self.used);
            let resized = out.fit(lowered, mode);
            let mut placed = out.with_int(Op::Shl, resized, filled);
            (self.used, filled) = (self.used + taken, filled + taken);
            if self.used == field.bits {
                (self.next, self.used) = (self.next + 1, 0);
            } else if bits < mode.bits() {
                placed = out.with_int(Op::And, placed, (mode.mask() >> (mode.bits() - bits)) as i64);
            }
            whole = out.flagged(Op::Or, Flags::DISJOINT, whole, placed);
        }
        whole
    }
}

/// How many bits each register of an integer holds.
fn limb_widths(bits: u32) -> impl Iterator<Item = u32> {
    (0..bits).step_by(64).map(move |start| (bits - start).min(64))
}

/// The integers in which a chunk is best moved to or from scalars of this width.
fn word_for(chunk: Mode, other_bits: u32) -> Mode {
    let bits = if other_bits >= 8 && other_bits.is_power_of_two() { other_bits } else { chunk.element().bits() };
    Mode::int_with_bits(bits.min(chunk.bits()).min(64)).expect("it is a power of two from 8 to 64")
}

impl Emitter<'_> {
    /// The bytes of a chunk as integers.
    fn chunk_to_words(&mut self, chunk: ExprId, word: Mode) -> Parts {
        let count = self.mode(chunk).bits() / word.bits();
        // No SIMD mode has a single element.
        let whole = if count == 1 { self.join(&[chunk, chunk]) } else { chunk };
        let words = self.reinterpret(whole, times(word, count.max(2)));
        (0..count).map(|index| self.element(words, index)).collect()
    }

    fn chunk_from_words(&mut self, words: &[ExprId], mode: Mode) -> ExprId {
        if let &[only] = words {
            let zero = self.func.int(self.mode(only), 0);
            let twice = self.chunk_from_words(&[only, zero], times(mode, 2 * mode.count()));
            return self.half(twice, false);
        }
        let joined = self.join(words);
        self.reinterpret(joined, mode)
    }
}

impl Lowering<'_, '_> {
    pub(super) fn bitcast_vector(&mut self, source: Operand, ty: Ty) -> Result<Operand> {
        let types = &self.unit.types;
        if types.total_bits(source.ty)? != types.total_bits(ty)? {
            return Err(Fault::new("a `bitcast` needs two types of one size"));
        }
        let (from, to) = (types.vector(source.ty), types.vector(ty));
        let [from_bits, to_bits] = [source.ty, ty].map(|ty| types.element_bits(types.element(ty)).unwrap_or(0));
        let [from_chunk, to_chunk] = [from, to].map(|vector| vector.filter(|vector| !vector.is_mask())?.chunk);
        if let (Some(from_chunk), Some(to_chunk)) = (from_chunk, to_chunk)
            && from_chunk.bytes() == to_chunk.bytes()
        {
            let parts: Parts =
                self.value(source)?.into_iter().map(|part| self.out.reinterpret(part, to_chunk)).collect();
            return self.operand(ty, &parts);
        }
        let mut reader = BitReader { fields: self.fields(source, to_bits)?, next: 0, used: 0 };
        let Some(vector) = to else { return self.read_scalar(&mut reader, ty) };
        let parts = match vector.chunk {
            Some(chunk) if vector.is_mask() => {
                let mode = Scalar::Int(vector.count).mode();
                let limbs: Parts =
                    limb_widths(vector.count).map(|bits| reader.read(&mut self.out, bits, mode)).collect();
                self.mask_from_bits(&limbs, vector.count, chunk)
            }
            Some(chunk) => {
                let word = word_for(chunk, from_bits);
                let count = vector.count * to_bits / word.bits();
                let words: Parts = (0..count).map(|_| reader.read(&mut self.out, word.bits(), word)).collect();
                let per_chunk = viewed(chunk, word.bits()).map_or(1, Mode::count) as usize;
                words.chunks(per_chunk).map(|words| self.out.chunk_from_words(words, chunk)).collect()
            }
            None => {
                let lanes = (0..vector.count).map(|_| self.read_scalar(&mut reader, vector.element));
                let lanes = lanes.collect::<Result<Vec<_>>>()?;
                return self.vector_from(&lanes);
            }
        };
        self.vector_in(ty, &parts)
    }

    /// The bits of a scalar or a vector, which are wanted in scalars of `wanted_bits`.
    fn fields(&mut self, source: Operand, wanted_bits: u32) -> Result<Vec<Field>> {
        let Some(vector) = self.unit.types.vector(source.ty) else { return self.scalar_fields(source) };
        let (parts, mut fields) = (self.stored_parts(source)?, Vec::new());
        let chunk = self.out.mode(parts[0]);
        if !chunk.is_simd() {
            for lane in self.lanes(source)? {
                fields.extend(self.scalar_fields(lane)?);
            }
        } else if vector.is_mask() {
            let mut bits_of =
                |part| Field { value: self.out.simd(Op::MaskBits, Mode::I32, &[part]), bits: chunk.count() };
            fields.extend(parts.into_iter().map(&mut bits_of));
        } else {
            let word = word_for(chunk, wanted_bits);
            let words = parts.into_iter().flat_map(|part| self.out.chunk_to_words(part, word));
            fields.extend(words.map(|value| Field { value, bits: word.bits() }));
        }
        Ok(fields)
    }

    fn scalar_fields(&mut self, mut scalar: Operand) -> Result<Vec<Field>> {
        let bits = self.unit.types.total_bits(scalar.ty)?;
        if matches!(self.unit.types[scalar.ty], Type::Float { .. }) {
            let integer = self.integer(bits);
            scalar = self.reinterpret(scalar, integer)?;
        }
        let limbs = self.int(scalar)?.limbs;
        Ok(limbs.into_iter().zip(limb_widths(bits)).map(|(value, bits)| Field { value, bits }).collect())
    }

    fn read_scalar(&mut self, reader: &mut BitReader, ty: Ty) -> Result<Operand> {
        let bits = self.unit.types.total_bits(ty)?;
        let mode = Scalar::Int(bits).mode();
        let limbs: Parts = limb_widths(bits).map(|bits| reader.read(&mut self.out, bits, mode)).collect();
        let integer = self.integer(bits);
        let integer = self.operand(integer, &limbs)?;
        self.reinterpret(integer, ty)
    }
}
