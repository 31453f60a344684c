//! Reads the directives in a test's comments.

use super::Outcome;
use crate::pipeline::{Level, Options};
use crate::rtl::Module;
use crate::source::Diagnostic;
use crate::target::Target;

/// A comment that starts with a word one letter away from these is taken for a mistake.
const KEYWORDS: [&str; 11] =
    ["targets", "passes", "level", "disable", "registers", "check", "count", "remark", "output", "error", "unchanged"];

/// The lines of a function that a directive looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scope<'a> {
    /// Whether they are those of the region, or the function's others.
    pub(super) inside: bool,
    pub(super) region: Region<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Region<'a> {
    Function,
    AnyLoop,
    /// An innermost loop that is no remainder or fallback, and is in none.
    HotLoop,
    /// The innermost loop around the block with this name.
    Loop(&'a str),
    Block(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expectation<'a> {
    /// On a later line than the last match.
    Later,
    /// On the line after the last match.
    Next,
    /// Nowhere between the matches around it.
    Absent,
    /// On this many lines of the scope, or on at least one.
    Count(Scope<'a>, Option<usize>),
    Unchanged,
    Log {
        wanted: bool,
    },
    Remark {
        wanted: bool,
    },
    Run,
    Output,
    Error,
}

impl Expectation<'_> {
    pub(super) fn is_about_function(self) -> bool {
        use Expectation::{Absent, Count, Later, Next, Unchanged};
        matches!(self, Later | Next | Absent | Count(..) | Unchanged)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Directive<'a> {
    pub(super) expectation: Expectation<'a>,
    pub(super) text: &'a str,
    /// The function that it is in, else the next, else the last.
    pub(super) function: usize,
    target: Option<&'a str>,
    line: u32,
}

impl Directive<'_> {
    pub(super) fn applies_to(&self, target: &str) -> bool {
        self.target.is_none_or(|only| only == target)
    }

    pub(super) fn failure(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.line, 0, message)
    }
}

/// All that the comments of a test say.
#[derive(Default)]
pub(super) struct Plan<'a> {
    targets: Vec<&'a str>,
    pub(super) registers: Option<u32>,
    pub(super) options: Options,
    pub(super) directives: Vec<Directive<'a>>,
}

