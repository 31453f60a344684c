//! Vector types, and the registers that hold them.
//!
//! A vector is kept as *chunks*, which are SIMD values of one mode, where its elements and its length allow:
//!
//! ```text
//! <16 x i32>  =>  two i32x8 with AVX2, and four i32x4 with SSE2 or NEON
//! <12 x i32>  =>  three i32x4
//! <8 x i1>    =>  one mask, whose elements are -1 or 0
//! ```
//!
//! Any other vector, such as `<3 x float>` or `<4 x i24>`, is kept as its *lanes*, each of which is an ordinary
//! scalar. So is every vector on a machine without SIMD.

mod intrinsic;
mod machine;

pub(super) use intrinsic::{Addressing, VectorIntrinsic};
pub(super) use machine::{FIXED, Fixed, MachineIntrinsic, NeonForm, X86Form};

use super::types::{Scalar, Scalars, Ty, Type, Types};
use super::{Fault, MAX_VECTOR_ELEMENTS, Result};
use crate::rtl::{FunctionAttributes, HashMap, Mode};
use crate::target::Target;

/// The bytes of an SSE or NEON register.
pub(super) const SIMD_BYTES: u32 = 16;

/// What the processor of one function has for vectors.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct VectorUnit {
    /// The most bytes in a chunk; 0 if vectors are kept as lanes.
    pub chunk_bytes: u32,
    /// The most bytes of a vector that the calling convention puts in one register.
    pub argument_bytes: u32,
    /// One instruction puts bytes in any order.
    pub permutes_bytes: bool,
}

/// Knows the processors that the functions of a module have named so far.
#[derive(Default)]
pub(super) struct Processors {
    simd_bytes: HashMap<String, u32>,
}

impl Processors {
    /// Chunks are made only if our own backend follows, as another may have no SIMD.
    pub fn vector_unit(&mut self, machine: Option<&str>, code: &FunctionAttributes, has_backend: bool) -> VectorUnit {
        let has = |feature: &str| code.features.get(feature) == Some(true);
        let mut unit = match machine {
            Some("aarch64") => VectorUnit { chunk_bytes: SIMD_BYTES, argument_bytes: SIMD_BYTES, permutes_bytes: true },
            Some("x86_64") | None => {
                let has_avx2 = code.features.get("avx2").unwrap_or_else(|| self.implies_avx2(code.cpu.as_deref()));
                let has_avx = has_avx2 || has("avx");
                VectorUnit {
                    chunk_bytes: SIMD_BYTES << u32::from(has_avx2),
                    argument_bytes: SIMD_BYTES << (u32::from(has_avx) + u32::from(has("avx512f"))),
                    permutes_bytes: has_avx || has("sse4.2"),
                }
            }
            _ => VectorUnit::default(),
        };
        if !has_backend || code.no_implicit_float || code.strict_align {
            unit.chunk_bytes = 0;
        }
        unit
    }

