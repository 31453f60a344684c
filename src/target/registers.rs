//! Register classes and the hard registers in them.

use super::error::Fault;
use super::table::{Entry, mode_named};
use super::{Cost, Grammar, Target, TargetError};
use crate::rtl::Mode;

/// The most registers in one class.
const MOST_REGISTERS: usize = 1024;

/// Registers that can stand in for one another.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RegClass {
    /// Its name in the target file.
    pub name: String,
    /// How many registers an allocator may use.
    pub allocatable: u32,
    /// How many of those keep their value across a call.
    pub preserved: u32,
    /// Whether the registers form a stack, as the x87's do.
    pub is_stack: bool,
    /// Whether a value can be put in memory when registers run out.
    pub can_spill: bool,
    /// Whether one register can be copied to another.
    pub can_copy: bool,
    /// Of a copy between two registers.
    pub copy: Cost,
    /// Of a store to the frame.
    pub spill: Cost,
    /// Of a load from the frame.
    pub reload: Cost,
    pub(crate) modes: Vec<Mode>,
    /// In the order in which an allocator prefers them.
    pub(crate) registers: Vec<Register>,
}

/// One register of a class.
#[derive(Clone, Debug, Default)]
pub(crate) struct Register {
    pub(crate) name: String,
    /// Its other names, each for one mode.
    views: Vec<(Mode, String)>,
    pub(crate) reserved: bool,
    pub(crate) preserved: bool,
    /// An instruction or the calling convention names it, so a register limit keeps it.
    essential: bool,
    /// A register limit has taken it from the allocator.
    withheld: bool,
}

impl Register {
    pub(crate) fn is_allocatable(&self) -> bool {
        !self.reserved && !self.withheld
    }

    /// How assembly names it when it holds a value of this mode. A SIMD mode without a name of its own
    /// takes that of the narrowest one that is as wide.
    #[cfg(feature = "backend")]
    pub(crate) fn name_in(&self, mode: Mode) -> &str {
        let own = self.views.iter().find(|view| view.0 == mode);
        let wide_enough =
            self.views.iter().filter(|view| mode.is_simd() && view.0.is_simd() && view.0.bytes() >= mode.bytes());
        own.or_else(|| wide_enough.min_by_key(|view| view.0.bytes())).map_or(&self.name, |view| &view.1)
    }
}

/// What the target says about one of its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HardRegister {
    /// Its index in [`Target::classes`].
    pub class: usize,
    /// Its position in the class.
    pub index: usize,
    /// Whether it is the stack pointer.
    pub is_stack_pointer: bool,
    /// Whether it is the frame pointer.
    pub is_frame_pointer: bool,
    /// Whether an allocator must leave it alone.
    pub reserved: bool,
    /// Whether a call may change it.
    pub call_clobbered: bool,
    /// Whether its value can be copied to another register and back.
    pub copyable: bool,
}

const CLASS_KEYS: &[&str] = &[
    "modes",
    "registers",
    "names",
    "reserved",
    "preserved",
    "essential",
    "stack",
    "can_spill",
    "can_copy",
    "copy",
    "spill",
    "reload",
];

impl RegClass {
    pub(super) fn new(name: &str) -> RegClass {
        let (copy, memory) = (Cost::SIMPLE, Cost::SIMPLE * 2);
        let usual =
            RegClass { can_spill: true, can_copy: true, copy, spill: memory, reload: memory, ..Self::default() };
        RegClass { name: name.into(), ..usual }
    }

    /// Takes in the keys of a `[classes.NAME]` table; those left out keep their values.
    pub(super) fn read(&mut self, table: &Entry<'_>, grammar: &Grammar) -> Result<(), TargetError> {
        let mut entries = table.table()?;
        entries.sort_by_key(|entry| entry.name != "registers");
        for entry in &entries {
            match entry.name {
                "modes" => self.modes = grammar.read_modes(entry)?,
                "registers" => self.read_registers(entry)?,
                "names" => entry.table()?.iter().try_for_each(|view| self.read_view(view))?,
                "reserved" => self.mark(entry, |register| &mut register.reserved)?,
                "preserved" => self.mark(entry, |register| &mut register.preserved)?,
                "essential" => self.mark(entry, |register| &mut register.essential)?,
                "stack" => self.is_stack = entry.boolean()?,
                "can_spill" => self.can_spill = entry.boolean()?,
                "can_copy" => self.can_copy = entry.boolean()?,
                "copy" => self.copy = entry.cost()?,
                "spill" => self.spill = entry.cost()?,
                "reload" => self.reload = entry.cost()?,
                _ => return Err(entry.unknown_key(CLASS_KEYS)),
            }
        }
        if self.registers.is_empty() {
            return Err(table.error(Fault::new("the class has no `registers`")));
        }
        self.count();
        Ok(())
    }

    /// A register that the extended file has keeps its names and roles.
    fn read_registers(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let inherited = std::mem::take(&mut self.registers);
        for name in register_names(entry)? {
            if self.position(&name).is_some() {
                return Err(entry.error(Fault::new(format!("register `{}` is listed twice", name.escape_debug()))));
            }
            let known = inherited.iter().find(|register| register.name == name).cloned();
            self.registers.push(known.unwrap_or(Register { name, ..Register::default() }));
        }
        Ok(())
    }

    fn read_view(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let mode = mode_named(entry.name).map_err(|fault| entry.error(fault))?;
        let names = register_names(entry)?;
        if names.len() != self.registers.len() {
            let cause = format!("{} names for {} registers", names.len(), self.registers.len());
            return Err(entry.error(Fault::new(cause)));
        }
        self.registers.iter_mut().zip(names).for_each(|(register, name)| register.views.insert(0, (mode, name)));
        Ok(())
    }

