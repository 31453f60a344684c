//! Interned expression trees. Equal trees have equal identifiers, and are equal values only where
//! the same definitions reach their registers.

use std::hash::{BuildHasher, Hash};
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::{Cond, ExprId, Flags, Function, Id, Mem, MemId, Mode, Op, Reg, SlotId, SymbolId, VectorId};

/// The most nodes in one tree. The verifier refuses more, so code may recurse on trees.
pub const MAX_TREE_SIZE: usize = 256;

const NO_OPERAND: ExprId = ExprId(u32::MAX);

/// One node of an expression tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    /// What it computes.
    pub op: Op,
    /// The mode of its result.
    pub mode: Mode,
    /// What it promises.
    pub flags: Flags,
    operands: [ExprId; 3],
    arity: u8,
}

impl Expr {
    /// A node without flags. The verifier checks the number of operands; more than three are dropped.
    #[inline]
    pub fn new(op: Op, mode: Mode, operands: &[ExprId]) -> Expr {
        let padded = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(NO_OPERAND));
        Expr { op, mode, flags: Flags::NONE, operands: padded, arity: operands.len().min(3) as u8 }
    }

    /// The same node with exactly these flags.
    #[inline]
    #[must_use]
    pub fn with_flags(self, flags: Flags) -> Expr {
        Expr { flags, ..self }
    }

    /// Its operands.
    #[inline]
    pub fn operands(&self) -> &[ExprId] {
        &self.operands[..self.arity as usize]
    }

    /// Its operands, for making a changed node to intern.
    #[inline]
    pub fn operands_mut(&mut self) -> &mut [ExprId] {
        &mut self.operands[..self.arity as usize]
    }

    /// The operand at `index`, which must exist.
    #[inline]
    pub fn operand(&self, index: usize) -> ExprId {
        self.operands()[index]
    }

    /// Whether it is a register, a constant or a fixed address.
    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.arity == 0
    }
}

/// What a whole tree contains, worked out once when it is interned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summary {
    size: u16,
    contents: u8,
    /// How many of `regs` it reads; more than they hold if it reads more, or reads lanes.
    reg_count: u8,
    regs: [Reg; 3],
}

impl Summary {
    fn of_node(contents: u8, mode: Mode) -> Summary {
        Summary { size: 1, contents, reg_count: if mode == Mode::V4F32 { u8::MAX } else { 0 }, regs: [Reg(0); 3] }
    }

    fn add_reg(&mut self, reg: Reg) {
        if let Some(free) = self.regs.get_mut(usize::from(self.reg_count)) {
            *free = reg;
        }
        self.reg_count = self.reg_count.saturating_add(1);
    }

    /// The registers of a small tree of scalars, from left to right.
    #[inline]
    fn scalar_regs(&self) -> Option<&[Reg]> {
        self.regs.get(..self.reg_count.into())
    }
}

const REGISTER: u8 = 1;
const LOAD: u8 = 2;
const VOLATILE: u8 = 4;
const UNSAFE_DIVISION: u8 = 8;
const FREEZE: u8 = 16;
const SLOT: u8 = 32;

/// Gives equal values one index.
#[derive(Clone, Debug)]
pub(super) struct Interner<T> {
    pub(super) values: Vec<T>,
    table: HashTable<u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner { values: Vec::new(), table: HashTable::new() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    /// Makes room for more values, of which `hashed` will be looked up.
    #[cfg(feature = "llvm")]
    pub(super) fn reserve(&mut self, more: usize, hashed: usize) {
        let Interner { values, table } = self;
        values.reserve(more);
        table.reserve(hashed, |&index| FxBuildHasher.hash_one(&values[index as usize]));
    }

    #[inline]
    pub(super) fn intern(&mut self, value: T) -> usize {
        let Interner { values, table } = self;
        let hash = FxBuildHasher.hash_one(&value);
        if let Some(&index) = table.find(hash, |&index| values[index as usize] == value) {
            return index as usize;
        }
        table.insert_unique(hash, values.len() as u32, |&index| FxBuildHasher.hash_one(&values[index as usize]));
        values.push(value);
        values.len() - 1
    }
}

/// Making and asking about expressions.
impl Function {
    /// The identifier of this node.
    pub fn intern(&mut self, mut expr: Expr) -> ExprId {
        match &mut expr.op {
            Op::Reg(reg) => return self.reg(*reg),
            Op::Int(value) => *value = expr.mode.wrap(*value),
            Op::Uniform(value) if expr.mode.element().is_int() => *value = expr.mode.element().wrap(*value),
            _ => {}
        }
        let index = self.exprs.intern(expr);
        if index == self.summaries.len() {
            self.summaries.push(self.summarise(&expr));
            self.has_simd |= expr.mode.is_simd();
        }
        ExprId::new(index)
    }

