//! Questions that passes ask before there are instructions. Each is answered by matching a sample
//! against the patterns, so the answers cannot drift from what `select` does.

use smallvec::SmallVec;

use super::memo::{Memo, Question};
use super::pattern::{ModeSet, OpKey};
use super::{Action, Cost, Matcher, Rule, Target, View};
use crate::rtl::{Cond, Expr, ExprId, Extension, Id, MemId, Mode, Op, Reg, Shape, SlotId, Symbol, SymbolId};

/// An address of the form `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AddressShape {
    /// In bytes.
    pub offset: i64,
    /// 0 when there is no index.
    pub scale: u64,
}

/// A few nodes, which belong to no function.
#[derive(Default)]
struct Sample(SmallVec<[Expr; 8]>);

impl Sample {
    fn node(&mut self, op: Op, mode: Mode, operands: &[ExprId]) -> ExprId {
        self.0.push(Expr::new(op, mode, operands));
        ExprId::new(self.0.len() - 1)
    }

    fn reg(&mut self, mode: Mode) -> ExprId {
        self.node(Op::Reg(Reg::new(self.0.len())), mode, &[])
    }

    fn with_int(&mut self, op: Op, left: ExprId, right: i64) -> ExprId {
        let mode = self.expr(left).mode;
        let right = self.node(Op::Int(mode.wrap(right)), mode, &[]);
        self.node(op, if let Op::Cmp(_) = op { Mode::I32 } else { mode }, &[left, right])
    }

    fn load(&mut self, mode: Mode, address: ExprId) -> ExprId {
        self.node(Op::Load(MemId::new(0)), mode, &[address])
    }

    fn matched<'a>(&self, target: &'a Target, actions: &[Action<ExprId>]) -> Option<(&'a Rule, Cost)> {
        let mut matcher = Matcher::new(&target.grammar, self, actions);
        matcher.run().map(|(rule, _)| (target.grammar.rule(rule), matcher.cost(rule)))
    }

    fn cost(&self, target: &Target, action: Action<ExprId>) -> Option<Cost> {
        self.matched(target, &[action]).map(|matched| matched.1)
    }
}

impl View for Sample {
    fn expr(&self, id: ExprId) -> &Expr {
        &self.0[id.index()]
    }

    fn symbol(&self, _: SymbolId) -> Option<&Symbol> {
        None
    }
}

/// An operation that one pattern does on registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Native {
    pub(super) cost: Cost,
    /// The pattern is a call, or has a branch inside.
    is_emulated: bool,
    /// The result is the operand's register as it is.
    #[cfg_attr(not(feature = "backend"), expect(dead_code, reason = "only a backend drops copies"))]
    is_copy: bool,
}

/// The pattern for each operation, mode of result and mode of first operand. SIMD modes are too many for
/// a table, and are matched when they are asked about.
#[derive(Clone, Debug, Default)]
pub(super) struct Operations {
    table: Vec<Option<Native>>,
    modes: ModeSet,
    compares_with_zero_free: bool,
    fuses_compare_and_branch: bool,
    memo: Memo,
}

impl Operations {
    #[inline]
    fn position(op: Op, result: Mode, first: Mode) -> usize {
        (OpKey::of(op).index() * Mode::BASIC.len() + result as usize) * Mode::BASIC.len() + first as usize
    }

