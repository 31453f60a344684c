//! The grammar of constraints, which is the same for every machine.

/// GCC allows 30, and Rust lists each register that a call clobbers as a result.
const MOST_OPERANDS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// `=r`.
    Result,
    /// `r`.
    Input,
    /// `=*m` or `*m`. The input is its address.
    Memory { is_written: bool },
    /// `!i`: a place that the assembly may jump to.
    Label,
}

impl Role {
    pub(crate) fn takes_input(self) -> bool {
        matches!(self, Role::Input | Role::Memory { .. })
    }
}

/// What one operand may be.
#[derive(Clone, Debug)]
pub(crate) struct Constraint<'a> {
    pub(crate) text: &'a str,
    pub(crate) role: Role,
    /// It is written while inputs are still needed.
    pub(crate) is_early: bool,
    /// For each alternative, its codes, such as `r`, `Yz`, `{rax}`, or the number of a result to share a place with.
    alternatives: Vec<Vec<&'a str>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Constraints<'a> {
    pub(crate) operands: Vec<Constraint<'a>>,
    /// Without their braces.
    pub(crate) clobbers: Vec<&'a str>,
}

impl<'a> Constraints<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Constraints<'a>, &'static str> {
        let mut all = Constraints::default();
        for entry in text.split_terminator(',') {
            match entry.strip_prefix('~') {
                Some(clobber) => all.clobbers.push(clobber.trim_start_matches('{').trim_end_matches('}')),
                None => all.operands.push(Constraint::parse(entry).ok_or("a constraint of the assembly is malformed")?),
            }
        }
        let is_output = |index: usize| all.operands.get(index).is_some_and(Constraint::is_output);
        let is_sound = |it: &Constraint<'_>| it.ties().all(|index| it.role == Role::Input && is_output(index));
        if all.operands.len() > MOST_OPERANDS {
            Err("the assembly has more than 128 operands")
        } else if !all.operands.iter().all(is_sound) {
            Err("only an input of assembly can be tied, and only to an output")
        } else {
            Ok(all)
        }
    }

    pub(crate) fn count(&self, test: impl Fn(Role) -> bool) -> usize {
        self.operands.iter().filter(|operand| test(operand.role)).count()
    }

    pub(crate) fn alternatives(&self) -> usize {
        self.operands.iter().map(|operand| operand.alternatives.len()).max().unwrap_or(1)
    }
}

impl<'a> Constraint<'a> {
    fn parse(text: &'a str) -> Option<Constraint<'a>> {
        let prefixes = [
            ("=*", Role::Memory { is_written: true }),
            ("*", Role::Memory { is_written: false }),
            ("=", Role::Result),
            ("!", Role::Label),
            ("", Role::Input),
        ];
        let (codes, role) = prefixes.into_iter().find_map(|(prefix, role)| Some((text.strip_prefix(prefix)?, role)))?;
        let alternatives = codes.split('|').map(split_codes).collect::<Option<_>>()?;
        (!codes.is_empty()).then_some(Constraint { text, role, is_early: codes.contains('&'), alternatives })
    }

    pub(crate) fn is_output(&self) -> bool {
        matches!(self.role, Role::Result | Role::Memory { is_written: true })
    }

    /// An operand with fewer alternatives than others repeats its last.
    pub(crate) fn codes(&self, alternative: usize) -> &[&'a str] {
        &self.alternatives[alternative.min(self.alternatives.len() - 1)]
    }

    pub(crate) fn all_codes(&self) -> impl Iterator<Item = &'a str> {
        self.alternatives.iter().flatten().copied()
    }

    /// The outputs that it is tied to in some alternative.
    pub(crate) fn ties(&self) -> impl Iterator<Item = usize> {
        self.all_codes().filter_map(|code| code.parse().ok())
    }
}

fn split_codes(mut rest: &str) -> Option<Vec<&str>> {
    let mut codes = Vec::new();
    while let Some(first) = rest.chars().next() {
        let (start, length) = match first {
            '{' => (0, rest.find('}')? + 1),
            '^' => (1, 2),
            '@' => (2, rest.get(1..2)?.parse().ok()?),
            '0'..='9' => (0, rest.bytes().take_while(u8::is_ascii_digit).count()),
            _ => (0, 1),
        };
        let (code, after) = rest.get(start..)?.split_at_checked(length)?;
        // These only qualify the others, or say which is preferred.
        if !matches!(code, "&" | "%" | "?" | "!" | "*") {
            codes.push(code);
        }
        rest = after;
    }
    Some(codes)
}