impl<'a> Plan<'a> {
    pub(super) fn read(text: &'a str, options: Options) -> Outcome<Plan<'a>> {
        let mut plan = Plan { options, ..Plan::default() };
        plan.options.verify_each = true;
        plan.options.remarks = true;
        let mut functions_ended = 0;
        for (line, content) in (1..).zip(text.lines()) {
            let (code, comment) = split_comment(content);
            plan.comment(comment, line, functions_ended).map_err(|message| Diagnostic::new(line, 0, message))?;
            functions_ended += usize::from(code.trim() == "}");
        }
        for directive in &mut plan.directives {
            directive.function = directive.function.min(functions_ended.saturating_sub(1));
            if directive.target.is_some_and(|target| !plan.targets.contains(&target)) {
                return Err(directive.failure("this target is not among the test's `targets`"));
            }
        }
        Ok(plan)
    }

    pub(super) fn target_names<'m>(&'m self, module: &'m Module) -> Vec<&'m str> {
        if self.targets.is_empty() {
            vec![module.globals.target.as_deref().unwrap_or(Target::DEFAULT_NAME)]
        } else {
            self.targets.clone()
        }
    }

    fn comment(&mut self, comment: &'a str, line: u32, function: usize) -> Result<(), String> {
        let (head, text) = match comment.split_once(':') {
            Some((head, text)) => (head, text.trim()),
            None if comment.trim() == "unchanged" => (comment, ""),
            None => return Ok(()),
        };
        let (words, target) = match head.split_whitespace().collect::<Vec<_>>()[..] {
            [ref words @ .., "on", target] => (words.to_vec(), Some(target)),
            ref words => (words.to_vec(), None),
        };
        if let ([keyword], None) = (&words[..], target)
            && self.setting(keyword, text)?
        {
            return Ok(());
        }
        let Some((expectation, text)) = expectation(&words, text)? else { return Ok(()) };
        if text.is_empty() && !matches!(expectation, Expectation::Unchanged | Expectation::Output) {
            return Err("this directive needs some text after the colon".to_owned());
        }
        self.directives.push(Directive { expectation, text, function, target, line });
        Ok(())
    }

    /// Takes in a directive about what to run, if it is one.
    fn setting(&mut self, keyword: &str, text: &'a str) -> Result<bool, String> {
        let mut words = text.split([',', ' ']).filter(|word| !word.is_empty());
        let options = &mut self.options;
        match keyword {
            "targets" | "target" if text == "all" => Target::builtin_names().for_each(|name| self.targets.push(name)),
            "targets" | "target" => self.targets.extend(words),
            "backend" if text == "follows" => options.simd = true,
            "backend" if text == "runs" => (options.simd, options.select) = (true, true),
            "registers" => self.registers = Some(text.parse().map_err(|_| "expected a number of registers")?),
            "level" => {
                let levels = [("O0", Level::O0), ("O1", Level::O1), ("O2", Level::O2), ("Os", Level::Os)];
                options.level = levels.iter().find(|level| level.0 == text).ok_or("expected O0, O1, O2 or Os")?.1;
            }
            "passes" => options.only(words).map_err(|error| error.to_string())?,
            "disable" => words.try_for_each(|name| options.disable(name)).map_err(|error| error.to_string())?,
            "set" => {
                for word in words {
                    let (key, value) = word.split_once('=').ok_or("expected KEY=VALUE")?;
                    options.set(key, value).map_err(|error| error.to_string())?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// What the words before the colon ask for, and of which text; nothing for an ordinary comment.
fn expectation<'a>(words: &[&'a str], text: &'a str) -> Result<Option<(Expectation<'a>, &'a str)>, String> {
    let scoped = |words| scope(words).ok_or("expected `in` or `outside`, then `loops`, `loop NAME` or `block NAME`");
    let expectation = match words {
        ["check"] => Expectation::Later,
        ["next"] => Expectation::Next,
        ["not"] => Expectation::Absent,
        ["unchanged"] => Expectation::Unchanged,
        ["log"] | ["not", "log"] => Expectation::Log { wanted: words.len() == 1 },
        ["remark"] | ["not", "remark"] => Expectation::Remark { wanted: words.len() == 1 },
        ["run"] => Expectation::Run,
        ["output"] => Expectation::Output,
        ["error"] => Expectation::Error,
        ["check", rest @ ..] => Expectation::Count(scoped(rest)?, None),
        ["not", rest @ ..] => Expectation::Count(scoped(rest)?, Some(0)),
        ["count", rest @ ..] => {
            let (count, text) = text.split_once(' ').unwrap_or((text, ""));
            let count = count.parse().map_err(|_| "expected a number and then the text to count")?;
            return Ok(Some((Expectation::Count(scoped(rest)?, Some(count)), text.trim())));
        }
        [first, ..] => {
            return match KEYWORDS.iter().find(|keyword| strsim::damerau_levenshtein(first, keyword) <= 1) {
                Some(keyword) if first.starts_with(char::is_lowercase) => {
                    Err(format!("this is no directive; did you mean `{keyword}:`?"))
                }
                _ => Ok(None),
            };
        }
        [] => return Ok(None),
    };
    Ok(Some((expectation, text)))
}

fn scope<'a>(words: &[&'a str]) -> Option<Scope<'a>> {
    let region = match words {
        [] => return Some(Scope { inside: true, region: Region::Function }),
        [_, "loops"] => Region::AnyLoop,
        [_, "hot", "loops"] => Region::HotLoop,
        [_, "loop", name] => Region::Loop(name),
        [_, "block", name] => Region::Block(name),
        _ => return None,
    };
    matches!(words[0], "in" | "inside" | "outside").then_some(Scope { inside: words[0] != "outside", region })
}

/// The code and the comment on a line.
fn split_comment(line: &str) -> (&str, &str) {
    let (mut in_string, mut escaped) = (false, false);
    for (offset, letter) in line.char_indices() {
        match letter {
            ';' if !in_string => return (&line[..offset], line[offset..].trim_start_matches(';')),
            '"' if !escaped => in_string = !in_string,
            _ => {}
        }
        escaped = letter == '\\' && !escaped;
    }
    (line, "")
}
