//! Leaves one operation in each instruction, and only operations that some pattern has.
//!
//! As in flat form, an address may stay `base + constant` and a condition may stay a comparison.

use std::cmp::Ordering;

use crate::passes::Context;
use crate::passes::rule::{Named, rule, sub_rule};
use crate::passes::scalar::overflow;
use crate::rtl::{
    Cond, Dest, Evaluated, Expr, ExprId, Flags, Function, IdMap, Inst, InstId, InstKind, Mode, Op, Origin, Reg,
    evaluate,
};
use crate::target::Target;

/// How deeply expansions may use one another. Only a target that lacks basic operations gets there.
const DEEPEST_EXPANSION: u32 = 8;

pub(super) struct Legaliser<'a> {
    pub(super) func: &'a mut Function,
    pub(super) target: &'a Target,
    /// The instructions of the block so far.
    out: Vec<InstId>,
    origin: Origin,
    pub(super) precise: bool,
    /// Whether tests of overflow may be left for the target's patterns.
    keeps_overflow: bool,
    /// Whether zeros may be counted in float registers.
    pub(super) counts_by_floats: bool,
    depth: u32,
    expansions: u64,
    /// Where the target has no condition flags, the integer that stands for each flags register.
    shadows: Option<IdMap<Reg, Option<Reg>>>,
}

/// Returns whether anything changed.
pub(super) fn run(func: &mut Function, cx: &mut Context<'_>) -> bool {
    let target = cx.target;
    let lacks_flags = target.abi().is_some() && !target.has_pattern(Op::Compare, Mode::Flags, Mode::I32);
    let shadows = (lacks_flags && !passes_flags_around(func)).then(IdMap::default);
    let (origin, keeps_overflow) = (Origin::default(), overflow::may_stay(cx));
    let allows_floats = cx.backend_follows && !cx.globals[func.symbol].attributes.no_implicit_float;
    let counts_by_floats = allows_floats && target.can_read_exponents();
    let mut this = Legaliser {
        func,
        target,
        out: Vec::new(),
        origin,
        precise: false,
        keeps_overflow,
        counts_by_floats,
        depth: 0,
        expansions: 0,
        shadows,
    };
    let mut changed = false;
    for place in 0..this.func.layout().len() {
        let block = this.func.layout()[place];
        let mut old = std::mem::take(&mut this.func[block].insts);
        for id in old.drain(..) {
            let before = this.out.len();
            changed |= this.instruction(id) | (this.out.len() > before + 1);
        }
        this.func[block].insts = std::mem::replace(&mut this.out, old);
    }
    cx.count("expanded", this.expansions);
    changed
}

/// Whether flags cross the bounds of the function, where no integer can stand in for them.
fn passes_flags_around(func: &Function) -> bool {
    let is_flags = |reg: Reg| func[reg].mode() == Mode::Flags;
    let crosses = |inst: &Inst| {
        let mut sets_flags = false;
        inst.for_each_dest(|dest| sets_flags |= dest.reg().is_some_and(is_flags));
        let is_set = matches!(inst.kind, InstKind::Set { .. } | InstKind::Parallel(_));
        !is_set && (sets_flags || inst.any_tree(|tree| func[tree].mode == Mode::Flags))
    };
    func.regs().any(is_flags)
        && (func.signature.params.iter().any(|param| is_flags(param.reg))
            || func.all_insts().any(|(_, id)| crosses(&func[id])))
}