    /// A register's node is made once, with the register, so it skips the hash table.
    pub(super) fn add_register_node(&mut self, reg: Reg, mode: Mode) -> ExprId {
        self.exprs.values.push(Expr::new(Op::Reg(reg), mode, &[]));
        let mut summary = Summary::of_node(REGISTER, mode);
        summary.add_reg(reg);
        self.summaries.push(summary);
        ExprId::new(self.summaries.len() - 1)
    }

    fn summarise(&self, expr: &Expr) -> Summary {
        let contents = match (expr.op, expr.operands()) {
            (Op::Load(mem), _) if self[mem].volatile => LOAD | VOLATILE,
            (Op::Load(_), _) => LOAD,
            (Op::Freeze, _) => FREEZE,
            (Op::Slot(_), _) => SLOT,
            (op, &[_, divisor]) if op.is_division() => match self.as_int(divisor) {
                Some(-1) if matches!(op, Op::SDiv | Op::SRem) => UNSAFE_DIVISION,
                Some(0) | None => UNSAFE_DIVISION,
                Some(_) => 0,
            },
            _ => 0,
        };
        let mut whole = Summary::of_node(contents, expr.mode);
        for part in expr.operands().iter().map(|operand| &self.summaries[operand.index()]) {
            whole.size = whole.size.saturating_add(part.size);
            whole.contents |= part.contents;
            match part.scalar_regs() {
                Some(regs) => regs.iter().for_each(|&reg| whole.add_reg(reg)),
                None => whole.reg_count = u8::MAX,
            }
        }
        whole
    }

    /// The registers that a tree reads, if they are few and none has lanes. Nearly every tree is
    /// such, and this spares a walk.
    #[inline]
    pub(crate) fn scalar_regs(&self, tree: ExprId) -> Option<&[Reg]> {
        self.summaries[tree.index()].scalar_regs()
    }

    /// The identifier of this memory description.
    pub fn intern_mem(&mut self, mem: Mem) -> MemId {
        if let Some(group) = mem.group {
            self.alias_domain_bound = self.alias_domain_bound.max(group.domain.saturating_add(1));
        }
        MemId::new(self.mems.intern(mem))
    }

    /// The value of a register.
    #[inline]
    pub fn reg(&self, reg: Reg) -> ExprId {
        self[reg].node
    }

    /// An integer constant, wrapped to its mode; for a SIMD mode, in every element.
    pub fn int(&mut self, mode: Mode, value: i64) -> ExprId {
        let op = if mode.is_simd() { Op::Uniform(value) } else { Op::Int(value) };
        self.intern(Expr::new(op, mode, &[]))
    }

    /// A float constant, rounded to its mode; for a SIMD mode, in every element.
    pub fn float(&mut self, mode: Mode, value: f64) -> ExprId {
        let bits = if mode.element() == Mode::F32 { u64::from((value as f32).to_bits()) } else { value.to_bits() };
        self.constant(mode, bits)
    }

    /// The integer or float constant with these bits; for a SIMD mode, in every element.
    pub fn constant(&mut self, mode: Mode, bits: u64) -> ExprId {
        let op = match mode {
            _ if mode.is_simd() => Op::Uniform((bits & mode.element().mask()) as i64),
            Mode::F32 | Mode::F64 => Op::Float(bits & mode.mask()),
            _ => Op::Int(bits as i64),
        };
        self.intern(Expr::new(op, mode, &[]))
    }

    /// A four-lane constant.
    pub fn vector(&mut self, lanes: [f32; 4]) -> ExprId {
        let id = VectorId::new(self.vectors.intern(lanes.map(f32::to_bits)));
        self.intern(Expr::new(Op::Vector(id), Mode::V4F32, &[]))
    }

    /// The lanes of a four-lane constant.
    pub fn vector_lanes(&self, id: VectorId) -> [f32; 4] {
        self.vectors.values[id.index()].map(f32::from_bits)
    }

    /// The address of a symbol, in the target's pointer mode.
    pub fn symbol_address(&mut self, mode: Mode, symbol: SymbolId) -> ExprId {
        self.intern(Expr::new(Op::Symbol(symbol), mode, &[]))
    }

    /// The address of a stack slot, in the target's pointer mode.
    pub fn slot_address(&mut self, mode: Mode, slot: SlotId) -> ExprId {
        self.intern(Expr::new(Op::Slot(slot), mode, &[]))
    }

    /// An operation whose result has the mode of its operand.
    pub fn unary(&mut self, op: Op, operand: ExprId) -> ExprId {
        self.convert(op, self[operand].mode, operand)
    }

    /// An operation from one operand to a result of `mode`.
    pub fn convert(&mut self, op: Op, mode: Mode, operand: ExprId) -> ExprId {
        self.intern(Expr::new(op, mode, &[operand]))
    }

    /// An operation whose result has the mode of its operands.
    pub fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.flagged(op, Flags::NONE, left, right)
    }

