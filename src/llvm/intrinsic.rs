//! The `llvm.*` functions that are understood, by name.

use super::assembly::Assembly;
use super::metadata::Node;
use super::syntax::Operand;
use super::vector::{MachineIntrinsic, VectorIntrinsic};
use crate::rtl::{self, Lifetime, Op};

/// Copies and fills of up to this many pieces become loads and stores.
const MAX_INLINE_PIECES: i64 = 12;
/// In bytes.
const WIDEST_PIECE: i64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intrinsic {
    /// A hint. Its result, if it has one, is only for another hint.
    Ignored,
    Lifetime(Lifetime),
    /// The scopes of `noalias` in this list start anew.
    DeclareScopes(Option<Node>),
    /// The first argument.
    Identity,
    /// The first argument, which is likely to equal the second.
    Expect,
    /// Empty inline assembly.
    Assembly(Assembly),
    /// Any other, by its index in [`Body::assemblies`](super::syntax::Body::assemblies).
    MachineAssembly(u32),
    /// Zero: nothing is known to be a constant.
    IsConstant,
    ObjectSize,
    Trap,
    DebugTrap,
    Prefetch,
    /// A function of the maths library, by its name for `double`.
    Library(&'static str),
    /// One that gives a second result through a pointer.
    LibraryWithOutput(&'static str),
    SinCos,
    PowerOfInt,
    /// One float operation of RTL.
    Float(Op),
    MultiplyAdd,
    /// [`Op::FMin`] or [`Op::FMax`], but NaN if either operand is.
    NanPropagating(Op),
    FloatClass,
    Canonicalize,
    ArithmeticFence,
    SaturatingShift {
        signed: bool,
    },
    SaturatingCast {
        signed: bool,
    },
    IntBinary(Op),
    Abs,
    /// [`Op::Clz`], [`Op::Ctz`] or [`Op::Popcount`].
    CountBits(Op),
    ByteSwap,
    BitReverse,
    FunnelShift {
        left: bool,
    },
    WithOverflow {
        op: Op,
        signed: bool,
    },
    Saturating {
        op: Op,
        signed: bool,
    },
    ThreeWayCompare {
        signed: bool,
    },
    MemCopy {
        may_overlap: bool,
        /// The `.inline` forms may not, as they serve to write the library's own functions.
        may_call: bool,
        align: u32,
    },
    MemSet {
        may_call: bool,
        align: u32,
    },
    Vector(VectorIntrinsic),
    Machine(MachineIntrinsic),
    LoadRelative,
    /// The selector of a type of exceptions.
    TypeSelector,
    PointerMask,
    /// Those for a return address and a frame address take a depth.
    Query(rtl::Query),
    ClearCache,
    StackSave,
    StackRestore,
    VaStart,
    VaCopy,
    /// The instruction of that name.
    VaArg,
}

const LIBRARY: &[&str] = &[
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "tanh",
    "pow",
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "trunc",
    "rint",
    "nearbyint",
    "round",
    "roundeven",
    "lround",
    "llround",
    "lrint",
    "llrint",
    "ldexp",
];

impl Intrinsic {
    /// The intrinsic with this name, less its `llvm.`, and how many arguments it needs at least.
    pub fn named(name: &str) -> Option<(Intrinsic, usize)> {
        use Intrinsic::*;
        if MachineIntrinsic::target_of(name).is_some() {
            return MachineIntrinsic::named(name);
        }
        if let Some((intrinsic, needed)) = VectorIntrinsic::named(name) {
            return Some((Vector(intrinsic), needed));
        }
        let mut words = name.split('.');
        let (stem, second) = (words.next()?, words.next().unwrap_or_default());
        let signed = stem.starts_with('s');
        let checked = |op| match second {
            "with" => Some((WithOverflow { op, signed }, 2)),
            "sat" if op != Op::Mul => Some((Saturating { op, signed }, 2)),
            _ => None,
        };
        Some(match stem {
            "lifetime" if second == "start" => (Lifetime(rtl::Lifetime::Start), 1),
            "lifetime" => (Lifetime(rtl::Lifetime::End), 1),
            "invariant" | "assume" | "va_end" | "donothing" | "var" | "fake" | "pseudoprobe" => (Ignored, 0),
            "prefetch" => (Prefetch, 4),
            "sideeffect" => (Assembly(super::assembly::Assembly::new("", false, true)?), 0),
            "experimental" if second == "noalias" => (DeclareScopes(None), 0),
            "expect" => (Expect, 2),
            "threadlocal" | "launder" | "strip" | "annotation" | "ptr" | "ssa" => (Identity, 1),
            "is" if second == "constant" => (IsConstant, 1),
            "is" if second == "fpclass" => (FloatClass, 2),
            "objectsize" => (ObjectSize, 2),
            "trap" | "ubsantrap" => (Trap, 0),
            "debugtrap" => (DebugTrap, 0),
            "frexp" => (LibraryWithOutput("frexp"), 1),
            "modf" => (LibraryWithOutput("modf"), 1),
            "sincos" => (SinCos, 1),
            "powi" => (PowerOfInt, 2),
            "sqrt" => (Float(Op::Sqrt), 1),
            "fabs" => (Float(Op::FAbs), 1),
            "floor" => (Float(Op::Floor), 1),
            "ceil" => (Float(Op::Ceil), 1),
            "copysign" => (Float(Op::CopySign), 2),
            "minnum" | "minimumnum" => (Float(Op::FMin), 2),
            "maxnum" | "maximumnum" => (Float(Op::FMax), 2),
            "minimum" => (NanPropagating(Op::FMin), 2),
            "maximum" => (NanPropagating(Op::FMax), 2),
            "fma" => (Float(Op::Fma), 3),
            "fmuladd" => (MultiplyAdd, 3),
            "fptosi" | "fptoui" if second == "sat" => (SaturatingCast { signed: stem == "fptosi" }, 1),
            "smin" | "smax" | "umin" | "umax" => (IntBinary(Op::from_name(stem)?), 2),
            "abs" => (Abs, 2),
            "ctlz" => (CountBits(Op::Clz), 2),
            "cttz" => (CountBits(Op::Ctz), 2),
            "ctpop" => (CountBits(Op::Popcount), 1),
            "bswap" => (ByteSwap, 1),
            "bitreverse" => (BitReverse, 1),
            "fshl" | "fshr" => (FunnelShift { left: stem == "fshl" }, 3),
            "sadd" | "uadd" => checked(Op::Add)?,
            "ssub" | "usub" => checked(Op::Sub)?,
            "smul" | "umul" => checked(Op::Mul)?,
            "sshl" | "ushl" if second == "sat" => (SaturatingShift { signed }, 2),
            "canonicalize" => (Canonicalize, 1),
            "arithmetic" if second == "fence" => (ArithmeticFence, 1),
            "scmp" | "ucmp" => (ThreeWayCompare { signed }, 2),
            "memcpy" | "memmove" | "memset" if matches!(second, "element" | "pattern") => return None,
            "memcpy" => (MemCopy { may_overlap: false, may_call: second != "inline", align: 1 }, 4),
            "memmove" => (MemCopy { may_overlap: true, may_call: true, align: 1 }, 4),
            "memset" => (MemSet { may_call: second != "inline", align: 1 }, 4),
            "load" if second == "relative" => (LoadRelative, 2),
            "eh" if second == "typeid" => (TypeSelector, 1),
            "ptrmask" => (PointerMask, 2),
            "returnaddress" => (Query(rtl::Query::ReturnAddressOf), 1),
            "frameaddress" => (Query(rtl::Query::FrameAddress), 1),
            "addressofreturnaddress" => (Query(rtl::Query::ReturnAddressSlot), 0),
            "thread" if second == "pointer" => (Query(rtl::Query::ThreadPointer), 0),
            "readcyclecounter" => (Query(rtl::Query::CycleCounter), 0),
            "clear_cache" => (ClearCache, 2),
            "stacksave" => (StackSave, 0),
            "stackrestore" => (StackRestore, 1),
            "va_start" => (VaStart, 1),
            "va_copy" => (VaCopy, 2),
            _ => (Library(LIBRARY.iter().find(|&&known| known == stem)?), 1),
        })
    }

    /// Whether, on vectors, it works on each lane by itself.
    pub fn is_elementwise(self) -> bool {
        use Intrinsic::*;
        matches!(self, Library(_) | PowerOfInt | Float(_) | MultiplyAdd | NanPropagating(_) | FloatClass)
            || matches!(self, SaturatingCast { .. } | IntBinary(_) | Abs | CountBits(_) | ByteSwap | BitReverse)
            || matches!(self, FunnelShift { .. } | Saturating { .. } | ThreeWayCompare { .. })
            || matches!(self, WithOverflow { .. } | LibraryWithOutput(_) | SinCos | PointerMask)
    }

    /// The length of a copy or fill that is short enough to do without a call.
    pub fn inline_length(self, arguments: &[Operand], strict_align: bool) -> Option<u64> {
        let (Intrinsic::MemCopy { align, .. } | Intrinsic::MemSet { align, .. }) = self else { return None };
        let piece = if strict_align { WIDEST_PIECE.min(align.into()) } else { WIDEST_PIECE };
        let length = arguments.get(2)?.as_int()?;
        (0..=MAX_INLINE_PIECES * piece).contains(&length).then_some(length as u64)
    }
}
