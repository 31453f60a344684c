//! Turns forms back into flat instructions, with no flags and so no new poison.

use super::bounds::extreme_op;
use super::{Atom, AtomId, Atoms, Form};
use crate::rtl::{Expr, ExprId, Function, HashMap, Inst, Mode, Op, Origin};

/// Collects the instructions for one place, and computes nothing twice.
#[derive(Default)]
pub(crate) struct Emitter {
    /// What to insert, in order.
    pub(crate) code: Vec<Inst>,
    origin: Origin,
    computed: HashMap<ExprId, ExprId>,
}

impl Emitter {
    pub(crate) fn new(origin: Origin) -> Emitter {
        Emitter { origin, ..Emitter::default() }
    }

    /// A leaf that holds the value of a flat tree.
    pub(crate) fn leaf(&mut self, func: &mut Function, tree: ExprId) -> ExprId {
        if func[tree].is_leaf() {
            return tree;
        }
        *self.computed.entry(tree).or_insert_with(|| {
            let reg = func.new_reg(func[tree].mode);
            self.code.push(Inst::set(reg, tree).at(self.origin));
            func.reg(reg)
        })
    }

    /// A leaf that holds the value of any tree.
    pub(crate) fn tree(&mut self, func: &mut Function, tree: ExprId) -> ExprId {
        let flat = func.map_operands(tree, |func, operand| self.tree(func, operand));
        self.leaf(func, flat)
    }

    pub(crate) fn binary(&mut self, func: &mut Function, op: Op, left: ExprId, right: ExprId) -> ExprId {
        let is_backwards = op.is_commutative() && func.as_int(left).is_some();
        let tree = if is_backwards { func.binary(op, right, left) } else { func.binary(op, left, right) };
        self.leaf(func, tree)
    }

    /// As [`Emitter::binary`], with a constant on the right.
    pub(crate) fn binary_int(&mut self, func: &mut Function, op: Op, left: ExprId, right: i64) -> ExprId {
        let tree = func.binary_int(op, left, right);
        self.leaf(func, tree)
    }

    /// A leaf that is never poison, and equals `leaf` unless that is.
    pub(crate) fn frozen(&mut self, func: &mut Function, leaf: ExprId) -> ExprId {
        if !func.has_register(leaf) {
            return leaf;
        }
        let tree = func.unary(Op::Freeze, leaf);
        let frozen = self.leaf(func, tree);
        self.computed.insert(func.unary(Op::Freeze, frozen), frozen);
        frozen
    }

    pub(crate) fn offset(&mut self, func: &mut Function, leaf: ExprId, by: i64) -> ExprId {
        let tree = match func.as_int(leaf) {
            Some(value) => func.int(func[leaf].mode, value.wrapping_add(by)),
            None => func.with_offset(leaf, by),
        };
        self.leaf(func, tree)
    }

    pub(crate) fn scaled(&mut self, func: &mut Function, leaf: ExprId, factor: i64) -> ExprId {
        let mode = func[leaf].mode;
        let tree = match mode.wrap(factor) {
            1 => leaf,
            -1 => func.unary(Op::Neg, leaf),
            factor if factor > 0 && factor.count_ones() == 1 => func.binary_int(Op::Shl, leaf, factor.ilog2().into()),
            factor => func.binary_int(Op::Mul, leaf, factor),
        };
        self.leaf(func, tree)
    }

    /// A leaf extended or truncated to `mode`.
    pub(crate) fn resized(&mut self, func: &mut Function, leaf: ExprId, mode: Mode, signed: bool) -> ExprId {
        let from = func[leaf].mode;
        let tree = match func.as_int(leaf) {
            _ if from == mode => leaf,
            Some(value) => func.int(mode, if signed { value } else { from.unsigned(value) as i64 }),
            None if from > mode => func.convert(Op::Trunc, mode, leaf),
            None => func.convert(if signed { Op::SExt } else { Op::ZExt }, mode, leaf),
        };
        self.leaf(func, tree)
    }