    pub(super) fn probe(target: &Target) -> Operations {
        let mut table = vec![None; OpKey::COUNT * Mode::BASIC.len() * Mode::BASIC.len()];
        let mut known = Vec::new();
        let comparisons = Cond::ALL.iter().map(|&cond| Op::Cmp(cond));
        let ops = Op::PLAIN.iter().copied().chain(comparisons).chain([Op::Load(MemId::new(0)), Op::Test(Cond::Eq)]);
        let has_patterns = |op: Op| !target.grammar.forms[0].by_key[OpKey::of(op).index()].is_empty();
        for op in ops.filter(|&op| !op.is_simd_only() && has_patterns(op)) {
            for (result, first) in
                Mode::BASIC.iter().flat_map(|&result| Mode::BASIC.iter().map(move |&first| (result, first)))
            {
                if !is_plausible(op, result, first, target) {
                    continue;
                }
                if let Some(native) = target.match_on_registers(op, result, first) {
                    table[Operations::position(op, result, first)] = Some(native);
                    known.push(result);
                }
            }
        }
        let with_zero = target.branches_alone(|sample, left| sample.with_int(Op::Cmp(Cond::Ne), left, 0));
        Operations {
            table,
            modes: known.into_iter().chain(Mode::SIMD.iter().copied().filter(|&mode| target.holds(mode))).collect(),
            compares_with_zero_free: with_zero || target.grammar.rules.iter().any(|rule| rule.notes.sets_flags),
            fuses_compare_and_branch: target.branches_alone(|sample, left| {
                let right = sample.reg(target.pointer_mode);
                sample.node(Op::Cmp(Cond::Ne), Mode::I32, &[left, right])
            }),
            memo: Memo::default(),
        }
    }

    /// Whether any pattern computes a value of this mode.
    #[inline]
    pub(super) fn knows(&self, mode: Mode) -> bool {
        self.modes.contains(mode)
    }
}

/// Whether verified RTL can have this operation in these modes, near enough to save useless probes.
fn is_plausible(op: Op, result: Mode, first: Mode, target: &Target) -> bool {
    let is_scalar = |mode: Mode| mode.is_int() || mode.is_float();
    match (op, op.shape()) {
        (Op::Compare, _) => result == Mode::Flags && is_scalar(first),
        (Op::Test(_), _) => result.is_int() && first == Mode::Flags,
        (Op::Cmp(cond), _) => result.is_int() && is_scalar(first) && first.is_float() == cond.is_float(),
        _ if op.tests_overflow() => result.is_int() && first.is_int(),
        (_, Shape::IntUnary | Shape::IntBinary) => result.is_int() && first == result,
        (_, Shape::Load) => is_scalar(result) && first == target.pointer_mode,
        (_, Shape::Select) => is_scalar(result) && first.is_int(),
        (_, Shape::Convert) => is_scalar(result) && is_scalar(first) && first != result,
        (_, Shape::Freeze) => is_scalar(result) && first == result,
        _ => result.is_float() && first == result,
    }
}

/// Operations, constants and addresses.
impl Target {
    #[inline]
    pub(super) fn on_registers(&self, op: Op, result: Mode, first: Mode) -> Option<Native> {
        if !result.max(first).is_simd() {
            return self.operations.table[Operations::position(op, result, first)];
        }
        let is_held = self.holds(result) && self.holds(first);
        if is_held && op != Op::Masked { self.match_on_registers(op, result, first) } else { None }
    }

    fn match_on_registers(&self, op: Op, result: Mode, first: Mode) -> Option<Native> {
        let mut sample = Sample::default();
        let rest = match op {
            Op::Select | Op::Blend => result,
            Op::Permute => result.as_integers(),
            Op::Element | Op::Insert => result.element(),
            _ => first,
        };
        let operands = [sample.reg(first), sample.reg(rest), sample.reg(rest)];
        let value = sample.node(op, result, &operands[..op.arity()]);
        let (rule, cost) = sample.matched(self, &[Action::Value(value)])?;
        Some(Native { cost, is_emulated: rule.notes.call || rule.notes.branches, is_copy: rule.text.is_empty() })
    }

    /// Whether a pattern, even a call, does an operation on registers of these modes.
    #[inline]
    pub(crate) fn has_pattern(&self, op: Op, result: Mode, first_operand: Mode) -> bool {
        self.on_registers(op, result, first_operand).is_some()
    }

    /// Whether the pattern for this conversion emits nothing.
    #[cfg(feature = "backend")]
    pub(crate) fn converts_in_place(&self, op: Op, result: Mode, operand: Mode) -> bool {
        self.on_registers(op, result, operand).is_some_and(|native| native.is_copy)
    }

