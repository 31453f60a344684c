//! Builds SIMD code out of the operations that the target has.
//!
//! Asked for `abs %v` on a machine without one, the [`SimdBuilder`] gives
//!
//! ```text
//! %n = sub 0, %v
//! %a = smax %v, %n
//! ```
//!
//! It tries a pattern, then an identity (`identities.rs`), then the operation in a wider or narrower mode
//! (`resize.rs`), then a long way round (`detours.rs`), and last one element at a time (`scalars.rs`). The vectorisers price what it builds, so
//! all that they know of a machine comes from its patterns.

mod detours;
mod identities;
mod resize;
mod scalars;
mod simplify;

pub(crate) use identities::regrouped;
pub(crate) use scalars::beside_scratch;

use crate::passes::rule::{Named, Trial};
use crate::rtl::{Expr, ExprId, Flags, Function, Globals, HashMap, Inst, Mem, Mode, Op, Origin, Reg, SlotId};
use crate::target::{Action, Cost, Target};

/// How deeply one missing operation may be written in terms of others that are missing.
const DEEPEST_EXPANSION: usize = 6;

/// An instruction that is in no block yet, with the cost of its pattern.
#[derive(Clone)]
pub(crate) struct Priced {
    pub(crate) inst: Inst,
    pub(crate) cost: Cost,
}

/// Each method takes leaves and gives a leaf. Every register that it makes is set once.
pub(crate) struct SimdBuilder<'a> {
    pub(crate) func: &'a mut Function,
    pub(crate) target: &'a Target,
    globals: &'a Globals,
    /// For the instructions that follow.
    pub(crate) origin: Origin,
    code: Vec<Priced>,
    /// The place in `code` of each tree, and of each register. Entries outlive a rollback, so check them.
    place_of_tree: HashMap<ExprId, usize>,
    place_of_reg: HashMap<Reg, usize>,
    /// The operations being expanded, each with the modes of its result and first operand.
    expanding: Vec<(Op, Mode, Mode)>,
    /// The place in `code` of the first load that no store has followed.
    loads_hold_from: usize,
    samples: HashMap<Mode, [Reg; 2]>,
    /// Stack memory for elements that cannot move any other way.
    buffer: Option<SlotId>,
    /// Where lanes that are masked off go. They still name their own object, so alias analysis does not see
    /// them touch this slot, and nothing that matters may be kept in it.
    scratch: Option<SlotId>,
}

impl<'a> SimdBuilder<'a> {
    pub(crate) fn new(func: &'a mut Function, target: &'a Target, globals: &'a Globals) -> Self {
        SimdBuilder {
            func,
            target,
            globals,
            origin: Origin::default(),
            code: Vec::new(),
            place_of_tree: HashMap::default(),
            place_of_reg: HashMap::default(),
            expanding: Vec::new(),
            loads_hold_from: 0,
            samples: HashMap::default(),
            buffer: None,
            scratch: None,
        }
    }

    /// The code built since the last call. Later code shares no value with it, unless it is given one.
    pub(crate) fn take_code(&mut self) -> Vec<Priced> {
        self.place_of_tree.clear();
        self.place_of_reg.clear();
        std::mem::take(&mut self.code)
    }

    /// Whether any element has had to go through the stack, which no gain makes up for.
    pub(crate) fn has_used_stack(&self) -> bool {
        self.buffer.is_some() || self.scratch.is_some()
    }

    pub(crate) fn mode_of(&self, value: ExprId) -> Mode {
        self.func[value].mode
    }

    /// Any operation, on scalars too, in modes that the target's registers hold.
    pub(crate) fn build(&mut self, expr: Expr) -> ExprId {
        let whole = self.attempt(expr).or_else(|| self.or_roll_back(|builder| builder.detour(expr)).map(Named::apply));
        whole.unwrap_or_else(|| self.scalarise(expr))
    }

    pub(crate) fn op(&mut self, op: Op, mode: Mode, operands: &[ExprId]) -> ExprId {
        self.build(Expr::new(op, mode, operands))
    }