    /// rustc names a processor without listing its features. Reading the target file takes time, so it is asked once.
    fn implies_avx2(&mut self, cpu: Option<&str>) -> bool {
        let Some(cpu) = cpu.filter(|&cpu| cpu != "x86-64") else { return false };
        let bytes = self.simd_bytes.entry(cpu.to_owned()).or_insert_with(|| {
            let attributes = FunctionAttributes { cpu: Some(cpu.into()), ..FunctionAttributes::default() };
            let target = Target::builtin("x86_64").ok();
            target.and_then(|target| Some(target.for_attributes(&attributes, true).ok()?.simd_bytes())).unwrap_or(0)
        });
        *bytes > SIMD_BYTES
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Vector {
    pub count: u32,
    pub element: Ty,
    /// The mode of its chunks, unless it is kept as lanes.
    pub chunk: Option<Mode>,
}

impl Vector {
    pub fn is_mask(self) -> bool {
        self.element == Ty::I1
    }
}

impl Types<'_> {
    /// The definition of a vector type that the input spells.
    pub fn checked_vector(&self, count: u64, element: Ty) -> Result<Type> {
        if count == 0 || self.element_bits(element).is_none() {
            return Err(Fault::new("a vector needs at least one element, which is an integer, a float or a pointer"));
        }
        if count > MAX_VECTOR_ELEMENTS.into() {
            let construct = format!("a vector of more than {MAX_VECTOR_ELEMENTS} elements");
            return Err(Fault::unsupported(construct, "use an array of shorter vectors"));
        }
        Ok(Type::Vector(count, element))
    }

    pub fn vector_of(&mut self, count: u32, element: Ty) -> Ty {
        self.intern(Type::Vector(count.into(), element))
    }

    /// `element`, or a vector of it if `model` is a vector, with as many lanes.
    pub fn shaped_like(&mut self, model: Ty, element: Ty) -> Ty {
        self.vector(model).map_or(element, |vector| self.vector_of(vector.count, element))
    }

    #[inline]
    pub fn vector(&self, ty: Ty) -> Option<Vector> {
        let Type::Vector(count, element) = self[ty] else { return None };
        Some(Vector { count: count as u32, element, chunk: self.chunk(count as u32, element) })
    }

    /// The type of a vector's lanes; any other type itself.
    pub fn element(&self, ty: Ty) -> Ty {
        if let Type::Vector(_, element) = self[ty] { element } else { ty }
    }

    /// The width of a type that a vector can hold.
    pub fn element_bits(&self, ty: Ty) -> Option<u32> {
        match self[ty] {
            Type::Int(bits) | Type::Float { bits, .. } => Some(bits),
            Type::Pointer => Some(self.machine.pointer.bits()),
            _ => None,
        }
    }

    /// The mode of a type that SIMD values can have as their element.
    pub fn element_mode(&self, ty: Ty) -> Option<Mode> {
        match ty {
            Ty::FLOAT => Some(Mode::F32),
            Ty::DOUBLE => Some(Mode::F64),
            Ty::POINTER => Some(self.machine.pointer),
            Ty::I8 | Ty::I16 | Ty::I32 | Ty::I64 => Mode::int_with_bits(self.element_bits(ty)?),
            _ => None,
        }
    }

    /// The widest chunk into which `count` elements of a mode divide. Two narrow elements, such as the floats of a
    /// struct that x86-64 passes together, do better as scalars.
    pub fn chunk_of(&self, count: u32, element: Mode) -> Option<Mode> {
        let lanes = (1 << count.trailing_zeros()).min(self.vector_unit.chunk_bytes / element.bytes());
        element.times(lanes).filter(|chunk| lanes > 2 || chunk.bytes() == SIMD_BYTES)
    }

    fn chunk(&self, count: u32, element: Ty) -> Option<Mode> {
        if element != Ty::I1 {
            return self.chunk_of(count, self.element_mode(element)?);
        }
        // Most masks come from comparing vectors that fill a register.
        let bytes = (self.vector_unit.chunk_bytes >> count.trailing_zeros()).clamp(1, 4);
        self.chunk_of(count, Mode::int_with_bits(8 * bytes)?)
    }

    /// Whether it is or holds a vector that passes the test. Its depth must have been checked.
    pub fn holds_vector(&self, ty: Ty, test: &impl Fn(Ty) -> bool) -> bool {
        match &self[ty] {
            Type::Vector(..) => test(ty),
            &Type::Array(count, element) => count > 0 && self.holds_vector(element, test),
            Type::Struct { fields, .. } => fields.iter().any(|&field| self.holds_vector(field, test)),
            _ => false,
        }
    }

    /// In memory, elements follow each other with no bit between them. So those of `<8 x i1>` or `<4 x i24>` are
    /// not where an array would have them.
    pub fn is_bit_packed(&self, ty: Ty) -> bool {
        let Type::Vector(_, element) = self[ty] else { return false };
        self.element_bits(element).is_some_and(|bits| bits < 8 || !bits.is_power_of_two())
    }

    /// The width of a vector or of a scalar.
    pub fn total_bits(&self, ty: Ty) -> Result<u32> {
        let count = self.vector(ty).map_or(1, |vector| vector.count);
        let bits = self.element_bits(self.element(ty)).and_then(|bits| bits.checked_mul(count));
        bits.ok_or_else(|| self.refusal(self.element(ty)))
    }

    /// The chunks or the lanes. Where the vector is bit-packed, their offsets are only upper bounds.
    pub(super) fn collect_vector(&self, vector: Vector, offset: u64, scalars: &mut Scalars) -> Result<()> {
        let (scalar, count) = match vector.chunk {
            Some(chunk) => (Scalar::Simd(chunk), vector.count / chunk.count()),
            None => (self.scalar(vector.element)?, vector.count),
        };
        scalars.extend((0..u64::from(count)).map(|index| (offset + index * scalar.bytes(), scalar)));
        Ok(())
    }
}
