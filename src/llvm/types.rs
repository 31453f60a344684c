//! LLVM's types: interned, laid out in memory, and broken into the scalars that RTL has modes for.

use smallvec::SmallVec;

use super::fault::BUILD_ELSEWHERE;
use super::machine::Machine;
use super::vector::VectorUnit;
use super::{Fault, MAX_INTEGER_BITS, MAX_NESTING, MAX_VALUE_MEMBERS, Result};
use crate::rtl::{FloatFormat, HashMap, Id, Mode, dense_id};

dense_id! {
    /// An interned type. All pointer types are one.
    pub(super) Ty;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Int(u32),
    Float {
        name: &'static str,
        bits: u32,
    },
    Pointer,
    Array(u64, Ty),
    Vector(u64, Ty),
    Struct {
        fields: Box<[Ty]>,
        packed: bool,
    },
    Function {
        result: Ty,
        params: u32,
        variadic: bool,
    },
    /// A type without a size, by its keyword. A named struct is `opaque` until it is defined.
    Unsized(&'static str),
}

impl Ty {
    pub const VOID: Ty = Ty(0);
    pub const LABEL: Ty = Ty(1);
    pub const METADATA: Ty = Ty(2);
    pub const POINTER: Ty = Ty(3);
    pub const FLOAT: Ty = Ty(4);
    pub const DOUBLE: Ty = Ty(5);
    pub const I1: Ty = Ty(6);
    pub const I8: Ty = Ty(7);
    pub const I16: Ty = Ty(8);
    pub const I32: Ty = Ty(9);
    pub const I64: Ty = Ty(10);
}

/// The types that the constants of [`Ty`] stand for, in their order.
const COMMON: [Type; 11] = [
    Type::Unsized("void"),
    Type::Unsized("label"),
    Type::Unsized("metadata"),
    Type::Pointer,
    Type::Float { name: "float", bits: 32 },
    Type::Float { name: "double", bits: 64 },
    Type::Int(1),
    Type::Int(8),
    Type::Int(16),
    Type::Int(32),
    Type::Int(64),
];

#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// The distance between array elements.
    pub size: u64,
    pub align: u32,
    /// It is an array, or there is one somewhere inside it.
    pub has_array: bool,
    depth: u32,
    field_offsets: Box<[u64]>,
}

/// A type that is not an aggregate. A pointer is an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scalar {
    Int(u32),
    Float(Mode),
    /// A [chunk](super::vector) of a vector.
    Simd(Mode),
}

impl Scalar {
    /// The mode of the registers that hold it. An integer of an odd width is kept zero-extended.
    #[inline]
    pub fn mode(self) -> Mode {
        match self {
            Scalar::Int(8) => Mode::I8,
            Scalar::Int(16) => Mode::I16,
            Scalar::Int(..=32) => Mode::I32,
            Scalar::Int(_) => Mode::I64,
            Scalar::Float(mode) | Scalar::Simd(mode) => mode,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Scalar::Int(bits) => bits,
            Scalar::Float(mode) | Scalar::Simd(mode) => mode.bits(),
        }
    }

    /// How many registers hold it, the least significant first.
    #[inline]
    pub fn parts(self) -> usize {
        if let Scalar::Simd(_) = self { 1 } else { self.bits().div_ceil(64) as usize }
    }

    /// How many bytes a store writes.
    pub fn bytes(self) -> u64 {
        self.bits().div_ceil(8).into()
    }
}

/// The scalars of a value, each with its offset in memory.
pub(super) type Scalars = SmallVec<[(u64, Scalar); 2]>;

pub(super) struct Types<'a> {
    pub machine: Machine,
    /// That of the function at hand, which decides the registers of a vector.
    pub vector_unit: VectorUnit,
    /// Whether any vector type has been seen.
    pub has_vectors: bool,
    types: Vec<Type>,
    layouts: Vec<Option<Layout>>,
    interned: HashMap<Type, Ty>,
    named: HashMap<&'a str, Ty>,
}

