//! The target's registers as regalloc2 knows them, and those that the calling convention names.

use regalloc2::{PReg, PRegSet, RegClass};

use super::convention::Convention;
use crate::rtl::Mode;
use crate::target::{HardRegister, Register, Target};

/// The bytes of an address, and of a saved register.
pub(super) const WORD: u64 = 8;
/// A class must leave the allocator this many, for the operands of one instruction.
pub(super) const FEWEST_REGISTERS: usize = 4;
const CLASSES: [RegClass; 2] = [RegClass::Int, RegClass::Float];

/// The class that holds a mode.
#[inline]
pub(super) fn class_of(mode: Mode) -> RegClass {
    if mode.is_float() || mode.is_simd() { RegClass::Float } else { RegClass::Int }
}

/// The widest scalar mode of a class.
pub(super) fn word_mode(class: RegClass) -> Mode {
    if class == RegClass::Float { Mode::F64 } else { Mode::I64 }
}

/// Arrays are indexed by [`RegClass`].
pub(super) struct Registers<'a> {
    classes: [(usize, &'a [Register]); 2],
    pub(super) arguments: [Vec<PReg>; 2],
    pub(super) results: [Vec<PReg>; 2],
    pub(super) struct_return: Option<PReg>,
    pub(super) callee: PReg,
    pub(super) link: Option<PReg>,
    pub(super) scratch: PReg,
    pub(super) stack_pointer: PReg,
    pub(super) frame_pointer: PReg,
    pub(super) base_pointer: PReg,
    /// The registers to allocate that a call may change, and those that it preserves.
    pub(super) volatile: PRegSet,
    pub(super) preserved: PRegSet,
}

impl<'a> Registers<'a> {
    pub(super) fn new(target: &'a Target, convention: &Convention) -> Result<Self, String> {
        let class = |mode: Mode| {
            let index = target.class_of(mode).ok_or_else(|| format!("no register class holds `{mode}`"))?;
            let class = &target.classes()[index];
            if class.registers.len() >= PReg::MAX || (class.allocatable as usize) < FEWEST_REGISTERS {
                return Err(format!(
                    "class `{}` needs from {FEWEST_REGISTERS} to {} registers",
                    class.name,
                    PReg::MAX - 1
                ));
            }
            Ok((index, &class.registers[..]))
        };
        let classes = [class(Mode::I64)?, class(Mode::F64)?];
        if target.pointer_mode() != Mode::I64 || classes[0].0 == classes[1].0 {
            return Err("it needs 64-bit pointers, and separate classes for integers and floats".into());
        }
        let named = |name: &str| {
            let found = target.hard_register(name).and_then(|hard| physical(&classes, hard));
            found.ok_or_else(|| format!("its calling convention needs register `{name}`"))
        };
        let list = |names: &str| names.split(' ').map(named).collect::<Result<Vec<_>, _>>();
        let allocatable = |preserved: bool| {
            let of_class = |class: RegClass| {
                let registers = classes[class as usize].1.iter().enumerate();
                let wanted = registers.filter(move |(_, each)| each.is_allocatable() && each.preserved == preserved);
                wanted.map(move |(index, _)| PReg::new(index, class))
            };
            CLASSES.into_iter().flat_map(of_class).collect()
        };
        Ok(Registers {
            classes,
            arguments: [list(convention.arguments[0])?, list(convention.arguments[1])?],
            results: [list(convention.results[0])?, list(convention.results[1])?],
            struct_return: convention.struct_return.map(named).transpose()?,
            callee: named(convention.callee)?,
            link: convention.link.map(named).transpose()?,
            scratch: named(convention.scratch)?,
            stack_pointer: named(convention.stack_pointer)?,
            frame_pointer: named(convention.frame_pointer)?,
            base_pointer: named(convention.base_pointer)?,
            volatile: allocatable(false),
            preserved: allocatable(true),
        })
    }

    /// The register, if it is in a class that is allocated.
    pub(super) fn physical(&self, hard: HardRegister) -> Option<PReg> {
        physical(&self.classes, hard)
    }

    pub(super) fn named(&self, target: &Target, name: &str) -> Option<PReg> {
        self.physical(target.hard_register(name)?)
    }

    /// The name of a register that holds a value of this mode.
    #[inline]
    pub(super) fn name(&self, register: PReg, mode: Mode) -> &'a str {
        self.classes[register.class() as usize].1[register.hw_enc()].name_in(mode)
    }

    /// The digits that end a register's name.
    pub(super) fn number(&self, register: PReg) -> &'a str {
        self.word_name(register).trim_start_matches(|letter: char| !letter.is_ascii_digit())
    }

    /// How far below the caller's stack pointer a function finds its own: a call may push the return address.
    pub(super) fn entry_depth(&self) -> u64 {
        if self.link.is_none() { WORD } else { 0 }
    }

    pub(super) fn word_name(&self, register: PReg) -> &'a str {
        self.name(register, word_mode(register.class()))
    }
}

fn physical(classes: &[(usize, &[Register]); 2], hard: HardRegister) -> Option<PReg> {
    let class = CLASSES.into_iter().find(|&class| classes[class as usize].0 == hard.class)?;
    Some(PReg::new(hard.index, class))
}