/// Instructions.
impl Legaliser<'_> {
    /// Appends an instruction, after those that it needs. Returns whether it was rewritten.
    fn instruction(&mut self, id: InstId) -> bool {
        let (func, inst) = (&*self.func, &self.func[id]);
        let is_foreign = |tree| self.target.abi().is_none() && self.target.has_unknown_mode(func, tree);
        if Target::has_lanes(func, inst) || inst.any_tree(is_foreign) || matches!(inst.kind, InstKind::Jump(_)) {
            self.out.push(id);
            return false;
        }
        (self.origin, self.precise) = (inst.origin, inst.precise);
        let mut new = inst.clone();
        match &mut new.kind {
            InstKind::Set { dest, src } => (*dest, *src) = self.set(*dest, *src),
            InstKind::Parallel(sets) => return self.parallel(id, sets),
            InstKind::Branch { condition, .. } => *condition = self.condition(*condition),
            InstKind::Table { index: tree, .. } | InstKind::IndirectJump { address: tree, .. } => {
                *tree = self.pointer(*tree);
            }
            InstKind::Call(call) => {
                call.callee = self.in_pointer_mode(call.callee);
                new.map_trees(|tree| self.leaf(tree));
            }
            InstKind::Frame(_) => new.map_trees(|tree| self.register(tree)),
            _ => new.map_trees(|tree| self.leaf(tree)),
        }
        self.out.push(id);
        let changed = new.kind != self.func[id].kind;
        self.func[id] = new;
        changed
    }

    fn set(&mut self, dest: Dest, src: ExprId) -> (Dest, ExprId) {
        match dest {
            Dest::Mem { address, mem } => {
                let src = self.leaf(src);
                (Dest::Mem { address: self.address(address), mem }, src)
            }
            Dest::Low(reg) => {
                let (low, whole) = (self.leaf(src), self.func.reg(reg));
                let kept = self.with_int(Op::And, whole, !self.func[src].mode.mask() as i64);
                let low = self.resize(Op::ZExt, self.func[reg].mode(), low);
                (Dest::Reg(reg), self.binary(Op::Or, kept, low))
            }
            Dest::Reg(reg) => (Dest::Reg(self.stand_in(reg)), self.flat(src)),
            _ => (dest, src),
        }
    }

    /// Reads everything first, then writes one place at a time; the first write keeps the clobbers.
    fn parallel(&mut self, id: InstId, sets: &mut [(Dest, ExprId)]) -> bool {
        for (dest, src) in sets.iter_mut() {
            (*dest, *src) = self.set(*dest, *src);
            *src = self.emit_copy(*src);
        }
        sets.sort_by_key(|set| set.0.reg().is_some());
        let clobbers = self.func[id].clobbers;
        for (index, &(dest, src)) in sets.iter().enumerate() {
            let mut inst = Inst::from(InstKind::Set { dest, src }).at(self.origin);
            inst.precise = self.precise && dest.reg().is_none();
            inst.clobbers = if index == 0 { clobbers } else { inst.clobbers };
            self.out.push(self.func.new_inst(inst));
        }
        self.func.free_inst(id);
        true
    }

    fn stand_in(&mut self, reg: Reg) -> Reg {
        match &mut self.shadows {
            Some(shadows) if self.func[reg].mode() == Mode::Flags => {
                *shadows[reg].get_or_insert_with(|| self.func.new_reg(Mode::I32))
            }
            _ => reg,
        }
    }
}