    fn mark(&mut self, entry: &Entry<'_>, role: fn(&mut Register) -> &mut bool) -> Result<(), TargetError> {
        self.registers.iter_mut().for_each(|register| *role(register) = false);
        for name in register_names(entry)? {
            let unknown = || entry.error(Fault::unknown("register", &name, self.register_names()));
            let index = self.position(&name).ok_or_else(unknown)?;
            *role(&mut self.registers[index]) = true;
        }
        Ok(())
    }

    fn count(&mut self) {
        let allocatable = self.registers.iter().filter(|register| register.is_allocatable());
        self.allocatable = allocatable.clone().count() as u32;
        self.preserved = allocatable.filter(|register| register.preserved).count() as u32;
    }

    /// Withholds the least preferred registers, but no essential one nor the first preserved one.
    pub(super) fn limit(&mut self, limit: u32) {
        let kept = self.registers.iter().position(|register| register.is_allocatable() && register.preserved);
        let mut excess = self.allocatable.saturating_sub(limit.max(1));
        for (index, register) in self.registers.iter_mut().enumerate().rev() {
            if excess > 0 && register.is_allocatable() && !register.essential && Some(index) != kept {
                register.withheld = true;
                excess -= 1;
            }
        }
        self.count();
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.registers.iter().position(|register| register.name == name)
    }

    /// The modes whose values it holds.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// The names of all of its registers, reserved ones too.
    pub fn register_names(&self) -> impl Iterator<Item = &str> {
        self.registers.iter().map(|register| register.name.as_str())
    }
}

/// The names in a string, where `r8..r11` stands for four.
fn register_names(entry: &Entry<'_>) -> Result<Vec<String>, TargetError> {
    let mut names = Vec::new();
    for word in entry.string()?.split_whitespace() {
        match word.split_once("..").map(|(first, last)| (numbered(first), numbered(last))) {
            None => names.push(word.to_owned()),
            Some((Some((stem, first)), Some((other, last)))) if stem == other && first <= last => {
                names.extend((first..=last).take(MOST_REGISTERS + 1).map(|number| format!("{stem}{number}")));
            }
            Some(_) => {
                let fault = Fault::new(format!("`{}` is not a range of registers", word.escape_debug()));
                return Err(entry.error(fault.suggest("write one as `r0..r7`")));
            }
        }
        if names.len() > MOST_REGISTERS {
            return Err(entry.error(Fault::new(format!("more than {MOST_REGISTERS} registers"))));
        }
    }
    Ok(names)
}

fn numbered(name: &str) -> Option<(&str, u32)> {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

/// Registers.
impl Target {
    /// The register classes, in the order of the target file.
    pub fn classes(&self) -> &[RegClass] {
        &self.classes
    }

    /// The index of the class that holds pseudo registers of this mode.
    #[inline]
    pub fn class_of(&self, mode: Mode) -> Option<usize> {
        self.class_by_mode[mode as usize]
    }

    /// Whether a class holds this mode. Passes make values of no other mode that the input lacks.
    #[inline]
    pub(crate) fn holds(&self, mode: Mode) -> bool {
        self.class_of(mode).is_some()
    }

    /// The width in bytes of the widest SIMD mode that a class holds; 0 if there is none.
    pub(crate) fn simd_bytes(&self) -> u32 {
        Mode::SIMD.iter().filter(|&&mode| self.holds(mode)).map(|mode| mode.bytes()).max().unwrap_or(0)
    }

    /// The widest integer mode that a class holds: `i64`, or `i32` on a machine without it.
    pub(crate) fn widest_int(&self) -> Mode {
        if self.holds(Mode::I64) { Mode::I64 } else { Mode::I32 }
    }

    /// Whether a value of this mode can be copied between registers. Only condition flags and modes
    /// whose class says so cannot.
    pub fn can_copy(&self, mode: Mode) -> bool {
        self.class_of(mode).map_or(mode != Mode::Flags, |class| self.classes[class].can_copy)
    }

    /// The register with this name.
    pub fn hard_register(&self, name: &str) -> Option<HardRegister> {
        let (class, index) =
            self.classes.iter().enumerate().find_map(|(class, each)| Some((class, each.position(name)?)))?;
        let register = &self.classes[class].registers[index];
        Some(HardRegister {
            class,
            index,
            is_stack_pointer: self.stack_pointer.as_deref() == Some(name),
            is_frame_pointer: self.frame_pointer.as_deref() == Some(name),
            reserved: register.reserved,
            call_clobbered: !register.preserved,
            copyable: self.classes[class].can_copy,
        })
    }

    /// As [`Target::hard_register`], for a name in a target file.
    pub(super) fn register_named(&self, name: &str) -> Result<HardRegister, Fault> {
        let known = self.classes.iter().flat_map(RegClass::register_names);
        self.hard_register(name).ok_or_else(|| Fault::unknown("register", name, known))
    }

    /// The same target with at most `limit` registers to allocate in each class. Registers that
    /// instructions or calls need, and one that calls preserve, stay even if that makes more.
    #[must_use]
    pub fn with_register_limit(mut self, limit: u32) -> Target {
        self.classes.iter_mut().for_each(|class| class.limit(limit));
        self.cpus.iter_mut().for_each(|cpu| _ = cpu.loaded.take());
        self
    }
}
