//! Refuses what a target file can say but cannot mean: a part of it would be ignored, or would make
//! wrong code. What a file merely lacks is no fault, and `check::missing_patterns` lists it.

use super::error::Fault;
use super::pattern::{Accepts, Action, OpKey, Rule};
use super::shape::is_builtin_kind;
use super::table::Entry;
use super::{Target, TargetError};
use crate::rtl::{Cond, MemId, Mode, Op, modes_suit};

impl Target {
    /// Checks the tables of a file, once all of it has been read.
    pub(super) fn validate(&self, entries: &[Entry<'_>]) -> Result<(), TargetError> {
        for entry in entries {
            match entry.name {
                "classes" => entry.table()?.iter().try_for_each(|class| self.validate_class(class))?,
                "immediates" | "forms" => entry.table()?.iter().try_for_each(|kind| self.validate_kind(kind))?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks what only the last file of a chain must have settled.
    pub(super) fn validate_roles(&self) -> Result<(), (&'static str, Fault)> {
        if self.classes.is_empty() {
            let fault = Fault::new("the target has no register class");
            return Err(("", fault.suggest("add a `[classes.NAME]` table, or `extends = \"tiny\"`")));
        }
        let pointer = self.pointer_mode;
        if self.class_of(pointer).is_none() {
            let fault = Fault::new(format!("no class holds `{pointer}`, the mode of pointers"));
            return Err(("pointer", fault.suggest("add it to the `modes` of a class, or change `pointer`")));
        }
        let stack_pointer = self.stack_pointer.as_deref().and_then(|name| self.hard_register(name));
        if self.abi.is_some() && stack_pointer.is_some_and(|register| !register.reserved) {
            let fault = Fault::new("the allocator would use the stack pointer");
            return Err(("stack_pointer", fault.suggest("add it to the `reserved` registers of its class")));
        }
        Ok(())
    }

    fn validate_class(&self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let Some(class) = self.classes.iter().find(|class| class.name == entry.name) else { return Ok(()) };
        for other in self.classes.iter().filter(|other| other.name != class.name) {
            let other_name = other.name.escape_debug();
            if let Some(name) = class.register_names().find(|name| other.position(name).is_some()) {
                let fault = Fault::new(format!("register `{}` is also in class `{other_name}`", name.escape_debug()));
                return Err(entry.error(fault.suggest("a register has one class, which may hold several modes")));
            }
            if let Some(mode) = class.modes.iter().find(|mode| other.modes.contains(mode)) {
                let fault = Fault::new(format!("mode `{mode}` is also held by class `{other_name}`"));
                return Err(entry.error(fault.suggest("a mode has one class; a class may have no `modes`")));
            }
        }
        // Condition flags live in their hard register, and are never allocated.
        match class.modes.iter().find(|&&mode| mode != Mode::Flags) {
            Some(mode) if class.allocatable == 0 => {
                Err(entry.error(Fault::new(format!("the class holds `{mode}`, but all of its registers are reserved"))))
            }
            _ => Ok(()),
        }
    }

    /// Forms and immediates share their names with the built-in kinds of operand.
    fn validate_kind(&self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let is_form = self.grammar.forms.iter().any(|form| form.name == entry.name);
        let is_immediate = self.grammar.immediates.iter().any(|set| set.0 == entry.name);
        let cause = if is_builtin_kind(entry.name) {
            "a built-in kind of operand has this name"
        } else if is_form && is_immediate {
            "both a form and a set of immediates have this name"
        } else {
            return Ok(());
        };
        Err(entry.error(Fault::new(cause).suggest("choose another")))
    }
}

/// Checks the rules that one line stands for. A family may have rows that do not suit the line's modes,
/// as `trunc` does not suit `<resize>.i64`, so one sound rule is enough.
pub(super) fn validate_line(rules: &[Rule]) -> Result<(), Fault> {
    if rules.iter().any(|rule| rule.validate().is_ok()) {
        return Ok(());
    }
    rules.first().map_or(Ok(()), Rule::validate)
}

impl Rule {
    /// Refuses a shape that no RTL has, such as `mul.f32(a:r, b:r)`.
    fn validate(&self) -> Result<(), Fault> {
        // Operands come before their operation, so this blames the innermost.
        for node in 0..self.nodes.len() as u8 {
            if !Mode::ALL.iter().any(|&mode| self.can_have(node, mode)) {
                let what = self.operation(node).map_or("an operand".to_owned(), |op| format!("`{}`", op.name()));
                let fault = Fault::new(format!("`{}` never matches: {what} cannot have those modes", self.shape()));
                return Err(match self.operation(node).and_then(counterpart) {
                    Some(other) => fault.suggest(format!("did you mean `{}`?", other.name())),
                    None => fault,
                });
            }
        }
        for action in &self.actions {
            let (node, role) = match *action {
                Action::Value(_) => continue,
                Action::Store(address, _) | Action::Goto(address) => (address, "an address"),
                Action::Branch(condition) => (condition, "a condition"),
                Action::Table(index) => (index, "an index"),
            };
            if !Mode::INTEGERS.iter().any(|&mode| self.can_have(node, mode)) {
                return Err(Fault::new(format!("`{}` never matches: {role} is an integer", self.shape())));
            }
        }
        Ok(())
    }

    fn shape(&self) -> impl std::fmt::Display {
        self.shape.escape_debug()
    }

    pub(super) fn operation(&self, node: u8) -> Option<Op> {
        let Accepts::Op(key, _) = self.nodes[usize::from(node)].accepts else { return None };
        let comparisons = Cond::ALL.iter().map(|&cond| Op::Cmp(cond));
        let ops = Op::PLAIN.iter().copied().chain(comparisons).chain([Op::Load(MemId::new(0)), Op::Test(Cond::Eq)]);
        ops.into_iter().find(|&op| OpKey::of(op) == key)
    }

    /// Whether some tree of this mode verifies and matches the node.
    fn can_have(&self, node: u8, mode: Mode) -> bool {
        let own = self.nodes[usize::from(node)];
        if !own.modes.contains(mode) {
            return false;
        }
        match (own.accepts, self.operation(node)) {
            (Accepts::Op(_, operands), Some(op)) => self.operands_suit(op, mode, &operands[..op.arity()], [mode; 3]),
            (Accepts::Symbol(_) | Accepts::Aligned | Accepts::Slot, _) => mode.is_int(),
            (Accepts::Elements, _) => mode.is_simd(),
            (Accepts::Immediate(_), _) => mode != Mode::Flags,
            _ => true,
        }
    }

    /// Tries every mode for each of these operands, the last first. `modes` holds those of the later ones.
    fn operands_suit(&self, op: Op, result: Mode, operands: &[u8], mut modes: [Mode; 3]) -> bool {
        let Some((&last, earlier)) = operands.split_last() else { return modes_suit(op, result, modes) };
        let allowed = self.nodes[usize::from(last)].modes;
        Mode::ALL.iter().filter(|&&mode| allowed.contains(mode)).any(|&mode| {
            modes[earlier.len()] = mode;
            self.operands_suit(op, result, earlier, modes) && self.can_have(last, mode)
        })
    }
}

/// The same arithmetic on floats, for an operation on integers, and the reverse.
fn counterpart(op: Op) -> Option<Op> {
    let name = op.name();
    Op::from_name(&format!("f{name}")).or_else(|| Op::from_name(name.strip_prefix('f')?))
}