/// Trees of the input.
impl Legaliser<'_> {
    /// The same value as a leaf, or as one native operation on leaves.
    fn flat(&mut self, tree: ExprId) -> ExprId {
        let mut expr = self.func[tree];
        let pointer_mode = self.target.pointer_mode();
        match expr.op {
            Op::Reg(reg) => {
                let reg = self.stand_in(reg);
                return self.func.reg(reg);
            }
            Op::Symbol(_) | Op::Slot(_) | Op::Pool(_) if expr.mode != pointer_mode => {
                let address = self.func.intern(Expr::new(expr.op, pointer_mode, &[]));
                return self.resize(Op::ZExt, expr.mode, address);
            }
            _ if expr.is_leaf() => return tree,
            _ => {}
        }
        for index in 0..expr.operands().len() {
            let operand = expr.operand(index);
            expr.operands_mut()[index] = match (expr.op, index) {
                (Op::Load(_), _) => self.address(operand),
                (Op::Select, 0) => self.condition(operand),
                _ => self.leaf(operand),
            };
        }
        if self.shadows.is_some() {
            match expr.op {
                Op::Compare => return sub_rule("flags as an integer", self.outcome(expr.operand(0), expr.operand(1))),
                Op::Test(cond) => {
                    return sub_rule("a test of that integer", self.test_outcome(cond, expr.mode, expr.operand(0)));
                }
                _ if expr.mode == Mode::Flags => expr.mode = Mode::I32,
                _ => {}
            }
        }
        if expr.op.tests_overflow()
            && !(self.keeps_overflow && self.is_native(&expr))
            && let Some(spelt) = self.func.spell_overflow(&expr, self.target.widest_int())
        {
            return sub_rule("overflow by comparison", self.flat(spelt));
        }
        let simplest = self.simplified(expr);
        if simplest == self.func[tree] && self.is_native(&simplest) { tree } else { self.native(simplest) }
    }

    fn leaf(&mut self, tree: ExprId) -> ExprId {
        let flat = self.flat(tree);
        self.emit(flat)
    }

    fn register(&mut self, tree: ExprId) -> ExprId {
        let flat = self.flat(tree);
        if self.func.as_reg(flat).is_some() { flat } else { self.emit_copy(flat) }
    }

    fn pointer(&mut self, tree: ExprId) -> ExprId {
        let leaf = self.leaf(tree);
        self.resize(Op::ZExt, self.target.pointer_mode(), leaf)
    }

    /// A fixed address in the mode of pointers. RTL text makes one an `i64` unless told otherwise.
    fn in_pointer_mode(&mut self, tree: ExprId) -> ExprId {
        let (pointer_mode, (base, offset)) = (self.target.pointer_mode(), self.func.split_offset(tree));
        let op = self.func[base].op;
        if self.func[tree].mode <= pointer_mode || !matches!(op, Op::Symbol(_) | Op::Slot(_) | Op::Pool(_)) {
            return tree;
        }
        let base = self.func.intern(Expr::new(op, pointer_mode, &[]));
        self.func.with_offset(base, offset)
    }

    fn address(&mut self, tree: ExprId) -> ExprId {
        if let Some((plain, mask)) = self.func.split_mask(tree) {
            let (plain, mask) = (self.address(plain), self.leaf(mask));
            return self.func.binary(Op::Masked, plain, mask);
        }
        let tree = self.in_pointer_mode(tree);
        let has_offset = self.func.split_offset(tree).0 != tree;
        if has_offset && self.func[tree].mode == self.target.pointer_mode() {
            self.flat(tree)
        } else {
            self.pointer(tree)
        }
    }

    fn condition(&mut self, tree: ExprId) -> ExprId {
        let flat = self.flat(tree);
        if matches!(self.func[flat].op, Op::Cmp(_) | Op::Test(_)) {
            return flat;
        }
        let leaf = self.emit(flat);
        let mode = self.func[leaf].mode;
        if self.target.has_pattern(Op::Cmp(Cond::Ne), Mode::I32, mode) {
            leaf
        } else {
            self.resize(Op::ZExt, mode.max(Mode::I32), leaf)
        }
    }

    /// The one spelling that patterns are written for.
    fn simplified(&mut self, expr: Expr) -> Expr {
        self.respelt(expr).map_or(expr, Named::apply)
    }

    fn respelt(&mut self, mut expr: Expr) -> Option<Named<Expr>> {
        let func = &mut *self.func;
        let &[left, right] = expr.operands() else {
            let is_signed_too = expr.flags.contains(Flags::NNEG);
            let from = func[expr.operand(0)].mode;
            return match expr.op {
                Op::ZExt if is_signed_too && self.target.extension_is_free(Op::SExt, from, expr.mode) => {
                    rule("zext.nneg as sext", Expr::new(Op::SExt, expr.mode, expr.operands()))
                }
                Op::UToF if is_signed_too => rule("utof.nneg as stof", Expr::new(Op::SToF, expr.mode, expr.operands())),
                _ => None,
            };
        };
        if expr.op.is_commutative() && func.as_int(left).is_some() && func.as_int(right).is_none() {
            expr.operands_mut().reverse();
            return rule("an immediate goes to the right", self.simplified(expr));
        }
        match (expr.op, func.as_int(right)) {
            (Op::Or, _) if expr.flags.contains(Flags::DISJOINT) => {
                rule("or.disjoint as add", Expr::new(Op::Add, expr.mode, &[left, right]))
            }
            (Op::Sub, Some(value)) => rule(
                "sub of c as add",
                Expr::new(Op::Add, expr.mode, &[left, func.int(expr.mode, value.wrapping_neg())]),
            ),
            (Op::Sub, _) if func.as_int(left) == Some(0) => {
                rule("sub from 0 as neg", Expr::new(Op::Neg, expr.mode, &[right]))
            }
            (Op::Mul, Some(value)) if expr.mode.unsigned(value).is_power_of_two() => {
                let count = func.int(expr.mode, value.trailing_zeros().into());
                rule("mul by 2^n as shl", Expr::new(Op::Shl, expr.mode, &[left, count]))
            }
            _ => None,
        }
    }

    /// The bits of an integer that stands for the flags of a comparison.
    fn outcome(&mut self, left: ExprId, right: ExprId) -> ExprId {
        let (one, nan) = (1f64.to_bits(), f64::NAN.to_bits());
        let samples: [(Cond, Mode, [u64; 2]); 3] = if self.func[left].mode.is_float() {
            [(Cond::FEq, Mode::F64, [0, 0]), (Cond::FLt, Mode::F64, [0, one]), (Cond::FUno, Mode::F64, [0, nan])]
        } else {
            [(Cond::Eq, Mode::I64, [0, 0]), (Cond::Lt, Mode::I64, [u64::MAX, 0]), (Cond::Ltu, Mode::I64, [0, u64::MAX])]
        };
        let parts = samples.map(|(cond, mode, operands)| {
            let holds = self.compare(cond, left, right);
            self.with_int(Op::Mul, holds, bits_of(Op::Compare, Mode::Flags, mode, &operands).unwrap_or(0) as i64)
        });
        let both = self.binary(Op::Or, parts[0], parts[1]);
        self.binary(Op::Or, both, parts[2])
    }

    /// Each condition asks whether any, or none, of some bits of an outcome is set.
    fn test_outcome(&mut self, cond: Cond, mode: Mode, outcome: ExprId) -> ExprId {
        let holds = |bits| bits_of(Op::Test(cond), Mode::I32, Mode::Flags, &[bits]) == Some(1);
        let mask = (0..8).map(|bit| 1 << bit).filter(|&bit| holds(bit) != holds(0)).sum::<u64>();
        let (masked, zero) = (self.with_int(Op::And, outcome, mask as i64), self.func.int(Mode::I32, 0));
        self.native(Expr::new(Op::Cmp(if holds(0) { Cond::Eq } else { Cond::Ne }), mode, &[masked, zero]))
    }
}