    fn native(&self, op: Op, mode: Mode) -> Option<Native> {
        let get = |result, first| self.on_registers(op, result, first);
        match op.shape() {
            Shape::Compare if mode.is_simd() => get(mode.as_integers(), mode),
            Shape::Convert if mode.is_simd() => {
                let sources =
                    Mode::BASIC.iter().filter_map(|from| from.times(if op == Op::Splat { 1 } else { mode.count() }));
                sources.filter(|&from| from != mode).find_map(|from| get(mode, from))
            }
            Shape::SimdTernary if op == Op::Blend => get(mode, mode.as_integers()),
            Shape::Compare => get(Mode::I32, mode).or_else(|| get(Mode::Flags, mode)),
            Shape::Load => get(mode, self.pointer_mode),
            Shape::Select => get(mode, Mode::I32),
            Shape::Convert => [Mode::I32, Mode::F64]
                .iter()
                .chain(Mode::BASIC)
                .filter(|&&from| from != mode)
                .find_map(|&from| get(mode, from)),
            _ => get(mode, mode),
        }
    }

    /// The cost of one operation on registers, whose result has this mode; for a comparison, whose
    /// operands have. It is an estimate where the machine lacks the operation.
    pub fn op_cost(&self, op: Op, mode: Mode) -> Cost {
        if let Some(native) = self.native(op, mode) {
            return native.cost;
        }
        match op {
            _ if !self.operations.knows(mode) || op.arity() == 0 => Cost::SIMPLE,
            _ if mode < Mode::I32 => self.op_cost(op, Mode::I32) + Cost::SIMPLE,
            Op::Clz | Op::Ctz if self.can_read_exponents() => Cost::SIMPLE * 8,
            Op::Clz | Op::Ctz | Op::Popcount | Op::Bswap => Cost::SIMPLE * 16,
            Op::FMin | Op::FMax | Op::Fract | Op::Recip | Op::RecipSqrt | Op::SMulHigh | Op::UMulHigh => {
                Cost::SIMPLE * 10
            }
            _ if op.is_division() => Cost::SIMPLE * 24,
            _ => Cost::SIMPLE * 3,
        }
    }

    /// Whether the machine does this operation itself: without expansion, a call or a branch. Modes
    /// are as for [`Target::op_cost`].
    pub fn has_op(&self, op: Op, mode: Mode) -> bool {
        self.native(op, mode).is_some_and(|native| !native.is_emulated)
    }

    /// Whether an unsigned integer can become an `f64`, and that its bits, in one instruction each.
    pub(crate) fn can_read_exponents(&self) -> bool {
        let steps =
            [(Op::UToF, Mode::F64, Mode::I32), (Op::UToF, Mode::F64, Mode::I64), (Op::Bitcast, Mode::I64, Mode::F64)];
        steps.iter().all(|&(op, result, from)| self.on_registers(op, result, from).is_some_and(|it| !it.is_emulated))
    }

    /// The cost of putting the constant with these bits in a register.
    pub fn constant_cost(&self, mode: Mode, bits: u64) -> Cost {
        let mut sample = Sample::default();
        let op = match mode {
            _ if mode.is_simd() => Op::Uniform(bits as i64),
            Mode::F32 | Mode::F64 => Op::Float(bits & mode.mask()),
            _ => Op::Int(mode.wrap(bits as i64)),
        };
        let constant = sample.node(op, mode, &[]);
        sample.cost(self, Action::Value(constant)).unwrap_or(Cost::SIMPLE)
    }

    /// Whether the address of a stack slot can be put in a register. If not, no pass may make a slot.
    pub(crate) fn has_slots(&self) -> bool {
        let mut sample = Sample::default();
        let address = sample.node(Op::Slot(SlotId::new(0)), self.pointer_mode, &[]);
        sample.cost(self, Action::Value(address)).is_some()
    }

