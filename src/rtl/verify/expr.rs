//! Checks expression trees and memory descriptions.

use super::function::Verifier;
use super::{Checked, VerifyErrorKind as Fault, alignment, ensure, exists, symbol_exists};
use crate::rtl::simd::simd_modes_suit;
use crate::rtl::{Expr, ExprId, Flags, Id, MAX_TREE_SIZE, MemId, Mode, Object, Op, Shape};

impl Verifier<'_> {
    /// Checks that a tree is small and that all of its identifiers exist, so that it can be printed.
    pub(super) fn tree_ids(&self, tree: ExprId) -> Checked {
        exists(tree, self.func.expr_bound(), "expression")?;
        if self.sound_trees.contains(tree.index()) {
            return Ok(());
        }
        ensure(self.func.tree_size(tree) <= MAX_TREE_SIZE, Fault::TreeTooLarge)?;
        let expr = &self.func[tree];
        match expr.op {
            Op::Vector(id) => exists(id, self.func.vectors.values.len(), "four-lane constant")?,
            Op::Elements(id) => exists(id, self.func.simd_constants.values.len(), "SIMD constant")?,
            Op::Pool(id) => exists(id, self.func.pools().len(), "pool")?,
            Op::Symbol(symbol) => symbol_exists(self.globals, symbol)?,
            Op::Slot(slot) => exists(slot, self.func.slots().len(), "slot")?,
            Op::Load(mem) => self.mem_ids(mem)?,
            _ => {}
        }
        expr.operands().iter().try_for_each(|&operand| self.tree_ids(operand))
    }

    /// Checks every pool, as even one that no instruction names is loaded by the interpreter.
    pub(super) fn pools(&mut self) -> Checked {
        let func = self.func;
        for entries in func.pools().map(|id| func.pool(id)) {
            ensure(!entries.is_empty(), Fault::OutOfRange("the length of a pool"))?;
            for &entry in entries {
                self.tree_ids(entry)?;
                let is_shared = func.as_symbol_offset(entry).is_none_or(|(id, _)| !self.globals[id].thread_local);
                let is_fixed = func.is_pool_entry(entry) && is_shared;
                ensure(is_fixed, Fault::OutOfRange("an entry of a pool, which must be fixed,"))?;
                ensure(
                    func[entry].mode == func[entries[0]].mode,
                    Fault::Mode("an entry of this pool", func[entry].mode),
                )?;
                self.tree(entry)?;
            }
        }
        Ok(())
    }

    pub(super) fn mem_ids(&self, id: MemId) -> Checked {
        exists(id, self.func.mems.values.len(), "memory description")?;
        let mem = &self.func[id];
        match mem.object {
            Object::Symbol(symbol) => {
                symbol_exists(self.globals, symbol)?;
                ensure(
                    self.globals.object_of(symbol) != Object::Unknown,
                    Fault::SymbolKind("an object, not an alias"),
                )?;
            }
            Object::Slot(slot) => exists(slot, self.func.slots().len(), "slot")?,
            _ => {}
        }
        let mut types = mem.type_tag.into_iter().flat_map(|tag| [tag.base, tag.access]);
        types.try_for_each(|id| exists(id, self.globals.types().len(), "type"))
    }

    pub(super) fn mem(&self, id: MemId) -> Checked {
        let mem = &self.func[id];
        alignment(mem.align)?;
        ensure(
            mem.volatile || mem.poll.is_none(),
            Fault::OutOfRange("the number of skips of an access that is not volatile"),
        )?;
        let params = self.func.signature.params.len();
        let is_param = !matches!(mem.object, Object::Argument(index) if index as usize >= params);
        ensure(is_param, Fault::OutOfRange("the argument that is accessed"))?;
        ensure(mem.group.is_none_or(|group| group.index < 32), Fault::OutOfRange("the alias group"))
    }

    /// Checks a tree that has passed [`Verifier::tree_ids`].
    pub(super) fn tree(&mut self, tree: ExprId) -> Checked {
        if self.sound_trees.put(tree.index()) {
            return Ok(());
        }
        let expr = &self.func[tree];
        let (op, operands) = (expr.op, expr.operands());
        operands.iter().try_for_each(|&operand| self.tree(operand))?;
        ensure(
            operands.len() == op.arity(),
            Fault::Count { what: "operands", expected: op.arity(), found: operands.len() },
        )?;
        let modes: [Mode; 3] =
            std::array::from_fn(|index| operands.get(index).map_or(expr.mode, |&id| self.func[id].mode));
        if !modes_suit(op, expr.mode, modes) {
            return Err(Fault::Operation {
                op: op.name(),
                operands: modes[..operands.len()].to_vec(),
                result: expr.mode,
            });
        }
        if self.func.has_simd() {
            self.simd_node(expr)?;
        }
        match op {
            Op::Load(mem) => {
                self.mem(mem)?;
                ensure(expr.mode.is_int() || self.func[mem].poll.is_none(), Fault::Mode("a poll", expr.mode))?;
            }
            Op::Extract(lane) => ensure(lane < 4, Fault::OutOfRange("the lane"))?,
            Op::Float(bits) => ensure(bits <= expr.mode.mask(), Fault::OutOfRange("the float constant"))?,
            _ => {}
        }
        let stray = expr.flags.without(allowed_flags(expr, modes[0]));
        if stray.is_empty() {
            return Ok(());
        }
        let flag = Flags::NAMED.iter().find(|flag| stray.contains(flag.0)).map_or("?", |flag| flag.1);
        Err(Fault::Flag { op: op.name(), flag })
    }

    /// Checks what the modes of a node cannot say: indices, the sizes of constants, and masked addresses.
    fn simd_node(&self, expr: &Expr) -> Checked {
        let func = self.func;
        match (expr.op, expr.operands()) {
            (Op::Load(_), &[address]) => return self.masked_address(address, expr.mode),
            (Op::Element | Op::Insert, &[vector, .., index]) => {
                let indices = 0..i64::from(func[vector].mode.count());
                let is_known = func.as_int(index).is_some_and(|index| indices.contains(&index));
                ensure(is_known, Fault::OutOfRange("the index of the element, which must be a constant,"))?;
            }
            (Op::Elements(id), _) => {
                let (found, expected) = (func.simd_constants.values[id.index()].len(), expr.mode.count() as usize);
                ensure(found == expected, Fault::Count { what: "elements", expected, found })?;
            }
            (Op::Uniform(bits), _) if expr.mode.element() == Mode::F32 => {
                ensure(u32::try_from(bits).is_ok(), Fault::OutOfRange("the float constant"))?;
            }
            _ => {}
        }
        expr.operands().iter().try_for_each(|&operand| self.unmasked(operand))
    }

    /// Checks that the mask of an address, if it has one, suits the mode of the access.
    pub(super) fn masked_address(&self, address: ExprId, access: Mode) -> Checked {
        let Some((_, mask)) = self.func.split_mask(address) else { return Ok(()) };
        ensure(self.func[mask].mode == access.as_integers(), Fault::Mode("an access under this mask", access))
    }

    pub(super) fn unmasked(&self, tree: ExprId) -> Checked {
        ensure(self.func[tree].op != Op::Masked, Fault::MaskedValue)
    }
}