    /// A leaf that holds the low bits of a form. Older terms are summed first, so that their sum can
    /// leave an enclosing loop, and terms with one coefficient share its multiplication.
    pub(crate) fn form(&mut self, func: &mut Function, atoms: &Atoms, form: &Form, mode: Mode) -> ExprId {
        let form = form.wrapped(mode);
        let mut terms = form.terms.to_vec();
        let oldest_alike = |size: u64| {
            let alike = form.terms.iter().filter(|term| term.1.unsigned_abs() == size);
            alike.map(|term| atoms.place(term.0)).max()
        };
        terms
            .sort_by_key(|&(atom, by)| (oldest_alike(by.unsigned_abs()), by.unsigned_abs(), atoms.place(atom), by < 0));
        let mut parts = Vec::new();
        for alike in terms.chunk_by(|a, b| a.1.unsigned_abs() == b.1.unsigned_abs()) {
            let leaves: Vec<_> = alike.iter().map(|&(atom, by)| (self.atom(func, atoms, atom, mode), by < 0)).collect();
            let (sum, negative) = self.signed_sum(func, &leaves);
            parts.push((self.scaled(func, sum, alike[0].1.wrapping_abs()), negative));
        }
        if parts.is_empty() {
            return func.int(mode, form.constant);
        }
        match self.signed_sum(func, &parts) {
            (sum, false) => self.offset(func, sum, form.constant),
            (sum, true) if form.constant == 0 => self.scaled(func, sum, -1),
            (sum, true) => {
                let constant = func.int(mode, form.constant);
                self.binary(func, Op::Sub, constant, sum)
            }
        }
    }

    /// Adds leaves, each marked if it is to be negated. The sum is marked likewise.
    fn signed_sum(&mut self, func: &mut Function, parts: &[(ExprId, bool)]) -> (ExprId, bool) {
        parts[1..].iter().fold(parts[0], |(sum, sum_negative), &(part, negative)| match (sum_negative, negative) {
            (true, false) => (self.binary(func, Op::Sub, part, sum), false),
            (false, true) => (self.binary(func, Op::Sub, sum, part), false),
            _ => (self.binary(func, Op::Add, sum, part), negative),
        })
    }

    fn atom(&mut self, func: &mut Function, atoms: &Atoms, id: AtomId, mode: Mode) -> ExprId {
        let (leaf, signed) = match atoms.get(id) {
            &Atom::Leaf { leaf, signed } => (leaf, signed),
            Atom::Product(factors) => {
                let mut factors = factors.clone();
                factors.sort_by_key(|&factor| atoms.place(factor));
                let first = self.atom(func, atoms, factors[0], mode);
                return factors[1..].iter().fold(first, |product, &factor| {
                    let factor = self.atom(func, atoms, factor, mode);
                    self.binary(func, Op::Mul, product, factor)
                });
            }
            Atom::Extended { form, from, signed } => (self.form(func, atoms, form, mode.min(*from)), *signed),
            Atom::Extreme { forms, greater, signed, mode } => {
                let [first, second] = forms.each_ref().map(|form| self.form(func, atoms, form, *mode));
                (self.binary(func, extreme_op(*greater, *signed), first, second), *signed)
            }
            Atom::Quotient { form, divisor, mode } => {
                let dividend = self.form(func, atoms, form, *mode);
                let (op, by) =
                    if divisor.is_power_of_two() { (Op::LShr, divisor.ilog2().into()) } else { (Op::UDiv, *divisor) };
                let by = func.constant(*mode, by);
                (self.binary(func, op, dividend, by), false)
            }
            Atom::Cell { address, address_mode, mode, mem, signed } => {
                let base = self.form(func, atoms, &address.symbolic(), *address_mode);
                let address = func.with_offset(base, address.constant);
                let load = func.intern(Expr::new(Op::Load(*mem), *mode, &[address]));
                (self.leaf(func, load), *signed)
            }
        };
        self.resized(func, leaf, mode, signed)
    }
}
