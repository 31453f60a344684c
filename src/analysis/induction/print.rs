//! Forms, recurrences and counts in words.

use std::fmt::Write;

use super::bounds::extreme_op;
use super::{Atom, AtomId, ExitCount, Form, Induction, Reading};
use crate::cfg::LoopId;
use crate::rtl::{Function, Globals, Mode};

impl Induction<'_> {
    /// A form as arithmetic on the function's registers, such as `4*sext(%n) + %p - 4`.
    pub fn show(&self, func: &Function, globals: &Globals, form: &Form) -> String {
        let terms = form.terms.iter().map(|&(atom, by)| (by, Some(self.show_atom(func, globals, atom))));
        let constant = (form.constant != 0 || form.terms.is_empty()).then_some((form.constant, None));
        let mut text = String::new();
        for (number, atom) in terms.chain(constant) {
            text += [["", "-"], [" + ", " - "]][usize::from(!text.is_empty())][usize::from(number < 0)];
            text += &match (number.unsigned_abs(), atom) {
                (1, Some(atom)) => atom,
                (size, Some(atom)) => format!("{size}*{atom}"),
                (size, None) => size.to_string(),
            };
        }
        text
    }

    fn show_atom(&self, func: &Function, globals: &Globals, atom: AtomId) -> String {
        let show = |form| self.show(func, globals, form);
        let extended = |inner: String, from: Mode, signed: bool| match from {
            Mode::I64 => inner,
            _ => format!("{}({inner})", if signed { "sext" } else { "zext" }),
        };
        match self.atoms.get(atom) {
            &Atom::Leaf { leaf, signed } => extended(func.show(globals, leaf).to_string(), func[leaf].mode, signed),
            Atom::Product(factors) => {
                factors.iter().map(|&factor| self.show_atom(func, globals, factor)).collect::<Vec<_>>().join("*")
            }
            Atom::Extended { form, from, signed } => extended(format!("{from}({})", show(form)), *from, *signed),
            Atom::Extreme { forms, greater, signed, .. } => {
                format!("{}({}, {})", extreme_op(*greater, *signed).name(), show(&forms[0]), show(&forms[1]))
            }
            Atom::Quotient { form, divisor, .. } => format!("udiv({}, {divisor})", show(form)),
            Atom::Cell { address, mode, signed, .. } => extended(format!("[{}]", show(address)), *mode, *signed),
        }
    }

    fn show_count(&self, func: &Function, globals: &Globals, exit: &ExitCount) -> String {
        let mut text = format!("exit at {} after", func.show(globals, exit.block));
        if let Some(count) = exit.constant() {
            return format!("{text} {count} back edges");
        }
        if let Some(exact) = &exit.exact {
            text += &format!(" {},", self.show(func, globals, exact));
        }
        text += &format!(" {} {} back edges", if exit.max_or_zero { "zero or" } else { "at most" }, exit.max);
        if exit.multiple > 1 {
            text += &format!(", in a multiple of {} trips", exit.multiple);
        }
        text
    }

    /// A loop's counters and counts, one to a line.
    pub fn describe(&mut self, func: &Function, globals: &Globals, id: LoopId) -> String {
        let mut text = String::new();
        for reg in self.header_registers(func, id) {
            let Some(counter) = self.counter(func, id, reg, Reading::Wrapping) else { continue };
            let [start, step] = [&counter.start, &counter.step].map(|form| self.show(func, globals, form));
            let flags = [(Reading::Signed, " nsw"), (Reading::Unsigned, " nuw")]
                .map(|(reading, flag)| if self.counter(func, id, reg, reading).is_some() { flag } else { "" });
            let _ = writeln!(text, "{} = {{{start}, +, {step}}}{}", func.show(globals, reg), flags.concat());
        }
        for exit in self.trips(func, id).exits {
            let _ = writeln!(text, "{}", self.show_count(func, globals, &exit));
        }
        text
    }
}
