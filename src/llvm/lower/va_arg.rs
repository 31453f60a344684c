//! The `va_arg` instruction, for scalars. It picks between the saved registers and the stack by `select`, so it adds no block.

use super::Lowering;
use super::emit::Parts;
use crate::llvm::syntax::Operand;
use crate::llvm::types::{Scalar, Ty};
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, ExprId, FloatFormat, Inst, Mem, Mode, Op};

/// A variadic function saves this many bytes of each float register.
const SAVED_FLOAT: i64 = 16;

/// What a convention needs to know of an argument.
#[derive(Clone, Copy)]
struct Wanted {
    is_float: bool,
    /// Of its place on the stack, in bytes.
    size: i64,
    align: i64,
}

impl Lowering<'_, '_> {
    pub(super) fn va_arg(&mut self, list: Operand, ty: Ty) -> Result<Parts> {
        let types = &mut self.unit.types;
        let format = types.float_format(ty);
        let scalar = match types.scalar(ty) {
            Ok(scalar) if format.is_some() || matches!(scalar.bits(), 8 | 16 | 32 | 64 | 128) => scalar,
            _ => return Err(Fault::unsupported("`va_arg` of this type", "read the argument's members one at a time")),
        };
        let (word, layout) = (i64::from(self.pointer.bytes()), types.layout(ty)?);
        let (size, align) =
            ((layout.size as i64).max(word), if word == 4 { word } else { word.max(layout.align.into()) });
        let wanted = Wanted { is_float: format.is_some() || matches!(scalar, Scalar::Float(_)), size, align };
        let list = self.word(list)?;
        let address = match self.unit.types.machine.name {
            Some("x86_64") | None if format == Some(FloatFormat::X87) => self.next_on_stack(list, 8, wanted, None),
            Some("x86_64") | None => self.next_by_offsets(list, wanted),
            Some("aarch64") => self.next_below_tops(list, wanted),
            _ => self.next_on_stack(list, 0, wanted, None),
        };
        Ok(self.load_scalar(scalar, address, Mem { align: word as u32, ..Mem::default() }))
    }

    /// System V: two offsets, the next stack argument, and the saved registers.
    fn next_by_offsets(&mut self, list: ExprId, wanted: Wanted) -> ExprId {
        let (field, step, end) = if wanted.is_float { (4, SAVED_FLOAT, 176) } else { (0, wanted.size, 48) };
        let offset = self.list_field(list, field, Mode::I32);
        let next = self.out.with_int(Op::Add, offset, step);
        let fits = self.out.test_int(Cond::Leu, next, end);
        let next = self.out.select(fits, next, offset);
        self.set_list_field(list, field, next);
        let (start, offset) = (self.list_field(list, 16, self.pointer), self.out.fit(offset, self.pointer));
        let saved = self.out.binary(Op::Add, start, offset);
        self.next_on_stack(list, 8, wanted, Some((fits, saved)))
    }

    /// AAPCS64: the next stack argument, the ends of two areas of saved registers, and a negative offset from each.
    fn next_below_tops(&mut self, list: ExprId, wanted: Wanted) -> ExprId {
        let (top, field, step) = if wanted.is_float { (16, 28, SAVED_FLOAT) } else { (8, 24, wanted.size) };
        let offset = self.list_field(list, field, Mode::I32);
        let offset = self.round_up(offset, wanted.align);
        let next = self.out.with_int(Op::Add, offset, step);
        let (fits, used_up) = (self.out.test_int(Cond::Le, next, 0), self.out.func.int(Mode::I32, 0));
        let next = self.out.select(fits, next, used_up);
        self.set_list_field(list, field, next);
        let (top, offset) =
            (self.list_field(list, top, self.pointer), self.out.convert(Op::SExt, self.pointer, offset));
        let saved = self.out.binary(Op::Add, top, offset);
        self.next_on_stack(list, 0, wanted, Some((fits, saved)))
    }

    /// The address of the argument: on the stack, unless a condition says that it is at another.
    fn next_on_stack(&mut self, list: ExprId, field: i64, wanted: Wanted, unless: Option<(ExprId, ExprId)>) -> ExprId {
        let old = self.list_field(list, field, self.pointer);
        let mut address = self.round_up(old, wanted.align);
        let mut next = self.out.with_int(Op::Add, address, wanted.size);
        if let Some((is_saved, saved)) = unless {
            (address, next) = (self.out.select(is_saved, saved, address), self.out.select(is_saved, old, next));
        }
        self.set_list_field(list, field, next);
        address
    }

    /// The value is a multiple of the size of an address already.
    fn round_up(&mut self, value: ExprId, align: i64) -> ExprId {
        if align == i64::from(self.pointer.bytes()) {
            return value;
        }
        let raised = self.out.with_int(Op::Add, value, align - 1);
        self.out.with_int(Op::And, raised, -align)
    }

    fn list_field(&mut self, list: ExprId, offset: i64, mode: Mode) -> ExprId {
        let address = self.out.func.with_offset(list, offset);
        let load = self.out.func.load(mode, address, Mem { align: mode.bytes(), ..Mem::default() });
        self.out.assign(load)
    }

    fn set_list_field(&mut self, list: ExprId, offset: i64, value: ExprId) {
        let (address, align) = (self.out.func.with_offset(list, offset), self.out.mode(value).bytes());
        let mem = self.out.func.intern_mem(Mem { align, ..Mem::default() });
        self.out.push(Inst::store(address, mem, value));
    }
}