fn bits_of(op: Op, mode: Mode, from: Mode, operands: &[u64]) -> Option<u64> {
    if let Evaluated::Value(bits) = evaluate(op, Flags::NONE, mode, from, operands) { Some(bits) } else { None }
}

/// Building new code. Each method takes leaves and gives a leaf.
impl Legaliser<'_> {
    fn is_native(&self, expr: &Expr) -> bool {
        let first = self.func[expr.operand(0)].mode;
        // SIMD operations have been through a legaliser of their own.
        expr.mode.is_simd() || first.is_simd() || self.target.has_pattern(expr.op, expr.mode, first)
    }

    /// A node over leaves as a leaf or one native operation; failing that, as it is.
    fn native(&mut self, expr: Expr) -> ExprId {
        if self.is_native(&expr) || self.depth == DEEPEST_EXPANSION {
            return self.func.intern(expr);
        }
        let start = self.out.len();
        self.depth += 1;
        self.expansions += 1;
        let expanded = self.expand_int(&expr).or_else(|| self.expand_float(&expr));
        self.depth -= 1;
        let Some(leaf) = expanded.map(Named::apply) else { return self.func.intern(expr) };
        // The last step can write straight to the destination.
        match self.out.last().and_then(|&last| Some((last, self.func[last].as_plain_set()?))) {
            Some((last, (reg, src))) if self.func.reg(reg) == leaf && self.out.len() > start => {
                self.out.pop();
                self.func.free_inst(last);
                src
            }
            _ => leaf,
        }
    }

    pub(super) fn emit(&mut self, tree: ExprId) -> ExprId {
        if self.func[tree].is_leaf() { tree } else { self.emit_copy(tree) }
    }

    fn emit_copy(&mut self, tree: ExprId) -> ExprId {
        let reg = self.func.new_reg(self.func[tree].mode);
        let mut inst = Inst::set(reg, tree).at(self.origin);
        inst.precise = self.precise && (self.func.has_load(tree) || self.func.has_unsafe_division(tree));
        self.out.push(self.func.new_inst(inst));
        self.func.reg(reg)
    }

    pub(super) fn op(&mut self, op: Op, mode: Mode, operands: &[ExprId]) -> ExprId {
        if let [operand] = *operands
            && let Some(value) = self.func.as_int(operand)
            && let Some(bits) = bits_of(op, mode, self.func[operand].mode, &[self.func[operand].mode.unsigned(value)])
        {
            return self.func.constant(mode, bits);
        }
        let simplest = self.simplified(Expr::new(op, mode, operands));
        let flat = self.native(simplest);
        self.emit(flat)
    }

    pub(super) fn unary(&mut self, op: Op, operand: ExprId) -> ExprId {
        self.op(op, self.func[operand].mode, &[operand])
    }

    pub(super) fn binary(&mut self, op: Op, left: ExprId, right: ExprId) -> ExprId {
        self.op(op, self.func[left].mode, &[left, right])
    }

    pub(super) fn with_int(&mut self, op: Op, left: ExprId, right: i64) -> ExprId {
        let right = self.func.int(self.func[left].mode, right);
        self.binary(op, left, right)
    }

    pub(super) fn compare(&mut self, cond: Cond, left: ExprId, right: ExprId) -> ExprId {
        self.op(Op::Cmp(cond), Mode::I32, &[left, right])
    }

    /// `then` if `cond` holds between the `compared` values, else `otherwise`.
    pub(super) fn choose(&mut self, cond: Cond, compared: [ExprId; 2], then: ExprId, otherwise: ExprId) -> ExprId {
        let holds = self.compare(cond, compared[0], compared[1]);
        self.op(Op::Select, self.func[then].mode, &[holds, then, otherwise])
    }

    /// The next mode in which narrower integers can be worked on, if the target has one.
    pub(super) fn wider(&self, mode: Mode) -> Option<Mode> {
        [Mode::I32, self.target.widest_int()].into_iter().find(|&wide| wide > mode)
    }

    /// The integer mode that holds the bits of a value, if the target has it.
    pub(super) fn bits_mode(&self, mode: Mode) -> Option<Mode> {
        let bits = Mode::int_with_bits(mode.bits())?;
        (bits == mode || mode.is_float() && bits <= self.target.widest_int()).then_some(bits)
    }

    /// An integer in another mode, widened by `extension` if that is wider.
    pub(super) fn resize(&mut self, extension: Op, mode: Mode, value: ExprId) -> ExprId {
        match mode.cmp(&self.func[value].mode) {
            Ordering::Less => self.op(Op::Trunc, mode, &[value]),
            Ordering::Equal => value,
            Ordering::Greater => self.op(extension, mode, &[value]),
        }
    }
}
