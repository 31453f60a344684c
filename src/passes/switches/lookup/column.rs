//! One register's constants as a function of the index.

use super::arms::{Arms, Row};
use crate::analysis::induction::Emitter;
use crate::passes::Context;
use crate::rtl::{Expr, ExprId, Flags, Function, Inst, Mem, Mode, Op, Reg};

/// A table that is larger than this, in bytes, must be mostly cases: the cache is worth more than a test.
const LARGEST_SPARSE_TABLE: usize = 1024;

enum Encoding {
    Same(ExprId),
    /// `start + step × index`.
    Linear {
        start: i64,
        step: i64,
    },
    /// A word with a field of `width` bits for each index.
    Bits {
        word: ExprId,
        width: u32,
    },
    /// A pool, whose entries may be narrower than the register.
    Table {
        entries: Vec<ExprId>,
        is_signed: bool,
    },
}

pub(super) struct Column {
    reg: Reg,
    /// What the constant is added to.
    base: Option<ExprId>,
    encoding: Encoding,
}

impl Column {
    /// For the register at this place. An index without a row may give anything. `None` if it takes a table and
    /// may not have one.
    pub(super) fn new(
        func: &mut Function,
        cx: &Context<'_>,
        arms: &Arms,
        place: usize,
        rows: &[Option<&Row>],
    ) -> Option<Column> {
        let (reg, base) = arms.regs[place];
        let given: Vec<(i64, ExprId)> =
            (0..).zip(rows).filter_map(|(index, row)| Some((index, (*row)?[place]))).collect();
        let (any, mode) = (given.first()?.1, func[reg].mode());
        let numbers: Option<Vec<(i64, i64)>> =
            given.iter().map(|&(index, value)| Some((index, func.as_int(value)?))).collect();
        let may_have_table = cx.backend_follows && !cx.globals[func.symbol].attributes.no_jump_tables;

        let encoding = if given.iter().all(|entry| entry.1 == any) {
            Encoding::Same(any)
        } else if let Some(linear) = numbers.as_deref().and_then(|numbers| linear(mode, numbers)) {
            linear
        } else if let Some(bits @ Encoding::Bits { width, .. }) = numbers.as_deref().and_then(|it| bits(func, cx, mode, it))
            // Wider fields take more instructions than a load does.
            && (width == 1 || !may_have_table)
        {
            bits
        } else if may_have_table {
            let (narrow, is_signed) = numbers.as_deref().map_or((mode, false), |numbers| narrowest(mode, numbers));
            if rows.len() * narrow.bytes() as usize > LARGEST_SPARSE_TABLE && 4 * arms.count() < rows.len() {
                return None;
            }
            let entry = |row: &Option<&Row>| {
                let value = row.map_or(any, |row| row[place]);
                func.as_int(value).map_or(value, |number| func.int(narrow, number))
            };
            Encoding::Table { entries: rows.iter().map(entry).collect(), is_signed }
        } else {
            return None;
        };
        Some(Column { reg, base, encoding })
    }

    pub(super) fn is_linear(&self) -> bool {
        matches!(self.encoding, Encoding::Same(_) | Encoding::Linear { .. })
    }

    pub(super) fn entry_bytes(&self, func: &Function) -> usize {
        if let Encoding::Table { entries, .. } = &self.encoding { func[entries[0]].mode.bytes() as usize } else { 1 }
    }