    /// Whether an integer operation can take this constant as its right operand at no further cost.
    /// A comparison is judged as the condition of a branch.
    pub fn is_legal_immediate(&self, op: Op, mode: Mode, value: i64) -> bool {
        let (memo, key) = (&self.operations.memo, OpKey::of(op).index() as u8);
        memo.answer(Question::Immediate, mode, key, value, || self.matches_immediate(op, mode, value))
    }

    fn matches_immediate(&self, op: Op, mode: Mode, value: i64) -> bool {
        let (op, value) = if op == Op::Sub { (Op::Add, value.wrapping_neg()) } else { (op, value) };
        let mut sample = Sample::default();
        let left = sample.reg(mode);
        let tree = sample.with_int(op, left, value);
        match op {
            Op::Cmp(_) => sample.cost(self, Action::Branch(tree)).is_some(),
            _ => sample.cost(self, Action::Value(tree)).is_some_and(|cost| cost.speed <= self.op_cost(op, mode).speed),
        }
    }

    /// Whether loads and stores of this mode can use such an address.
    pub fn is_legal_address(&self, shape: AddressShape, access: Mode) -> bool {
        let (memo, scale) = (&self.operations.memo, shape.scale.trailing_zeros() as u8);
        (shape.scale == 0 || shape.scale.is_power_of_two())
            && memo.answer(Question::Address, access, scale, shape.offset, || self.matches_address(shape, access))
    }

    fn matches_address(&self, shape: AddressShape, access: Mode) -> bool {
        let (mut sample, mode) = (Sample::default(), self.pointer_mode);
        let mut address = sample.reg(mode);
        if shape.scale != 0 {
            let mut index = sample.reg(mode);
            if shape.scale != 1 {
                index = sample.with_int(Op::Shl, index, shape.scale.ilog2().into());
            }
            address = sample.node(Op::Add, mode, &[address, index]);
        }
        if shape.offset != 0 {
            address = sample.with_int(Op::Add, address, shape.offset);
        }
        let load = sample.load(access, address);
        sample.cost(self, Action::Value(load)).is_some()
    }

    /// Whether a load or store of this mode can also add `step` to its address register.
    pub fn allows_post_increment(&self, access: Mode, step: i64) -> bool {
        self.operations
            .memo
            .answer(Question::PostIncrement, access, 0, step, || self.matches_post_increment(access, step))
    }

    fn matches_post_increment(&self, access: Mode, step: i64) -> bool {
        let mut sample = Sample::default();
        let address = sample.reg(self.pointer_mode);
        let pair = [sample.load(access, address), sample.with_int(Op::Add, address, step)];
        sample.matched(self, &pair.map(Action::Value)).is_some()
    }

    /// Whether a branch on a sum or difference being zero needs no comparison, because arithmetic
    /// sets the flags or because the branch tests the register itself.
    pub fn compares_with_zero_free(&self) -> bool {
        self.operations.compares_with_zero_free
    }

    /// Whether one instruction compares two registers and branches.
    pub fn fuses_compare_and_branch(&self) -> bool {
        self.operations.fuses_compare_and_branch
    }

    fn branches_alone(&self, condition: impl FnOnce(&mut Sample, ExprId) -> ExprId) -> bool {
        let mut sample = Sample::default();
        let left = sample.reg(self.pointer_mode);
        let condition = condition(&mut sample, left);
        sample.cost(self, Action::Branch(condition)).is_some_and(|cost| cost.speed <= Cost::SIMPLE.speed)
    }

    /// Whether this extension or truncation of a value just computed in `from` needs no instruction.
    pub fn extension_is_free(&self, op: Op, from: Mode, to: Mode) -> bool {
        let is_implied = matches!((op, self.upper_bits), (Op::ZExt, Extension::Zero) | (Op::SExt, Extension::Sign));
        (is_implied && (from, to) == (Mode::I32, Mode::I64))
            || self.on_registers(op, to, from).is_some_and(|native| native.cost.speed == 0)
    }
}
