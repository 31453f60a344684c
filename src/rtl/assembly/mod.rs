//! Inline assembly. It is an opaque instruction to every pass; only the backend knows what a constraint asks of a machine.

#[cfg_attr(not(feature = "backend"), allow(dead_code, reason = "only a backend reads all of it"))]
mod constraints;
#[cfg_attr(not(feature = "backend"), allow(dead_code, reason = "only a backend reads all of it"))]
mod template;

use std::sync::Arc;

#[cfg(any(feature = "llvm", feature = "backend"))]
pub(crate) use self::constraints::Constraint;
pub(crate) use self::constraints::{Constraints, Role};
pub(crate) use self::template::Fragment;
use super::{Dest, Effects, ExprId, Function, Inst, InstKind, Mode, Opaque, Reg};

/// In the units of target files.
const STATEMENT_COST: u32 = 4;

/// Text for the assembler, and how values get into it and out of it. Both strings are in LLVM's notation.
///
/// The instruction has a result for each constraint that starts with `=` and has no `*`, and an input for each other
/// operand. If it has labels, a last result of mode `i32` says where it went: 0 for its end, 1 for the first label and so on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct InlineAssembly {
    /// The text, in which `$0` or `${0:w}` is an operand.
    pub template: String,
    /// One for each operand, and then the clobbers, as in `=&r,r,*m,~{cc}`.
    pub constraints: String,
    /// On x86-64, the text is in Intel's syntax.
    pub intel_syntax: bool,
    /// It may push or call, so the stack is aligned and nothing is kept below it.
    pub uses_stack: bool,
}

impl InlineAssembly {
    /// How the name of its opaque instruction starts. The rest tells it from all other assembly.
    pub(crate) const NAME: &str = "loophoist.inline_asm ";

    /// The effects of assembly that may do anything but unwind, as `volatile` assembly may.
    pub const VOLATILE: Effects = Effects { may_throw: false, ..Effects::UNKNOWN };

    /// Assembly in the machine's usual syntax that leaves the stack alone.
    pub fn new(template: impl Into<String>, constraints: impl Into<String>) -> InlineAssembly {
        InlineAssembly {
            template: template.into(),
            constraints: constraints.into(),
            intel_syntax: false,
            uses_stack: false,
        }
    }

    /// The instruction.
    pub fn inst(self, inputs: &[ExprId], results: &[Reg], effects: Effects) -> Inst {
        let dialect = if self.intel_syntax { "intel " } else { "" };
        let name = format!("{}{dialect}{} {}", InlineAssembly::NAME, self.constraints, self.template);
        let cost = self.cost();
        let opaque = Opaque { assembly: Some(Arc::new(self)), ..Opaque::new(name, inputs, results, effects, cost) };
        InstKind::Opaque(Box::new(opaque)).into()
    }

    pub(crate) fn cost(&self) -> u32 {
        STATEMENT_COST.saturating_mul(self.statements().count() as u32)
    }

    /// Its instructions, directives and labels, roughly.
    pub(crate) fn statements(&self) -> impl Iterator<Item = &str> {
        self.template.split(['\n', ';']).map(str::trim).filter(|statement| !statement.is_empty())
    }

    /// Whether it defines a name that is neither a number nor made from an operand, so that a copy would not assemble.
    pub(crate) fn defines_name(&self) -> bool {
        self.statements().any(|statement| statement.starts_with(".macro") || has_named_label(statement))
    }

    /// Reads the constraints, and checks the template against them.
    pub(crate) fn parse(&self) -> Result<(Constraints<'_>, Vec<Fragment<'_>>), &'static str> {
        let constraints = Constraints::parse(&self.constraints)?;
        let fragments = template::parse(&self.template, self.intel_syntax.into())?;
        if fragments.iter().any(|it| matches!(*it, Fragment::Operand(index, _) if index >= constraints.operands.len()))
        {
            return Err("the assembly names an operand that has no constraint");
        }
        Ok((constraints, fragments))
    }

    /// The verifier's rules.
    pub(super) fn check(&self, func: &Function, opaque: &Opaque) -> Result<(), &'static str> {
        let (constraints, _) = self.parse()?;
        let has_labels = constraints.count(|role| role == Role::Label) > 0;
        let is_selector = |dest: &Dest| dest.reg().is_some_and(|reg| func[reg].mode() == Mode::I32);
        let input_roles = constraints.operands.iter().map(|operand| operand.role).filter(|role| role.takes_input());
        if opaque.inputs.len() != constraints.count(Role::takes_input) {
            Err("the assembly needs one input for each constraint that is no result and no label")
        } else if opaque.outputs.len() != constraints.count(|role| role == Role::Result) + usize::from(has_labels) {
            Err("the assembly needs one result for each constraint with `=` and no `*`, and one more if it has labels")
        } else if !opaque.outputs.iter().all(|dest| matches!(dest, Dest::Reg(_))) {
            Err("assembly sets only whole registers")
        } else if has_labels && !opaque.outputs.last().is_some_and(is_selector) {
            Err("the last result of assembly with labels must have mode i32")
        } else if input_roles.zip(&opaque.inputs).any(|(role, &it)| role != Role::Input && !func[it].mode.is_int()) {
            Err("an operand of assembly that is in memory needs an address")
        } else {
            Ok(())
        }
    }
}

/// Whether some label at the start of a statement is a name. There may be several, and a space may precede a colon.
fn has_named_label(statement: &str) -> bool {
    let Some((labels, _)) = statement.rsplit_once(':') else { return false };
    let is_letter = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.');
    let is_name = |word: &str| {
        // A template writes a dollar sign twice.
        word.starts_with(|first: char| !first.is_ascii_digit()) && word.replace("$$", "_").chars().all(is_letter)
    };
    labels.split(':').map(str::trim).take_while(|word| !word.contains(char::is_whitespace)).any(is_name)
}

impl Inst {
    /// Its text and constraints, if it is inline assembly.
    #[inline]
    pub fn assembly(&self) -> Option<&InlineAssembly> {
        if let InstKind::Opaque(opaque) = &self.kind { opaque.assembly.as_deref() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::InlineAssembly;

    #[test]
    fn a_name_is_found_among_any_labels() {
        let defines_name = |text: &str| InlineAssembly::new(text, "").defines_name();
        for text in ["here: nop", "1: here: nop", "nop; here : nop", "a$$b:", ".L${:uid}: here: nop", ".macro m"] {
            assert!(defines_name(text), "{text}");
        }
        for text in ["1: 2: nop", ".L${:uid}: nop", "1: movq %fs:0, $0", "add x0, x0, :lo12:here", "incl ${0:k}"] {
            assert!(!defines_name(text), "{text}");
        }
    }
}