    /// As [`Function::binary`], with flags.
    pub fn flagged(&mut self, op: Op, flags: Flags, left: ExprId, right: ExprId) -> ExprId {
        self.intern(Expr::new(op, self[left].mode, &[left, right]).with_flags(flags))
    }

    /// As [`Function::binary`], with a constant on the right.
    pub fn binary_int(&mut self, op: Op, left: ExprId, right: i64) -> ExprId {
        let right = self.int(self[left].mode, right);
        self.binary(op, left, right)
    }

    /// A comparison that gives 0 or 1 as an `i32`, the usual mode of truth values; of SIMD values, a mask.
    pub fn cmp(&mut self, cond: Cond, left: ExprId, right: ExprId) -> ExprId {
        let compared = self[left].mode;
        let mode = if compared.is_simd() { compared.as_integers() } else { Mode::I32 };
        self.intern(Expr::new(Op::Cmp(cond), mode, &[left, right]))
    }

    /// `then` if `condition` is not zero, else `otherwise`.
    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        self.intern(Expr::new(Op::Select, self[then].mode, &[condition, then, otherwise]))
    }

    /// The memory at an address.
    pub fn load(&mut self, mode: Mode, address: ExprId, mem: Mem) -> ExprId {
        let mem = self.intern_mem(mem);
        self.intern(Expr::new(Op::Load(mem), mode, &[address]))
    }

    /// The register, if the tree is just that.
    #[inline]
    pub fn as_reg(&self, expr: ExprId) -> Option<Reg> {
        if let Op::Reg(reg) = self[expr].op { Some(reg) } else { None }
    }

    /// The sign-extended value, if the tree is an integer constant.
    #[inline]
    pub fn as_int(&self, expr: ExprId) -> Option<i64> {
        if let Op::Int(value) = self[expr].op { Some(value) } else { None }
    }

    /// Splits `base + constant`; any other tree is its own base, with offset 0.
    pub fn split_offset(&self, address: ExprId) -> (ExprId, i64) {
        match (self[address].op, self[address].operands()) {
            (Op::Add, &[base, offset]) => self.as_int(offset).map_or((address, 0), |offset| (base, offset)),
            _ => (address, 0),
        }
    }

    /// `base + offset`, or `base` for offset 0.
    pub fn with_offset(&mut self, base: ExprId, offset: i64) -> ExprId {
        if self[base].mode.wrap(offset) == 0 { base } else { self.binary_int(Op::Add, base, offset) }
    }

    /// The number of nodes in the tree.
    #[inline]
    pub fn tree_size(&self, expr: ExprId) -> usize {
        self.summaries[expr.index()].size.into()
    }

    #[inline]
    fn contains(&self, expr: ExprId, contents: u8) -> bool {
        self.summaries[expr.index()].contents & contents != 0
    }

    /// Whether the tree reads a register.
    #[inline]
    pub fn has_register(&self, expr: ExprId) -> bool {
        self.contains(expr, REGISTER)
    }

    /// Whether the tree reads memory.
    #[inline]
    pub fn has_load(&self, expr: ExprId) -> bool {
        self.contains(expr, LOAD)
    }

    /// Whether the tree reads volatile memory.
    #[inline]
    pub fn has_volatile(&self, expr: ExprId) -> bool {
        self.contains(expr, VOLATILE)
    }

    /// Whether the tree has a division whose divisor is not a harmless constant.
    #[inline]
    pub fn has_unsafe_division(&self, expr: ExprId) -> bool {
        self.contains(expr, UNSAFE_DIVISION)
    }

    /// Whether the tree has the address of a slot.
    #[inline]
    pub(crate) fn has_slot(&self, expr: ExprId) -> bool {
        self.contains(expr, SLOT)
    }

    /// Whether the tree has a `freeze`, so that evaluating it twice may give two values.
    #[inline]
    pub fn has_freeze(&self, expr: ExprId) -> bool {
        self.contains(expr, FREEZE)
    }

    /// Whether the tree gives a value from its registers alone: no load, no error, no `freeze`.
    #[inline]
    pub fn is_speculatable(&self, expr: ExprId) -> bool {
        !self.contains(expr, LOAD | UNSAFE_DIVISION | FREEZE)
    }

    /// The same as [`Function::is_speculatable`].
    pub fn is_total(&self, expr: ExprId) -> bool {
        self.is_speculatable(expr)
    }

    /// One more than the largest index of an expression.
    pub fn expr_bound(&self) -> usize {
        self.summaries.len()
    }
}

impl Index<ExprId> for Function {
    type Output = Expr;

    #[inline]
    fn index(&self, id: ExprId) -> &Expr {
        &self.exprs.values[id.index()]
    }
}

impl Index<MemId> for Function {
    type Output = Mem;

    #[inline]
    fn index(&self, id: MemId) -> &Mem {
        &self.mems.values[id.index()]
    }
}
