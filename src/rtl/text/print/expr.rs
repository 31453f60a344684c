//! Prints expression trees and memory operands.

use std::fmt::{self, Display, Formatter, Write};

use super::globals::type_name;
use super::{Show, separated};
use crate::rtl::text::infer::{self, ADDRESS, Inferred};
use crate::rtl::text::spelling::Spelled;
use crate::rtl::{Expr, ExprId, Flags, Id, LaneMask, Mem, MemId, Mode, Object, Op, Swizzle};

impl Show<'_> {
    /// What the parser will make of the tree's mode.
    fn inferred(&self, tree: ExprId) -> Inferred {
        let expr = &self.func[tree];
        if matches!(expr.op, Op::Reg(_) | Op::Elements(_)) || infer::needs_mode(expr.op) {
            Inferred::Known(expr.mode)
        } else if matches!(expr.op, Op::Uniform(_)) && expr.mode.element().is_float() {
            Inferred::Open(Mode::F64)
        } else {
            Inferred::of(expr.op, self.inferred_operands(expr))
        }
    }

    fn inferred_operands(&self, expr: &Expr) -> impl Iterator<Item = Inferred> {
        expr.operands().iter().map(|&operand| self.inferred(operand))
    }

    /// A tree in a place that asks for the mode `wanted`.
    pub(super) fn expr(&self, out: &mut Formatter<'_>, tree: ExprId, wanted: Option<Mode>) -> fmt::Result {
        let expr = &self.func[tree];
        let show_mode = infer::needs_mode(expr.op) || self.inferred(tree).resolve(wanted) != expr.mode;
        match (expr.op, expr.operands()) {
            (Op::Reg(reg), _) => return self.part(reg).fmt(out),
            (Op::Swizzle(swizzle), &[base]) if expr.flags.is_empty() => return self.swizzle(out, swizzle, base),
            (Op::Int(value), _) => write!(out, "{value}")?,
            (Op::Float(bits), _) => float(out, expr.mode, bits)?,
            (Op::Uniform(bits), _) => number(out, expr.mode.element(), bits as u64)?,
            (Op::Elements(_), _) => {
                write!(out, "elements.{} [", expr.mode)?;
                let elements = self.func.as_elements(tree).unwrap_or_default();
                separated(out, &elements, |out, &bits| number(out, expr.mode.element(), bits))?;
                return out.write_char(']');
            }
            (Op::Pool(id), _) => {
                let entries = self.func.pool(id);
                let mode = entries.first().map_or(Mode::I8, |&first| self.func[first].mode);
                write!(out, "pool.{mode} [")?;
                separated(out, entries, |out, &entry| self.operand(out, entry, Some(mode)))?;
                out.write_char(']')?;
            }
            (Op::Vector(id), _) => vector(out, self.func.vector_lanes(id))?,
            (Op::Symbol(symbol), _) => Spelled::Symbol(self.globals[symbol].name()).fmt(out)?,
            (Op::Slot(slot), _) => write!(out, "#{}", slot.index())?,
            _ => return self.operation(out, expr, show_mode),
        }
        if show_mode { write!(out, ":{}", expr.mode) } else { Ok(()) }
    }

    /// A tree among others: in parentheses, unless it is plain where it ends.
    pub(super) fn operand(&self, out: &mut Formatter<'_>, tree: ExprId, wanted: Option<Mode>) -> fmt::Result {
        let expr = &self.func[tree];
        if expr.is_leaf() || matches!(expr.op, Op::Load(_) | Op::Swizzle(_)) {
            return self.expr(out, tree, wanted);
        }
        out.write_char('(')?;
        self.expr(out, tree, wanted)?;
        out.write_char(')')
    }

    fn operation(&self, out: &mut Formatter<'_>, expr: &Expr, show_mode: bool) -> fmt::Result {
        out.write_str(expr.op.name())?;
        match expr.op {
            Op::Test(cond) => write!(out, ".{}", cond.name())?,
            Op::Extract(lane) => write!(out, ".{}", LaneMask::single(lane).letters())?,
            _ => {}
        }
        for (_, name) in Flags::NAMED.iter().filter(|(flag, _)| expr.flags.contains(*flag)) {
            write!(out, ".{name}")?;
        }
        if show_mode {
            write!(out, ".{}", expr.mode)?;
        }
        let Some((&first, rest)) = expr.operands().split_first() else { return Ok(()) };
        out.write_char(' ')?;
        if let Op::Load(mem) = expr.op {
            return self.memory(out, first, mem);
        }
        self.operand(out, first, infer::first_operand_mode(expr.op, expr.mode, self.inferred_operands(expr)))?;
        (1..).zip(rest).try_for_each(|(index, &operand)| {
            let later = infer::later_operand_mode(expr.op, index, expr.mode, self.func[first].mode);
            out.write_str(", ")?;
            self.operand(out, operand, Some(later))
        })
    }

    fn swizzle(&self, out: &mut Formatter<'_>, swizzle: Swizzle, base: ExprId) -> fmt::Result {
        let base = fmt::from_fn(|out| {
            let [open, close] = if self.func[base].is_leaf() { ["", ""] } else { ["(", ")"] };
            out.write_str(open)?;
            self.expr(out, base, Some(Mode::V4F32))?;
            out.write_str(close)
        });
        swizzle.around(&base).fmt(out)
    }

    /// An address in brackets, and what is known about the access in braces.
    pub(super) fn memory(&self, out: &mut Formatter<'_>, address: ExprId, mem: MemId) -> fmt::Result {
        out.write_char('[')?;
        // The infix forms have no place for a mode, so they serve only where it is inferred.
        if self.inferred(address).resolve(Some(ADDRESS)) == self.func[address].mode {
            self.sum(out, address)?;
        } else {
            self.expr(out, address, Some(ADDRESS))?;
        }
        out.write_char(']')?;
        self.memory_facts(out, &self.func[mem])
    }

    fn sum(&self, out: &mut Formatter<'_>, tree: ExprId) -> fmt::Result {
        let expr = &self.func[tree];
        match (expr.op, expr.operands()) {
            (Op::Add, &[left, right]) if expr.flags.is_empty() => {
                self.sum(out, left)?;
                match self.func.as_int(right) {
                    Some(offset) if offset < 0 => write!(out, " - {}", offset.unsigned_abs()),
                    _ => out.write_str(" + ").and_then(|()| self.product(out, right)),
                }
            }
            _ => self.product(out, tree),
        }
    }

    fn product(&self, out: &mut Formatter<'_>, tree: ExprId) -> fmt::Result {
        let expr = &self.func[tree];
        match (expr.op, expr.operands()) {
            (Op::Mul | Op::Shl, &[left, right]) if expr.flags.is_empty() => {
                self.operand(out, left, Some(expr.mode))?;
                out.write_str(if expr.op == Op::Mul { " * " } else { " << " })?;
                self.operand(out, right, Some(expr.mode))
            }
            _ => self.operand(out, tree, Some(expr.mode)),
        }
    }

    fn memory_facts(&self, out: &mut Formatter<'_>, mem: &Mem) -> fmt::Result {
        if *mem == Mem::default() {
            return Ok(());
        }
        let mut separator = " {";
        let mut fact = |fact: fmt::Arguments<'_>| write!(out, "{}{fact}", std::mem::replace(&mut separator, ", "));
        if mem.align != 1 {
            fact(format_args!("align {}", mem.align))?;
        }
        let words = [
            (mem.volatile, "volatile"),
            (mem.read_only, "read_only"),
            (mem.private, "private"),
            (mem.speculative, "speculative"),
        ];
        for (is_set, word) in words {
            if is_set {
                fact(format_args!("{word}"))?;
            }
        }
        if let Some(skips) = mem.poll {
            fact(format_args!("poll {skips}"))?;
        }
        match mem.object {
            Object::Unknown => {}
            Object::Symbol(symbol) => fact(format_args!("in {}", Spelled::Symbol(self.globals[symbol].name())))?,
            Object::Slot(slot) => fact(format_args!("in #{}", slot.index()))?,
            Object::Allocation(site) => fact(format_args!("in allocation {site}"))?,
            Object::Argument(index) => fact(format_args!("in argument {index}"))?,
        }
        if let Some(tag) = mem.type_tag {
            let access = type_name(self.globals, tag.access);
            if tag.base == tag.access && tag.offset == 0 {
                fact(format_args!("type {access}"))?;
            } else {
                fact(format_args!("type {access} of {} + {}", type_name(self.globals, tag.base), tag.offset))?;
            }
        }
        if let Some(group) = mem.group {
            fact(format_args!("group {} of {} apart {:#x}", group.index, group.domain, group.apart_from))?;
        }
        out.write_char('}')
    }
}

