//! The generic intrinsics that work across the lanes of a vector, by name.

use smallvec::SmallVec;

use crate::rtl::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::llvm) enum VectorIntrinsic {
    /// Joins all lanes with a binary operation. Float sums and products start from their first argument.
    Reduce(Op),
    /// [`Op::FMin`] or [`Op::FMax`] of all lanes, but NaN if any is.
    ReduceNanPropagating(Op),
    /// Adds the lanes of a longer vector to those of a shorter one, in any grouping.
    PartialSum(Op),
    Load(Addressing),
    Store(Addressing),
    Reverse,
    /// A window on two vectors laid end to end. A negative start counts back from the end of the first.
    Splice,
    /// The same, with the start always counted back.
    SpliceRight,
    ExtractSubvector,
    InsertSubvector,
    Interleave,
    Deinterleave,
    /// Moves the lanes that a mask picks to the front.
    Compress,
    /// 0, 1, 2 and so on.
    Step,
    /// The mask of the lanes whose number, plus a base, is below a bound.
    ActiveLaneMask,
    /// The number of the first lane that is not zero.
    FirstSet,
    LastActive,
}

/// Where the lanes of a masked access are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::llvm) enum Addressing {
    /// Each in its place in a vector.
    Consecutive,
    /// Each at its own pointer.
    Scattered,
    /// Those that the mask picks follow one another.
    Compressed,
}

impl VectorIntrinsic {
    /// The intrinsic with this name, less its `llvm.`, and how many arguments it needs at least.
    pub fn named(name: &str) -> Option<(VectorIntrinsic, usize)> {
        use VectorIntrinsic::*;
        // Most of these were once experimental.
        let words: SmallVec<[&str; 8]> = name.strip_prefix("experimental.").unwrap_or(name).split('.').collect();
        Some(match words[..] {
            ["vector", "reduce", operation, ..] => match operation {
                "fadd" => (Reduce(Op::FAdd), 2),
                "fmul" => (Reduce(Op::FMul), 2),
                "fminimum" => (ReduceNanPropagating(Op::FMin), 1),
                "fmaximum" => (ReduceNanPropagating(Op::FMax), 1),
                "add" | "mul" | "and" | "or" | "xor" | "smin" | "smax" | "umin" | "umax" | "fmin" | "fmax" => {
                    (Reduce(Op::from_name(operation)?), 1)
                }
                _ => return None,
            },
            ["vector", "partial", "reduce", operation @ ("add" | "fadd"), ..] => {
                (PartialSum(Op::from_name(operation)?), 2)
            }
            ["masked", "load", ..] => (Load(Addressing::Consecutive), 3),
            ["masked", "gather", ..] => (Load(Addressing::Scattered), 3),
            ["masked", "expandload", ..] => (Load(Addressing::Compressed), 3),
            ["masked", "store", ..] => (Store(Addressing::Consecutive), 3),
            ["masked", "scatter", ..] => (Store(Addressing::Scattered), 3),
            ["masked", "compressstore", ..] => (Store(Addressing::Compressed), 3),
            ["vector", "reverse", ..] => (Reverse, 1),
            ["vector", "splice", "right", ..] => (SpliceRight, 3),
            ["vector", "splice", ..] => (Splice, 3),
            ["vector", "extract", "last", "active", ..] => (LastActive, 3),
            ["vector", "extract", ..] => (ExtractSubvector, 2),
            ["vector", "insert", ..] => (InsertSubvector, 3),
            ["vector", word, ..] if word.starts_with("interleave") => (Interleave, 2),
            ["vector", word, ..] if word.starts_with("deinterleave") => (Deinterleave, 1),
            ["vector", "compress", ..] => (Compress, 3),
            ["stepvector", ..] => (Step, 0),
            ["get", "active", "lane", "mask", ..] => (ActiveLaneMask, 2),
            ["cttz", "elts", ..] => (FirstSet, 1),
            _ => return None,
        })
    }
}
