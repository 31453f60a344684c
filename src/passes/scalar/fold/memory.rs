//! Moves constants out of address arithmetic into the offsets of accesses, so that neighbouring
//! accesses share one address, and reads constant data.

use super::Folder;
use crate::passes::rule::{Rewrite, rule, sub_rule};
use crate::rtl::{Expr, ExprId, Flags, MemId, Mode, Op, Reg};
use crate::target::AddressShape;

/// How many operations a constant is pulled through.
const DEPTH: u32 = 4;

impl Folder<'_> {
    /// The address of an access of this mode, simplified.
    pub(super) fn address(&mut self, address: ExprId, access: Mode) -> ExprId {
        let (base, offset) = self.func.split_offset(address);
        if !self.func[base].is_leaf() {
            return self.simplify(address);
        }
        let simpler = self.simplify(base);
        if let Some(value) = self.int(simpler) {
            return sub_rule("[c + d]", self.func.int(self.func[base].mode, value.wrapping_add(offset)));
        }
        let (inner, more) = self.func.split_offset(self.definition(simpler));
        let combined = self.func[base].mode.wrap(offset.wrapping_add(more));
        let fits = || self.target.is_legal_address(AddressShape { offset: combined, scale: 0 }, access);
        if more != 0 && !self.is_increment(simpler) && (!self.func.has_register(inner) || fits()) {
            sub_rule("[(x + c) + d]", self.func.with_offset(inner, combined))
        } else if simpler == base {
            address
        } else {
            self.func.with_offset(simpler, offset)
        }
    }

    /// For a sum that is used only as an address, the same value as `rest + constant`.
    pub(super) fn expose_offset(&mut self, reg: Reg, sum: ExprId) -> Rewrite {
        let (expr, facts) = (self.func[sum], self.regs[reg]);
        if expr.op != Op::Add
            || self.int(expr.operand(1)).is_some()
            || facts.uses != facts.address_uses
            || !self.is_definition(sum)
        {
            return None;
        }
        let offset = self.offset_of(&expr, DEPTH)?;
        if !self.target.is_legal_address(AddressShape { offset, scale: 0 }, facts.access?) {
            return None;
        }
        let rest = self.without_offset(expr, DEPTH);
        rule("a constant taken out of an address", self.func.with_offset(rest, offset))
    }

    /// The definition of an operand, if its constant may be taken out. One from outside the loop
    /// keeps it, as it costs nothing there.
    fn open(&self, operand: ExprId, depth: u32) -> Option<Expr> {
        (depth > 0 && self.is_in_this_loop(operand) && !self.is_increment(operand)).then(|| self.view(operand))
    }

    fn operand_offset(&self, operand: ExprId, depth: u32) -> Option<i64> {
        self.offset_of(&self.open(operand, depth)?, depth - 1)
    }

    /// The constant term of an operation, if it has one.
    fn offset_of(&self, expr: &Expr, depth: u32) -> Option<i64> {
        let offset = match (expr.op, expr.operands()) {
            (Op::Add, &[left, right]) => self.int(right).or_else(|| {
                [left, right].into_iter().filter_map(|term| self.operand_offset(term, depth)).reduce(i64::wrapping_add)
            }),
            (Op::Shl, &[left, _]) => {
                Some(sub_rule("offset of a shift", self.operand_offset(left, depth)? << self.shift_count(expr)?))
            }
            (Op::Mul, &[left, right]) => {
                Some(sub_rule("offset of a product", self.int(right)?.wrapping_mul(self.operand_offset(left, depth)?)))
            }
            (Op::SExt | Op::ZExt, &[narrow]) => {
                let sum = self.open(narrow, depth).filter(|sum| sum.op == Op::Add)?;
                let constant = self.int(sum.operand(1))?;
                match extension_over(expr, &sum)? {
                    Op::SExt => Some(sub_rule("offset of sext", constant)),
                    _ => Some(sub_rule("offset of zext", sum.mode.unsigned(constant) as i64)),
                }
            }
            _ => None,
        };
        offset.map(|offset| expr.mode.wrap(offset))
    }

    /// A leaf for an operation less the constant term that [`Folder::offset_of`] finds.
    fn without_offset(&mut self, expr: Expr, depth: u32) -> ExprId {
        let mut rest = expr.with_flags(Flags::NONE);
        match (expr.op, expr.operands()) {
            (Op::Add, &[left, right]) if self.int(right).is_some() => return left,
            (Op::SExt | Op::ZExt, &[narrow]) => {
                let sum = self.view(narrow);
                rest = Expr::new(extension_over(&expr, &sum).unwrap_or(expr.op), expr.mode, &[sum.operand(0)]);
            }
            _ => {
                for operand in rest.operands_mut() {
                    if self.operand_offset(*operand, depth).is_some() {
                        *operand = self.without_offset(self.view(*operand), depth - 1);
                    }
                }
            }
        }
        let rest = self.build(rest);
        self.leaf(rest)
    }

    /// The value of a load from a datum that never changes.
    pub(super) fn load_constant(&mut self, load: Expr, mem: MemId) -> Rewrite {
        let (base, offset) = self.func.split_offset(load.operand(0));
        if let Op::Pool(pool) = self.func[base].op {
            let size = i64::from(load.mode.bytes());
            let entry = *self.func.pool(pool).get(usize::try_from(offset / size).ok()?)?;
            let is_whole = offset % size == 0 && self.func[entry].mode == load.mode;
            return if is_whole && !self.func[mem].volatile { rule("a load from a pool", entry) } else { None };
        }
        let Op::Symbol(symbol) = self.func[base].op else { return None };
        let data = self.globals[symbol].final_data().filter(|data| data.constant && !self.func[mem].volatile)?;
        let start = u64::try_from(offset).ok()?;
        let end = start.checked_add(load.mode.bytes().into()).filter(|&end| end <= data.size)?;
        let first_after =
            data.relocations.partition_point(|entry| entry.offset + u64::from(entry.mode.bytes()) <= start);
        if let Some(entry) = data.relocations.get(first_after).filter(|entry| entry.offset < end) {
            let whole = (entry.offset, entry.mode, entry.minus) == (start, load.mode, None);
            if !whole || load.mode != self.target.pointer_mode() {
                return None;
            }
            let address = self.func.symbol_address(load.mode, entry.symbol);
            return rule("a load of a constant address", self.func.with_offset(address, entry.addend));
        }
        let byte = |at: u64| usize::try_from(at).ok().and_then(|at| data.bytes.get(at)).copied().unwrap_or(0);
        let bits = (start..end).rev().fold(0, |bits, at| bits << 8 | u64::from(byte(at)));
        rule("a load of constant bytes", self.func.constant(load.mode, bits))
    }
}

/// The extension that can be applied to each term of `sum` in place of `extension` to the whole.
fn extension_over(extension: &Expr, sum: &Expr) -> Option<Op> {
    if extension.op == Op::ZExt && sum.flags.contains(Flags::NUW) {
        return Some(Op::ZExt);
    }
    let signed = extension.op == Op::SExt || extension.flags.contains(Flags::NNEG);
    (signed && sum.flags.contains(Flags::NSW)).then_some(Op::SExt)
}
