//! Where arguments go. The three calling conventions differ only in the fields of [`Convention`].

use regalloc2::{PReg, RegClass};

use super::Unit;
use super::registers::class_of;
use crate::rtl::{CallingConvention, Mode, Passing, PassingKind};

/// A variadic function saves this many bytes of each float register, which may hold a vector or a `long double`.
pub(super) const VECTOR_ARGUMENT: usize = 16;

/// What happens to an array or a wide integer for which too few registers are left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overflow {
    /// It goes on the stack, and later arguments may still take the registers.
    Skips,
    /// It goes on the stack with its parts packed, and so do later arguments of its class.
    Exhausts,
    /// It takes the registers that are left, and the rest goes on the stack.
    Straddles,
}

/// The layout of a `va_list`, and of the registers that are saved for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum VaList {
    /// Two offsets into the saved registers, the next stack argument, and the saved registers.
    Offsets,
    /// One pointer; the registers are saved just below the stack arguments.
    Pointer,
    /// The next stack argument, the ends of two areas of saved registers, and an offset from each.
    Tops,
}

/// A calling convention. Pairs are for integers and then floats, and lists have spaces between names.
pub(super) struct Convention {
    pub(super) arguments: [&'static str; 2],
    /// Past the first few, these extend the convention for functions with more results than C has.
    pub(super) results: [&'static str; 2],
    /// For the address of a large result, if that is not an ordinary argument.
    pub(super) struct_return: Option<&'static str>,
    /// Whether that address is also the function's result.
    pub(super) returns_struct_address: bool,
    /// For the address of an indirect call that is variadic or ends its function.
    pub(super) callee: &'static str,
    /// For the return address, if a call does not push it.
    pub(super) link: Option<&'static str>,
    /// Free in a prologue. Where offsets can be out of reach it is never allocated, and holds far addresses.
    pub(super) scratch: &'static str,
    pub(super) stack_pointer: &'static str,
    pub(super) frame_pointer: &'static str,
    /// How far the frame pointer is below the top of a frame record, which takes two words.
    pub(super) record_depth: u64,
    /// For slots, in a frame that is both realigned and of varying size.
    pub(super) base_pointer: &'static str,
    /// The mode to which `signext` and `zeroext` widen.
    pub(super) extends_to: Mode,
    /// Unnamed floats, and named ones for which no float register is left, go in integer registers.
    pub(super) floats_use_integers: bool,
    /// Whether a 16-byte-aligned pair starts at an even register, when named and when not.
    pub(super) even_pairs: [bool; 2],
    pub(super) overflow: Overflow,
    /// The least room, in bytes, that a SIMD value takes on the stack.
    pub(super) least_vector: u64,
    pub(super) va_list: VaList,
    /// How many bytes below the stack pointer a function that calls nothing may use.
    pub(super) red_zone: u64,
}

/// Where one argument is.
#[derive(Clone, Copy)]
pub(super) enum Location {
    Register(PReg),
    /// At this offset from the first stack argument.
    Stack(u64),
}

/// Hands out locations to the arguments of one call, in order.
pub(super) struct Assigner<'a> {
    unit: &'a Unit<'a>,
    calling_convention: CallingConvention,
    /// How many registers of each class are taken.
    pub(super) taken: [usize; 2],
    end: u64,
    /// How many more parts of a group must go on the stack.
    parts_on_stack: u8,
    is_variadic: bool,
}

impl<'a> Assigner<'a> {
    pub(super) fn new(unit: &'a Unit<'a>, calling_convention: CallingConvention, is_variadic: bool) -> Self {
        Assigner { unit, calling_convention, taken: [0; 2], end: 0, parts_on_stack: 0, is_variadic }
    }

    /// The bytes of stack arguments so far.
    pub(super) fn stack_size(&self) -> u64 {
        self.end.next_multiple_of(8)
    }

    pub(super) fn place(&mut self, mode: Mode, passing: Passing, is_named: bool) -> Location {
        let (convention, registers) = (self.unit.machine.convention(), &self.unit.registers);
        let mut class = class_of(mode) as usize;
        if self.calling_convention == CallingConvention::PreserveNone
            && mode.is_int()
            && let Some(register) = super::preserve_none::argument(self.unit, self.taken[class])
        {
            self.taken[class] += 1;
            return Location::Register(register);
        }
        if convention.floats_use_integers && (!is_named || self.taken[class] >= registers.arguments[class].len()) {
            class = RegClass::Int as usize;
        }
        let size = match passing.format {
            Some(format) => u64::from(mode.bytes().min(format.bits() / 8)),
            None if mode.is_simd() => convention.least_vector.max(mode.bytes().into()),
            None => mode.bytes().into(),
        };
        // A variadic function saves only part of each register, so clang gives it no wider vector in one.
        if self.is_variadic && size > VECTOR_ARGUMENT as u64 {
            return self.on_stack(size, size);
        }
        if self.parts_on_stack > 0 {
            self.parts_on_stack -= 1;
            return self.on_stack(size, if convention.overflow == Overflow::Exhausts { size } else { size.max(8) });
        }
        match (passing.kind, registers.struct_return) {
            (PassingKind::ByValue { size, align }, _) => return self.on_stack(size.into(), align.max(8).into()),
            (PassingKind::StructReturn, Some(register)) => return Location::Register(register),
            (PassingKind::Group { parts, align }, _) => {
                if align >= 16 && class_of(mode) == RegClass::Int && convention.even_pairs[usize::from(!is_named)] {
                    self.taken[class] = self.taken[class].next_multiple_of(2);
                }
                let left = registers.arguments[class].len().saturating_sub(self.taken[class]);
                if left == 0 || (left < parts.into() && convention.overflow != Overflow::Straddles) {
                    self.taken[class] += if convention.overflow == Overflow::Exhausts { left } else { 0 };
                    self.parts_on_stack = parts.saturating_sub(1);
                    return self.on_stack(size, size.max(align.clamp(8, 16).into()));
                }
            }
            _ => {}
        }
        let Some(&register) = registers.arguments[class].get(self.taken[class]) else {
            return self.on_stack(size, size.max(8));
        };
        self.taken[class] += 1;
        Location::Register(register)
    }

    fn on_stack(&mut self, size: u64, align: u64) -> Location {
        let offset = self.end.next_multiple_of(align);
        self.end = offset + size;
        Location::Stack(offset)
    }
}