fn has_floats(mode: Mode) -> bool {
    mode.element().is_float() || mode == Mode::V4F32
}

/// Operands that the operation does not have are given the mode of the result.
pub(crate) fn modes_suit(op: Op, result: Mode, operands: [Mode; 3]) -> bool {
    let [first, second, third] = operands;
    if result.max(first).max(second).max(third).is_simd() {
        return simd_modes_suit(op, result, operands);
    }
    let uniform = operands == [result; 3];
    match op {
        Op::Reg(_) => true,
        Op::Int(_) | Op::Symbol(_) | Op::Slot(_) | Op::Pool(_) => result.is_int(),
        Op::Float(_) => result.is_float(),
        Op::Vector(_) | Op::Swizzle(_) | Op::Dot3 | Op::Dot4 => uniform && result == Mode::V4F32,
        Op::Load(_) => first.is_int() && result != Mode::Flags,
        Op::Cmp(cond) => {
            result.is_int() && first == second && if cond.is_float() { first.is_float() } else { first.is_int() }
        }
        Op::Compare => result == Mode::Flags && first == second && (first.is_int() || first.is_float()),
        Op::Test(_) => result.is_int() && first == Mode::Flags,
        Op::Extract(_) => (first, result) == (Mode::V4F32, Mode::F32),
        Op::Splat => (first, result) == (Mode::F32, Mode::V4F32),
        Op::SExt | Op::ZExt => result.is_int() && first < result,
        Op::Trunc => first.is_int() && result < first,
        Op::FExt => (first, result) == (Mode::F32, Mode::F64),
        Op::FNarrow => (first, result) == (Mode::F64, Mode::F32),
        Op::SToF | Op::UToF => first.is_int() && result.is_float(),
        Op::FToS | Op::FToU => first.is_float() && result.is_int(),
        Op::Bitcast => first.is_float() != result.is_float() && first.bytes() == result.bytes(),
        Op::Select => first.is_int() && [second, third] == [result; 2],
        Op::Freeze => uniform,
        Op::Uniform(_) | Op::Elements(_) => false,
        _ if op.is_simd_only() => false,
        _ if op.tests_overflow() => result.is_int() && first == second && first.is_int(),
        _ if matches!(op.shape(), Shape::IntUnary | Shape::IntBinary) => uniform && result.is_int(),
        _ => uniform && has_floats(result),
    }
}

pub(crate) fn allowed_flags(expr: &Expr, first_operand: Mode) -> Flags {
    let own = match expr.op {
        Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc => Flags::NSW | Flags::NUW,
        Op::Neg | Op::Abs => Flags::NSW,
        Op::SDiv | Op::UDiv | Op::LShr | Op::AShr => Flags::EXACT,
        Op::Or => Flags::DISJOINT,
        Op::ZExt | Op::UToF => Flags::NNEG,
        Op::Clz | Op::Ctz => Flags::NONZERO,
        _ => Flags::NONE,
    };
    let computes = !expr.is_leaf() && !matches!(expr.op, Op::Load(_) | Op::Swizzle(_)) && !expr.op.is_simd_only();
    if computes && (has_floats(expr.mode) || has_floats(first_operand)) {
        own | Flags::NNAN | Flags::NINF | Flags::NSZ | Flags::REASSOC | Flags::CONTRACT
    } else {
        own
    }
}