fn number(out: &mut Formatter<'_>, mode: Mode, bits: u64) -> fmt::Result {
    if mode.is_float() { float(out, mode, bits) } else { write!(out, "{}", mode.wrap(bits as i64)) }
}

/// The shortest decimal that reads back exactly; a NaN with a sign or payload goes by its bits.
fn float(out: &mut Formatter<'_>, mode: Mode, bits: u64) -> fmt::Result {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    let (is_nan, plain_nan) = match mode {
        Mode::F32 => (single.is_nan(), u64::from(f32::NAN.to_bits())),
        _ => (double.is_nan(), f64::NAN.to_bits()),
    };
    match mode {
        _ if bits == plain_nan => out.write_str("nan"),
        _ if is_nan => write!(out, "bits({bits:#x})"),
        Mode::F32 => write!(out, "{single:?}"),
        _ => write!(out, "{double:?}"),
    }
}

fn vector(out: &mut Formatter<'_>, lanes: [f32; 4]) -> fmt::Result {
    let lanes = lanes.map(f32::to_bits);
    let shown = if lanes == [lanes[0]; 4] { &lanes[..1] } else { &lanes[..] };
    out.write_char('<')?;
    separated(out, shown, |out, &bits| float(out, Mode::F32, bits.into()))?;
    out.write_char('>')
}