    pub(crate) fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.op(op, self.mode_of(left), &[left, right])
    }

    pub(crate) fn with_int(&mut self, op: Op, left: ExprId, right: i64) -> ExprId {
        let right = self.func.int(self.mode_of(left), right);
        self.binary(op, left, right)
    }

    /// The same bits in another mode of the same width.
    pub(crate) fn cast(&mut self, mode: Mode, value: ExprId) -> ExprId {
        self.op(Op::Bitcast, mode, &[value])
    }

    /// A load, or an extension of one, as a single instruction, if the target has it.
    pub(crate) fn try_load(&mut self, tree: ExprId) -> Option<ExprId> {
        let cost = self.pattern_cost(Action::Value(tree))?;
        Some(self.define(tree, cost))
    }

    pub(crate) fn try_store(&mut self, address: ExprId, mem: Mem, value: ExprId) -> Option<()> {
        let cost = self.pattern_cost(Action::Store(address, value))?;
        self.store_at_cost(address, mem, value, cost);
        Some(())
    }

    pub(crate) fn store_at_cost(&mut self, address: ExprId, mem: Mem, value: ExprId, cost: Cost) {
        let store = Inst::store(address, self.func.intern_mem(mem), value);
        self.code.push(Priced { inst: store.at(self.origin), cost });
    }

    /// A load whose address has no mask.
    pub(crate) fn load(&mut self, mode: Mode, address: ExprId, mem: Mem) -> ExprId {
        let tree = self.func.load(mode, address, mem);
        self.try_load(tree).unwrap_or_else(|| self.define(tree, Cost::SIMPLE * 2))
    }

    /// As [`SimdBuilder::load`], or the same load again if there was one since [`SimdBuilder::forget_loads`].
    pub(crate) fn reuse_load(&mut self, mode: Mode, address: ExprId, mem: Mem) -> ExprId {
        let tree = self.func.load(mode, address, mem);
        let is_fresh = self.place_of_tree.get(&tree).is_some_and(|&place| place >= self.loads_hold_from);
        if is_fresh && let Some(known) = self.known_value(tree) { known } else { self.load(mode, address, mem) }
    }

    pub(crate) fn forget_loads(&mut self) {
        self.loads_hold_from = self.code.len();
    }

    /// Two registers of a mode that hold nothing, for trials.
    pub(crate) fn samples(&mut self, mode: Mode) -> [ExprId; 2] {
        let func = &mut *self.func;
        self.samples.entry(mode).or_insert_with(|| [(); 2].map(|()| func.new_reg(mode))).map(|reg| func.reg(reg))
    }

    /// A store whose address has no mask.
    pub(crate) fn store(&mut self, address: ExprId, mem: Mem, value: ExprId) {
        if self.try_store(address, mem, value).is_none() {
            self.store_at_cost(address, mem, value, Cost::SIMPLE * 2);
        }
    }

    /// The value that a register of the caller's has now.
    pub(crate) fn read(&mut self, reg: Reg) -> ExprId {
        self.define(self.func.reg(reg), Cost::ZERO)
    }

    /// Sets a register of the caller's.
    pub(crate) fn copy(&mut self, reg: Reg, value: ExprId) {
        self.code.push(Priced { inst: Inst::set(reg, value).at(self.origin), cost: Cost::ZERO });
    }

    /// What `build` would cost, if it can do without taking the value apart. No code stays.
    pub(crate) fn trial(&mut self, build: impl FnOnce(&mut Self) -> Option<ExprId>) -> Option<Cost> {
        let (start, rules) = (self.code.len(), Trial::start());
        let built = build(self);
        rules.discard();
        let cost = self.code.drain(start..).fold(Cost::ZERO, |sum, each| sum + each.cost);
        built.map(|_| cost)
    }

    /// Whether one pattern does this operation on these leaves.
    pub(crate) fn is_native(&mut self, expr: Expr) -> bool {
        let tree = self.func.intern(expr);
        self.pattern_cost(Action::Value(tree)).is_some()
    }

    /// The operation without taking any value apart, if that can be done.
    pub(crate) fn attempt(&mut self, expr: Expr) -> Option<ExprId> {
        let first = self.mode_of(expr.operand(0));
        if let Some(simpler) = self.simplify(expr) {
            return Some(simpler.apply());
        }
        let tree = self.func.intern(expr);
        if let Some(known) = self.known_value(tree) {
            return Some(known);
        }
        if !expr.mode.is_simd() && !first.is_simd() {
            let priced_mode = if let Op::Cmp(_) = expr.op { first } else { expr.mode };
            return Some(self.define(tree, self.target.op_cost(expr.op, priced_mode)));
        }
        if let Some(cost) = self.pattern_cost(Action::Value(tree)) {
            return Some(self.define(tree, cost));
        }
        let key = (expr.op, expr.mode, first);
        let is_held = self.target.holds(expr.mode) && self.target.holds(first);
        if !is_held || self.expanding.len() == DEEPEST_EXPANSION || self.expanding.contains(&key) {
            return None;
        }
        self.expanding.push(key);
        let ways = [Self::by_identity, Self::as_integers, Self::doubled, Self::in_halves];
        let value = ways.into_iter().find_map(|way| self.or_roll_back(|builder| way(builder, expr)));
        self.expanding.pop();
        value.map(Named::apply)
    }

    pub(crate) fn try_op(&mut self, op: Op, mode: Mode, operands: &[ExprId]) -> Option<ExprId> {
        self.attempt(Expr::new(op, mode, operands))
    }

    fn try_binary(&mut self, op: Op, left: ExprId, right: ExprId) -> Option<ExprId> {
        self.try_op(op, self.mode_of(left), &[left, right])
    }

    fn try_with_int(&mut self, op: Op, left: ExprId, right: i64) -> Option<ExprId> {
        let right = self.func.int(self.mode_of(left), right);
        self.try_binary(op, left, right)
    }

    fn try_cast(&mut self, mode: Mode, value: ExprId) -> Option<ExprId> {
        self.try_op(Op::Bitcast, mode, &[value])
    }

    fn or_roll_back<T>(&mut self, build: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (start, rules) = (self.code.len(), Trial::start());
        let value = build(self);
        if value.is_none() {
            self.code.truncate(start);
            rules.discard();
        }
        value
    }

    fn pattern_cost(&self, action: Action<ExprId>) -> Option<Cost> {
        self.target.cost_on_leaves(self.func, self.globals, action)
    }

    /// A new register with this tree, whatever the target has.
    pub(crate) fn define(&mut self, tree: ExprId, cost: Cost) -> ExprId {
        let reg = self.func.new_reg(self.mode_of(tree));
        self.place_of_tree.insert(tree, self.code.len());
        self.place_of_reg.insert(reg, self.code.len());
        self.code.push(Priced { inst: Inst::set(reg, tree).at(self.origin), cost });
        self.func.reg(reg)
    }

    /// The register that was given this tree.
    fn known_value(&self, tree: ExprId) -> Option<ExprId> {
        let (reg, src) = self.code.get(*self.place_of_tree.get(&tree)?)?.inst.as_set()?;
        (src == tree).then(|| self.func.reg(reg))
    }

    /// The operation that gave a value built here.
    fn definition(&self, value: ExprId) -> Option<Expr> {
        let wanted = self.func.as_reg(value)?;
        let (reg, src) = self.code.get(*self.place_of_reg.get(&wanted)?)?.inst.as_set()?;
        (reg == wanted).then(|| self.func[src])
    }
}

/// The flags that still hold when an operation is done in another form: those about floats.
pub(crate) fn float_flags(flags: Flags) -> Flags {
    flags & (Flags::NNAN | Flags::NINF | Flags::NSZ | Flags::REASSOC | Flags::CONTRACT)
}