    pub(super) fn describe(&self) -> Option<&'static str> {
        match self.encoding {
            Encoding::Same(_) => None,
            Encoding::Linear { .. } => Some("a formula"),
            Encoding::Bits { .. } => Some("the bits of a word"),
            Encoding::Table { .. } => Some("a table"),
        }
    }

    /// Computes the value, and gives the instruction that puts it in the register.
    pub(super) fn emit(&self, func: &mut Function, emitter: &mut Emitter, index: ExprId, pointer: Mode) -> Inst {
        let mode = func[self.reg].mode();
        let constant = match self.encoding {
            Encoding::Same(_) if let Some(base) = self.base.filter(|_| !mode.is_int()) => {
                return Inst::set(self.reg, base);
            }
            Encoding::Same(value) => emitter.leaf(func, value),
            Encoding::Linear { start, step } => {
                let index = emitter.resized(func, index, mode, false);
                let scaled = emitter.scaled(func, index, step);
                emitter.offset(func, scaled, start)
            }
            Encoding::Bits { word, width } => {
                let index = natural(func, emitter, index, func[word].mode);
                let amount = emitter.scaled(func, index, width.into());
                let shifted = emitter.binary(func, Op::LShr, word, amount);
                let (field, mask) = (emitter.resized(func, shifted, mode, false), func.int(mode, (1 << width) - 1));
                emitter.binary(func, Op::And, field, mask)
            }
            Encoding::Table { ref entries, is_signed } => {
                let (narrow, table) = (func[entries[0]].mode, func.pool_address(pointer, entries));
                let index = natural(func, emitter, index, pointer);
                let offset = emitter.scaled(func, index, narrow.bytes().into());
                let address = emitter.binary(func, Op::Add, table, offset);
                let load = func.load(narrow, address, Mem { align: narrow.bytes(), read_only: true, ..Mem::default() });
                let entry = emitter.leaf(func, load);
                emitter.resized(func, entry, mode, is_signed)
            }
        };
        let value = match self.base {
            Some(base) if func.as_int(constant) == Some(0) => base,
            Some(base) => emitter.binary(func, Op::Add, base, constant),
            None => constant,
        };
        Inst::set(self.reg, value)
    }
}

/// An index, which is small, in another mode.
fn natural(func: &mut Function, emitter: &mut Emitter, index: ExprId, mode: Mode) -> ExprId {
    if func[index].mode >= mode {
        return emitter.resized(func, index, mode, false);
    }
    let widened = func.intern(Expr::new(Op::ZExt, mode, &[index]).with_flags(Flags::NNEG));
    emitter.leaf(func, widened)
}

fn linear(mode: Mode, numbers: &[(i64, i64)]) -> Option<Encoding> {
    let &[(first, value), (second, next), ..] = numbers else { return None };
    let step = next.wrapping_sub(value) / (second - first);
    let start = value.wrapping_sub(step.wrapping_mul(first));
    let fits = |&(index, value): &(i64, i64)| mode.wrap(start.wrapping_add(step.wrapping_mul(index))) == value;
    numbers.iter().all(fits).then_some(Encoding::Linear { start, step })
}

fn bits(func: &mut Function, cx: &Context<'_>, mode: Mode, numbers: &[(i64, i64)]) -> Option<Encoding> {
    let all = numbers.iter().fold(1, |all, entry| all | mode.unsigned(entry.1));
    let width = (all.ilog2() + 1).next_power_of_two();
    let needed = (numbers.last()?.0 + 1) * i64::from(width);
    let holder = [Mode::I32, cx.target.widest_int()].into_iter().find(|holder| needed <= holder.bits().into())?;
    let word =
        numbers.iter().fold(0, |word, &(index, value)| word | mode.unsigned(value) << (index * i64::from(width)));
    Some(Encoding::Bits { word: func.constant(holder, word), width })
}

/// The narrowest mode from which an extension gives all these numbers, and whether that is the signed one.
fn narrowest(mode: Mode, numbers: &[(i64, i64)]) -> (Mode, bool) {
    let holds = |&(narrow, is_signed): &(Mode, bool)| {
        let fits = |value| if is_signed { narrow.wrap(value) == value } else { mode.unsigned(value) <= narrow.mask() };
        numbers.iter().all(|entry| fits(entry.1))
    };
    Mode::INTEGERS.iter().flat_map(|&narrow| [(narrow, false), (narrow, true)]).find(holds).unwrap_or((mode, false))
}
