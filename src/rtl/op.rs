//! Operations, comparisons and operation flags: one table serves text, verifier and passes.

use std::ops::{BitAnd, BitOr};

use super::{ElementsId, MemId, PoolId, Reg, SlotId, Swizzle, SymbolId, VectorId};

/// How the modes of an operation's operands and result relate. An operation on integers or floats also
/// works on SIMD values of them, element by element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// No operand.
    Leaf,
    /// An integer address; any result but flags.
    Load,
    /// One integer of the result's mode.
    IntUnary,
    /// Two integers of the result's mode; a shift count too.
    IntBinary,
    /// One float or four-lane value of the result's mode, lane by lane.
    FloatUnary,
    /// Two of them.
    FloatBinary,
    /// Three of them.
    FloatTernary,
    /// Two four-lane values, read across lanes.
    Dot,
    /// One operand, whose mode the operation constrains.
    Convert,
    /// Two scalars of one mode.
    Compare,
    /// An integer condition and two values of the result's mode.
    Select,
    /// One value of the result's mode.
    Freeze,
    /// One operand, of an operation that only SIMD values have.
    SimdUnary,
    /// Two operands of such an operation.
    SimdBinary,
    /// Three of them.
    SimdTernary,
}

macro_rules! operations {
    ($($(#[$doc:meta])* $op:ident $name:literal $shape:ident $commutes:literal;)*) => {
        /// The operation at one node of an expression tree.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            /// The value of a register.
            Reg(Reg),
            /// An integer, sign-extended from its mode.
            Int(i64),
            /// The bits of a float, zero-extended from its mode.
            Float(u64),
            /// A four-lane constant.
            Vector(VectorId),
            /// The address of a function, datum or label.
            Symbol(SymbolId),
            /// The address of a stack slot.
            Slot(SlotId),
            /// The memory at an address.
            Load(MemId),
            /// 1 if the condition holds between two scalars, else 0, in any integer mode. Between SIMD
            /// values, a *mask*: integers of their width, -1 where it holds and 0 elsewhere.
            Cmp(Cond),
            /// 1 if the condition held between the operands of an [`Op::Compare`], else 0.
            Test(Cond),
            /// A four-lane value with its lanes rearranged.
            Swizzle(Swizzle),
            /// One lane of a four-lane value, as an `f32`.
            Extract(u8),
            $($(#[$doc])* $op,)*
            /// A SIMD constant whose elements are all this: an integer sign-extended, or a float's bits.
            Uniform(i64),
            /// Any other SIMD constant.
            Elements(ElementsId),
            /// The address of a read-only array that belongs to the function.
            Pool(PoolId),
        }

        impl Op {
            /// The operations that carry nothing but their name.
            pub const PLAIN: &[Op] = &[$(Op::$op),*];

            /// The name in RTL text and target files. A comparison has its condition's name.
            pub fn name(self) -> &'static str {
                match self {
                    Op::Reg(_) => "reg",
                    Op::Int(_) => "int",
                    Op::Float(_) => "float",
                    Op::Vector(_) => "vector",
                    Op::Symbol(_) => "symbol",
                    Op::Slot(_) => "slot",
                    Op::Load(_) => "load",
                    Op::Cmp(cond) => cond.name(),
                    Op::Test(_) => "test",
                    Op::Swizzle(_) => "swizzle",
                    Op::Extract(_) => "extract",
                    Op::Uniform(_) => "uniform",
                    Op::Elements(_) => "elements",
                    Op::Pool(_) => "pool",
                    $(Op::$op => $name,)*
                }
            }

            /// The plain operation or comparison with this name.
            pub fn from_name(name: &str) -> Option<Op> {
                match name {
                    $($name => Some(Op::$op),)*
                    _ => Cond::from_name(name).map(Op::Cmp),
                }
            }

            /// How its operands and result relate.
            #[inline]
            pub fn shape(self) -> Shape {
                match self {
                    Op::Reg(_) | Op::Int(_) | Op::Float(_) | Op::Vector(_) | Op::Symbol(_) | Op::Slot(_) => {
                        Shape::Leaf
                    }
                    Op::Uniform(_) | Op::Elements(_) | Op::Pool(_) => Shape::Leaf,
                    Op::Load(_) => Shape::Load,
                    Op::Cmp(_) => Shape::Compare,
                    Op::Test(_) | Op::Swizzle(_) | Op::Extract(_) => Shape::Convert,
                    $(Op::$op => Shape::$shape,)*
                }
            }

            /// Whether its two operands may change places.
            #[inline]
            pub fn is_commutative(self) -> bool {
                match self {
                    Op::Cmp(cond) => cond.swapped() == cond,
                    $(Op::$op => $commutes,)*
                    _ => false,
                }
            }
        }
    };
}

operations! {
    /// Wrapping sum.
    Add "add" IntBinary true;
    /// Wrapping difference.
    Sub "sub" IntBinary false;
    /// Low half of the product.
    Mul "mul" IntBinary true;
    /// High half of the signed product.
    SMulHigh "smulh" IntBinary true;
    /// High half of the unsigned product.
    UMulHigh "umulh" IntBinary true;
    /// Signed quotient; an error for a zero divisor and `MIN / -1`.
    SDiv "sdiv" IntBinary false;
    /// Unsigned quotient; an error for a zero divisor.
    UDiv "udiv" IntBinary false;
    /// Signed remainder; fails where [`Op::SDiv`] does.
    SRem "srem" IntBinary false;
    /// Unsigned remainder; an error for a zero divisor.
    URem "urem" IntBinary false;
    /// Bitwise and.
    And "and" IntBinary true;
    /// Bitwise or.
    Or "or" IntBinary true;
    /// Bitwise exclusive or.
    Xor "xor" IntBinary true;
    /// Left shift; like all shifts, poison when the count is the width or more.
    Shl "shl" IntBinary false;
    /// Right shift that brings in zeros.
    LShr "lshr" IntBinary false;
    /// Right shift that copies the sign.
    AShr "ashr" IntBinary false;
    /// Left rotation, by the count modulo the width.
    RotL "rotl" IntBinary false;
    /// Right rotation, by the count modulo the width.
    RotR "rotr" IntBinary false;
    /// Signed minimum.
    SMin "smin" IntBinary true;
    /// Signed maximum.
    SMax "smax" IntBinary true;
    /// Unsigned minimum.
    UMin "umin" IntBinary true;
    /// Unsigned maximum.
    UMax "umax" IntBinary true;
    /// Wrapping negation.
    Neg "neg" IntUnary false;
    /// Bitwise complement.
    Not "not" IntUnary false;
    /// Wrapping absolute value.
    Abs "abs" IntUnary false;
    /// Leading zeros; the width for zero.
    Clz "clz" IntUnary false;
    /// Trailing zeros; the width for zero.
    Ctz "ctz" IntUnary false;
    /// Number of set bits.
    Popcount "popcount" IntUnary false;
    /// Bytes in reverse order.
    Bswap "bswap" IntUnary false;
    /// Sign extension to a wider integer.
    SExt "sext" Convert false;
    /// Zero extension to a wider integer.
    ZExt "zext" Convert false;
    /// The low bits, as a narrower integer.
    Trunc "trunc" Convert false;
    /// Float sum.
    FAdd "fadd" FloatBinary true;
    /// Float difference.
    FSub "fsub" FloatBinary false;
    /// Float product.
    FMul "fmul" FloatBinary true;
    /// Float quotient.
    FDiv "fdiv" FloatBinary false;
    /// The lesser operand, ignoring one NaN; -0 is below +0.
    FMin "fmin" FloatBinary true;
    /// The greater operand, ignoring one NaN; +0 is above -0.
    FMax "fmax" FloatBinary true;
    /// The first operand with the sign of the second.
    CopySign "copysign" FloatBinary false;
    /// 1.0 where the first operand is less than the second, else 0.0.
    SetLess "slt" FloatBinary false;
    /// 1.0 where the first operand is at least the second, else 0.0.
    SetGreaterEqual "sge" FloatBinary false;
    /// Flips the sign bit.
    FNeg "fneg" FloatUnary false;
    /// Clears the sign bit.
    FAbs "fabs" FloatUnary false;
    /// Square root.
    Sqrt "sqrt" FloatUnary false;
    /// Rounds down to a whole number.
    Floor "floor" FloatUnary false;
    /// Rounds up to a whole number.
    Ceil "ceil" FloatUnary false;
    /// `x - floor(x)`.
    Fract "fract" FloatUnary false;
    /// `1 / x`.
    Recip "rcp" FloatUnary false;
    /// `1 / sqrt(abs(x))`.
    RecipSqrt "rsq" FloatUnary false;
    /// Two to the power `x`.
    Exp2 "exp2" FloatUnary false;
    /// Logarithm to base two.
    Log2 "log2" FloatUnary false;
    /// `a * b + c`, rounded once.
    Fma "fma" FloatTernary false;
    /// `a * b + c`, rounded after each step.
    Mad "mad" FloatTernary false;
    /// `b` where `a < 0`, else `c`.
    PickNegative "pickneg" FloatTernary false;
    /// The sum, from the left, of the products of three lanes, in every lane.
    Dot3 "dot3" Dot true;
    /// The sum, from the left, of the products of four lanes, in every lane.
    Dot4 "dot4" Dot true;
    /// `f32` to `f64`.
    FExt "fext" Convert false;
    /// `f64` to the nearest `f32`.
    FNarrow "fnarrow" Convert false;
    /// Signed integer to the nearest float.
    SToF "stof" Convert false;
    /// Unsigned integer to the nearest float.
    UToF "utof" Convert false;
    /// Float to signed integer, towards zero; poison out of range.
    FToS "ftos" Convert false;
    /// Float to unsigned integer, towards zero; poison out of range.
    FToU "ftou" Convert false;
    /// The same bits, between an integer and a float of one width, or two SIMD modes of one width.
    Bitcast "bitcast" Convert false;
    /// An `f32` in all four lanes, or a scalar in every element.
    Splat "splat" Convert false;
    /// Condition flags from two integers or two floats.
    Compare "compare" Compare false;
    /// The second operand if the first, an integer, is not zero, else the third.
    Select "select" Select false;
    /// The operand, or some fixed value if it is poison. Never recomputed.
    Freeze "freeze" Freeze false;
    /// 1 if the signed sum of two integers does not fit their mode, else 0, in any integer mode.
    SAddOverflows "saddo" Compare true;
    /// The same for the unsigned sum.
    UAddOverflows "uaddo" Compare true;
    /// The same for the signed difference.
    SSubOverflows "ssubo" Compare false;
    /// The same for the unsigned difference.
    USubOverflows "usubo" Compare false;
    /// The same for the signed product.
    SMulOverflows "smulo" Compare true;
    /// The same for the unsigned product.
    UMulOverflows "umulo" Compare true;
    /// The second operand where the first, a mask, is -1, and the third where it is 0; else poison.
    Blend "blend" SimdTernary false;
    /// The element of the first operand whose index is the second, a constant.
    Element "element" SimdBinary false;
    /// The first operand with the second, a scalar, at the index that is the third, a constant.
    Insert "insert" SimdTernary false;
    /// The first elements, as many as the result has.
    Low "low" SimdUnary false;
    /// The second half of the elements.
    High "high" SimdUnary false;
    /// The elements of the first operand and then those of the second.
    Concat "concat" SimdBinary false;
    /// The first halves of both operands, in turns: `a0 b0 a1 b1`.
    ZipLow "zip_low" SimdBinary false;
    /// The second halves of both operands, in turns: `a2 b2 a3 b3`.
    ZipHigh "zip_high" SimdBinary false;
    /// The even elements of both operands: `a0 a2 b0 b2`.
    Even "even" SimdBinary false;
    /// The odd elements of both operands: `a1 a3 b1 b3`.
    Odd "odd" SimdBinary false;
    /// The last element of the first operand, and then all but the last of the second: `a3 b0 b1 b2`.
    Slide "slide" SimdBinary false;
    /// The elements of the first operand at the indices in the second; poison for one out of range.
    Permute "permute" SimdBinary false;
    /// An `i32` with a bit set for each element of a mask that is -1; poison if it is no mask.
    MaskBits "mask_bits" SimdUnary false;
    /// 1 if any element of a mask is -1, else 0, as an `i32`; poison if it is no mask.
    Any "any" SimdUnary false;
    /// An address and a mask, as the address of a SIMD access that touches only the elements where the
    /// mask is -1. The others load as poison.
    Masked "masked" SimdBinary false;
    /// The wrapping sum of the elements.
    ReduceAdd "reduce_add" SimdUnary false;
    /// The least element, as signed.
    ReduceSMin "reduce_smin" SimdUnary false;
    /// The greatest element, as signed.
    ReduceSMax "reduce_smax" SimdUnary false;
    /// The least element, as unsigned.
    ReduceUMin "reduce_umin" SimdUnary false;
    /// The greatest element, as unsigned.
    ReduceUMax "reduce_umax" SimdUnary false;
    /// Unsigned `(a + b + 1) / 2`, without wrapping.
    UAverage "uavg" SimdBinary true;
    /// The greater less the lesser, as unsigned.
    UAbsDiff "uabd" SimdBinary true;
    /// The signed sum, clamped to the element's range.
    SAddSat "sadd_sat" SimdBinary true;
    /// The unsigned sum, clamped.
    UAddSat "uadd_sat" SimdBinary true;
    /// The signed difference, clamped.
    SSubSat "ssub_sat" SimdBinary false;
    /// The unsigned difference, clamped.
    USubSat "usub_sat" SimdBinary false;
    /// The signed elements of both operands, each clamped to a signed one of half the width.
    SPack "spack" SimdBinary false;
    /// The signed elements of both operands, each clamped to an unsigned one of half the width.
    UPack "upack" SimdBinary false;
    /// Fewer, wider elements, each the sum of the signed elements in its place.
    SSum "ssum" SimdUnary false;
    /// Fewer, wider elements, each the sum of the unsigned elements in its place.
    USum "usum" SimdUnary false;
    /// Fewer, wider elements, each the wrapping sum of the signed products of the elements in its place.
    SDot "sdot" SimdBinary true;
}

impl Op {
    /// How many operands it takes.
    #[inline]
    pub fn arity(self) -> usize {
        match self.shape() {
            Shape::Leaf => 0,
            Shape::Load | Shape::IntUnary | Shape::FloatUnary | Shape::Convert | Shape::Freeze | Shape::SimdUnary => 1,
            Shape::IntBinary | Shape::FloatBinary | Shape::Dot | Shape::Compare | Shape::SimdBinary => 2,
            Shape::FloatTernary | Shape::Select | Shape::SimdTernary => 3,
        }
    }

    /// Whether only SIMD values have this operation.
    #[inline]
    pub fn is_simd_only(self) -> bool {
        matches!(self.shape(), Shape::SimdUnary | Shape::SimdBinary | Shape::SimdTernary)
    }

    /// Whether it is an integer division or remainder.
    #[inline]
    pub fn is_division(self) -> bool {
        matches!(self, Op::SDiv | Op::UDiv | Op::SRem | Op::URem)
    }
}

macro_rules! conditions {
    ($($(#[$doc:meta])* $cond:ident $name:literal $inverse:ident $swapped:ident;)*) => {
        /// A relation between two integers or two floats.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Cond {
            $($(#[$doc])* $cond,)*
        }

        impl Cond {
            /// Every condition, the ten on integers first.
            pub const ALL: &[Cond] = &[$(Cond::$cond),*];

            /// The name in RTL text and target files.
            pub fn name(self) -> &'static str {
                match self { $(Cond::$cond => $name,)* }
            }

            /// The condition with this name.
            pub fn from_name(name: &str) -> Option<Cond> {
                match name { $($name => Some(Cond::$cond),)* _ => None }
            }

            /// The condition that holds exactly when this one does not.
            pub fn inverse(self) -> Cond {
                match self { $(Cond::$cond => Cond::$inverse,)* }
            }

            /// The condition that means the same with the operands exchanged.
            pub fn swapped(self) -> Cond {
                match self { $(Cond::$cond => Cond::$swapped,)* }
            }
        }
    };
}

conditions! {
    /// Equal.
    Eq "eq" Ne Eq;
    /// Not equal.
    Ne "ne" Eq Ne;
    /// Signed less.
    Lt "lt" Ge Gt;
    /// Signed less or equal.
    Le "le" Gt Ge;
    /// Signed greater.
    Gt "gt" Le Lt;
    /// Signed greater or equal.
    Ge "ge" Lt Le;
    /// Unsigned less.
    Ltu "ltu" Geu Gtu;
    /// Unsigned less or equal.
    Leu "leu" Gtu Geu;
    /// Unsigned greater.
    Gtu "gtu" Leu Ltu;
    /// Unsigned greater or equal.
    Geu "geu" Ltu Leu;
    /// Ordered and equal.
    FEq "feq" FUne FEq;
    /// Ordered and not equal.
    FNe "fne" FUeq FNe;
    /// Ordered and less.
    FLt "flt" FUge FGt;
    /// Ordered and less or equal.
    FLe "fle" FUgt FGe;
    /// Ordered and greater.
    FGt "fgt" FUle FLt;
    /// Ordered and greater or equal.
    FGe "fge" FUlt FLe;
    /// Neither is NaN.
    FOrd "ford" FUno FOrd;
    /// Unordered or equal.
    FUeq "fueq" FNe FUeq;
    /// Unordered or not equal.
    FUne "fune" FEq FUne;
    /// Unordered or less.
    FUlt "fult" FGe FUgt;
    /// Unordered, less or equal.
    FUle "fule" FGt FUge;
    /// Unordered or greater.
    FUgt "fugt" FLe FUlt;
    /// Unordered, greater or equal.
    FUge "fuge" FLt FUle;
    /// Either is NaN.
    FUno "funo" FOrd FUno;
}

impl Cond {
    /// Whether it compares floats.
    pub fn is_float(self) -> bool {
        self >= Cond::FEq
    }

    /// Whether it orders integers as signed.
    pub fn is_signed(self) -> bool {
        matches!(self, Cond::Lt | Cond::Le | Cond::Gt | Cond::Ge)
    }

    /// Whether it orders integers as unsigned.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Cond::Ltu | Cond::Leu | Cond::Gtu | Cond::Geu)
    }
}

/// Promises and permissions on an operation. A broken promise gives poison, and dropping a flag is
/// always right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags(u16);

impl Flags {
    /// No flag.
    pub const NONE: Flags = Flags(0);
    /// `add`, `sub`, `mul`, `shl`, `neg`, `abs`, `trunc`: the signed result fits.
    pub const NSW: Flags = Flags(1);
    /// `add`, `sub`, `mul`, `shl`, `trunc`: the unsigned result fits.
    pub const NUW: Flags = Flags(2);
    /// Divisions and right shifts: nothing is left over.
    pub const EXACT: Flags = Flags(4);
    /// `or`: no bit is set in both operands, so it is also an `add` that cannot wrap.
    pub const DISJOINT: Flags = Flags(8);
    /// `zext`, `utof`: the operand is not negative, so the signed operation is equal.
    pub const NNEG: Flags = Flags(16);
    /// Float operations: no operand or result is NaN.
    pub const NNAN: Flags = Flags(32);
    /// Float operations: no operand or result is infinite.
    pub const NINF: Flags = Flags(64);
    /// Float operations: the sign of a zero result does not matter.
    pub const NSZ: Flags = Flags(128);
    /// `clz`, `ctz`: the operand is not zero.
    pub const NONZERO: Flags = Flags(256);
    /// Float operations: a run of sums or of products that all have this flag may be regrouped.
    pub const REASSOC: Flags = Flags(512);
    /// Float operations: a product and a sum that both have this flag may be rounded once.
    pub const CONTRACT: Flags = Flags(1024);

    /// Every flag with its name in RTL text.
    pub const NAMED: &[(Flags, &str)] = &[
        (Flags::NSW, "nsw"),
        (Flags::NUW, "nuw"),
        (Flags::EXACT, "exact"),
        (Flags::DISJOINT, "disjoint"),
        (Flags::NNEG, "nneg"),
        (Flags::NNAN, "nnan"),
        (Flags::NINF, "ninf"),
        (Flags::NSZ, "nsz"),
        (Flags::NONZERO, "nonzero"),
        (Flags::REASSOC, "reassoc"),
        (Flags::CONTRACT, "contract"),
    ];

    /// Whether all of `other` is set.
    #[inline]
    pub fn contains(self, other: Flags) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether no flag is set.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// These flags, less `other`.
    pub fn without(self, other: Flags) -> Flags {
        Flags(self.0 & !other.0)
    }
}

impl BitOr for Flags {
    type Output = Flags;
    fn bitor(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }
}

impl BitAnd for Flags {
    type Output = Flags;
    fn bitand(self, other: Flags) -> Flags {
        Flags(self.0 & other.0)
    }
}
