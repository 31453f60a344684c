//! Tracks the condition flags along straight-line code, to leave out comparisons that they hold already.

use regalloc2::{Operand, VReg};

use super::code::{Arg, Meaning};
use crate::rtl::Mode;
use crate::target::{RESULTS, Rule};

/// A pattern, or an alternative of a form, with the values that it is applied to.
#[derive(Clone, Copy)]
pub(super) struct Applied<'a> {
    pub(super) rule: &'a Rule,
    pub(super) args: &'a [Arg],
    pub(super) operands: &'a [Operand],
}

impl Applied<'_> {
    fn value(self, arg: &Arg) -> Option<(VReg, Mode)> {
        let Meaning::Operand(index) = arg.meaning else { return None };
        Some((self.operands[usize::from(index)].vreg(), arg.mode))
    }

    fn has_same_setup(self, other: Applied<'_>) -> bool {
        let is_same = |(ours, theirs): (&Arg, &Arg)| match self.value(ours) {
            Some(value) => ours.name == theirs.name && other.value(theirs) == Some(value),
            None => ours == theirs,
        };
        self.rule.setup == other.rule.setup
            && self.args.len() == other.args.len()
            && self.args.iter().zip(other.args).all(is_same)
    }
}

/// What the condition flags are known to hold.
#[derive(Clone, Copy)]
pub(super) enum Flags<'a> {
    Unknown,
    /// The comparison of a value with zero.
    Of((VReg, Mode)),
    /// What the setup of this form leaves.
    After(Applied<'a>),
}

impl<'a> Flags<'a> {
    /// Whether the setup of a form must run before `pattern`. Memory may change, so a setup that reads it always must.
    pub(super) fn need_setup(&mut self, form: Applied<'a>, pattern: &Rule, reads_memory: bool) -> bool {
        let notes = &form.rule.notes;
        let is_reusable = pattern.notes.keeps_flags && !reads_memory;
        match *self {
            _ if form.rule.setup.is_empty() => false,
            Flags::Of(tested) if notes.tests_zero && form.args.iter().any(|arg| form.value(arg) == Some(tested)) => {
                false
            }
            _ if notes.keeps_flags => true,
            Flags::After(known) if is_reusable && known.has_same_setup(form) => false,
            _ => {
                *self = if is_reusable { Flags::After(form) } else { Flags::Unknown };
                true
            }
        }
    }

    /// Follows the pattern's own instructions.
    pub(super) fn step(&mut self, pattern: Applied<'_>) {
        if pattern.rule.notes.sets_flags {
            let result = pattern.args.iter().rfind(|arg| arg.name == RESULTS[0]);
            *self = result.and_then(|arg| pattern.value(arg)).map_or(Flags::Unknown, Flags::Of);
        } else if !pattern.rule.notes.keeps_flags {
            *self = Flags::Unknown;
        }
    }
}
