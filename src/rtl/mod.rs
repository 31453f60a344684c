//! Register transfers: the one representation that every part of loophoist reads and writes.
//!
//! A [`Module`] holds [`Globals`] and [`Function`]s. A function is blocks of [`Inst`]ructions,
//! which set registers or memory from interned [`Expr`]ession trees. It is not SSA: a register may
//! be set many times. `docs/rtl.md` gives the meaning and the text form.

mod assembly;
mod atomic;
mod attributes;
mod builder;
mod call;
mod elementwise;
mod eval;
mod expr;
mod float_format;
mod function;
mod handler;
mod ids;
mod inlined;
mod inst;
mod lanes;
mod lifetime;
mod memory;
mod mode;
mod module;
mod op;
mod overflow;
mod pool;
mod query;
mod simd;
mod source_unit;
mod swizzle;
mod symbol_alias;
mod tail_call;
mod text;
mod verify;
mod walk;

#[cfg(feature = "backend")]
pub(crate) use assembly::Fragment;
pub use assembly::InlineAssembly;
#[cfg(any(feature = "llvm", feature = "backend"))]
pub(crate) use assembly::{Constraint, Constraints, Role};
pub use atomic::{Atomic, AtomicOp, MemoryOrder};
pub use attributes::{Features, FunctionAttributes, Protections, Scope, StackGuard, StackProtector};
pub use builder::{Builder, OpenLoop, Operand};
pub use call::{
    Argument, Call, CallingConvention, Effects, Extension, Opaque, Param, Passing, PassingKind, Root, Signature,
};
pub(crate) use call::{Builtin, BulkOp, is_block_function};
pub(crate) use elementwise::{ScalarCode, by_elements};
pub use eval::{Evaluated, evaluate, saturate};
pub use expr::{Expr, MAX_TREE_SIZE};
pub(crate) use float_format::X87Op;
pub use float_format::{FloatFormat, ResultFormats};
pub use function::{Block, Function, LoopHints, RegInfo, Slot, UnrollHint, VectorHint};
pub(crate) use handler::RESUME;
pub use handler::{Clause, Handler};
pub use ids::{
    BlockId, ClobberSet, ElementsId, ExprId, Id, IdMap, InstId, MemId, NameId, PoolId, Reg, SlotId, SymbolId, TypeId,
    VectorId,
};
pub(crate) use ids::{HashMap, HashSet, IdLists, IndexMap, dense_id};
pub use inlined::InlinedCall;
pub use inst::{Dest, FrameOp, Inst, InstKind, Origin, Switch};
pub use lanes::{Lane, LaneMask, Swizzle};
pub(crate) use lifetime::Lifetime;
pub use memory::{AliasGroup, AliasType, Mem, Object, TypeTag};
pub(crate) use memory::{Region, Regions, pieces};
pub use mode::Mode;
pub use module::{Data, Globals, Linkage, Module, Relocation, Symbol, SymbolKind, TlsModel};
pub use op::{Cond, Flags, Op, Shape};
pub(crate) use query::Query;
pub use source_unit::SourceUnit;
#[cfg(feature = "llvm")]
pub(crate) use source_unit::join_path;
pub(crate) use swizzle::Pick;
pub use symbol_alias::SymbolAlias;
pub use text::{Item, Names, Show, parse, parse_with_origins};
#[cfg(test)]
pub(crate) use verify::allowed_flags;
pub(crate) use verify::modes_suit;
pub use verify::{Place, VerifyError, VerifyErrorKind, verify, verify_function};
pub use walk::Access;