impl<'a> Types<'a> {
    pub fn new() -> Types<'a> {
        let (machine, vector_unit, has_vectors, types, layouts, interned, named) = Default::default();
        let mut types = Types { machine, vector_unit, has_vectors, types, layouts, interned, named };
        for common in COMMON {
            types.intern(common);
        }
        types
    }

    fn push(&mut self, definition: Type) -> Ty {
        self.has_vectors |= matches!(definition, Type::Vector(..));
        self.types.push(definition);
        self.layouts.push(None);
        Ty::new(self.types.len() - 1)
    }

    pub fn intern(&mut self, definition: Type) -> Ty {
        self.interned.get(&definition).copied().unwrap_or_else(|| {
            let ty = self.push(definition.clone());
            self.interned.insert(definition, ty);
            ty
        })
    }

    pub fn named(&mut self, name: &'a str) -> Ty {
        self.named.get(name).copied().unwrap_or_else(|| {
            let ty = self.push(Type::Unsized("opaque"));
            self.named.insert(name, ty);
            ty
        })
    }

    pub fn define(&mut self, named: Ty, definition: Ty) -> Result<()> {
        if !matches!(self[named], Type::Unsized(_)) {
            return Err(Fault::new("this type is defined twice"));
        }
        self.types[named.index()] = self[definition].clone();
        Ok(())
    }

    #[inline]
    pub fn layout(&mut self, ty: Ty) -> Result<&Layout> {
        self.layout_within(ty, MAX_NESTING)
    }

    fn layout_within(&mut self, ty: Ty, depth_left: u32) -> Result<&Layout> {
        if self.layouts[ty.index()].is_none() && depth_left > 0 {
            self.layouts[ty.index()] = Some(self.lay_out(ty, depth_left - 1)?);
        }
        let layout = self.layouts[ty.index()].as_ref().filter(|layout| layout.depth <= depth_left);
        layout.ok_or_else(|| Fault::new(format!("a type contains itself, or nests more than {MAX_NESTING} deep")))
    }

    fn lay_out(&mut self, ty: Ty, depth_left: u32) -> Result<Layout> {
        // Half of the address space is far above every limit on objects, and leaves room to round up.
        let checked =
            |size: Option<u64>| size.filter(|&size| size < 1 << 62).ok_or_else(|| Fault::new("a type is too large"));
        let (mut depth, mut field_offsets, mut has_array) = (0, Vec::new(), matches!(self[ty], Type::Array(..)));
        let (size, align) = match self[ty].clone() {
            Type::Int(bits) => (bits.div_ceil(8).into(), self.machine.int_align(bits)),
            Type::Float { bits, .. } => ((bits / 8).into(), self.machine.float_align(bits)),
            Type::Pointer => (self.machine.pointer.bytes().into(), self.machine.pointer.bytes()),
            Type::Array(count, element) => {
                let element = self.layout_within(element, depth_left)?;
                depth = element.depth;
                (checked(count.checked_mul(element.size))?, element.align)
            }
            Type::Vector(..) => {
                let bytes = self.total_bits(ty)?.div_ceil(8);
                (bytes.into(), bytes.checked_next_power_of_two().unwrap_or(1))
            }
            Type::Struct { fields, packed } => {
                let (mut size, mut align) = (0u64, 1);
                for field in fields {
                    let field = self.layout_within(field, depth_left)?;
                    let field_align = if packed { 1 } else { field.align };
                    let offset = size.next_multiple_of(field_align.into());
                    field_offsets.push(offset);
                    (size, align) = (checked(offset.checked_add(field.size))?, align.max(field_align));
                    depth = depth.max(field.depth);
                    has_array |= field.has_array;
                }
                (size, align)
            }
            Type::Function { .. } => return Err(Fault::new("a function type has no size")),
            Type::Unsized("opaque") => return Err(Fault::new("a type that is opaque or not defined has no size")),
            Type::Unsized(name) => return Err(Fault::new(format!("the type `{name}` has no size"))),
        };
        let size = size.next_multiple_of(align.into());
        Ok(Layout { size, align, has_array, depth: depth + 1, field_offsets: field_offsets.into() })
    }

    /// How many members an aggregate has.
    pub fn member_count(&self, ty: Ty) -> Option<u64> {
        match &self[ty] {
            Type::Array(count, _) | Type::Vector(count, _) => Some(*count),
            Type::Struct { fields, .. } => Some(fields.len() as u64),
            _ => None,
        }
    }

    /// The offset and type of a member of an aggregate.
    pub fn member(&mut self, ty: Ty, index: u64) -> Result<(u64, Ty)> {
        match self[ty] {
            Type::Array(count, element) | Type::Vector(count, element) if index < count => {
                Ok((index.wrapping_mul(self.layout(element)?.size), element))
            }
            Type::Struct { ref fields, .. } if index < fields.len() as u64 => {
                let field = fields[index as usize];
                Ok((self.layout(ty)?.field_offsets[index as usize], field))
            }
            _ => Err(Fault::new(format!("this type has no member {index}"))),
        }
    }

    #[inline]
    pub fn scalar(&self, ty: Ty) -> Result<Scalar> {
        match self[ty] {
            Type::Int(bits @ ..=MAX_INTEGER_BITS) => Ok(Scalar::Int(bits)),
            Type::Pointer => Ok(Scalar::Int(self.machine.pointer.bits())),
            Type::Float { bits: 32, .. } => Ok(Scalar::Float(Mode::F32)),
            Type::Float { bits: 64, .. } => Ok(Scalar::Float(Mode::F64)),
            Type::Float { bits, .. } if self.float_format(ty).is_some() => Ok(Scalar::Int(bits)),
            _ => Err(self.refusal(ty)),
        }
    }

    /// The format, if it is a float that has no mode. Its scalar is the integer of its bits.
    #[inline]
    pub fn float_format(&self, ty: Ty) -> Option<FloatFormat> {
        match self[ty] {
            Type::Float { name: "half", .. } => Some(FloatFormat::Half),
            Type::Float { name: "bfloat", .. } => Some(FloatFormat::BFloat),
            Type::Float { name: "x86_fp80", .. } if self.machine.has_x87() => Some(FloatFormat::X87),
            Type::Float { name: "fp128", .. } => Some(FloatFormat::Quad),
            _ => None,
        }
    }

    /// Why a type cannot be a scalar.
    #[cold]
    pub fn refusal(&self, ty: Ty) -> Fault {
        match self[ty] {
            Type::Int(bits) if bits > MAX_INTEGER_BITS => Fault::unsupported(
                format_args!("`i{bits}`, over the limit of {MAX_INTEGER_BITS} bits,"),
                BUILD_ELSEWHERE,
            ),
            Type::Float { name, .. } if ty != Ty::FLOAT && ty != Ty::DOUBLE && self.float_format(ty).is_none() => {
                Fault::unsupported(format_args!("the type `{name}`, which this machine lacks,"), "use `fp128`")
            }
            _ => Fault::new("a value of this type cannot be used here"),
        }
    }

    /// The scalars of a value of this type; `void` has none.
    #[inline]
    pub fn scalars(&mut self, ty: Ty) -> Result<Scalars> {
        let mut scalars = Scalars::new();
        if self.member_count(ty).is_some() {
            self.layout(ty)?;
            self.collect_scalars(ty, 0, &mut scalars, &mut 0)?;
        } else if ty != Ty::VOID {
            scalars.push((0, self.scalar(ty)?));
        }
        Ok(scalars)
    }

    fn collect_scalars(&mut self, ty: Ty, offset: u64, scalars: &mut Scalars, members: &mut usize) -> Result<()> {
        if let Some(vector) = self.vector(ty) {
            let earlier = scalars.len();
            self.collect_vector(vector, offset, scalars)?;
            *members += scalars.len() - earlier - 1;
            return Ok(());
        }
        let Some(count) = self.member_count(ty) else {
            scalars.push((offset, self.scalar(ty)?));
            return Ok(());
        };
        for index in 0..count {
            *members += 1;
            if *members > MAX_VALUE_MEMBERS {
                let construct = format!("an aggregate value of more than {MAX_VALUE_MEMBERS} members");
                return Err(Fault::unsupported(construct, "keep it in memory and copy it with `llvm.memcpy`"));
            }
            let (start, member) = self.member(ty, index)?;
            self.collect_scalars(member, offset + start, scalars, members)?;
        }
        Ok(())
    }

    /// The mode of each register that holds a value of this type.
    pub fn modes(&mut self, ty: Ty) -> Result<SmallVec<[Mode; 8]>> {
        let scalars = self.scalars(ty)?;
        Ok(scalars.iter().flat_map(|&(_, scalar)| std::iter::repeat_n(scalar.mode(), scalar.parts())).collect())
    }

    /// How many bytes from its address a load or store of this type reaches.
    pub fn extent(&mut self, ty: Ty) -> Result<u64> {
        Ok(self.scalars(ty)?.last().map_or(0, |&(offset, scalar)| offset + scalar.bytes()))
    }
}

impl std::ops::Index<Ty> for Types<'_> {
    type Output = Type;

    #[inline]
    fn index(&self, ty: Ty) -> &Type {
        &self.types[ty.index()]
    }
}
