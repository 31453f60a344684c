//! Matches expected text against the optimised code, the log and the remarks.

use super::Outcome;
use super::directive::{Directive, Expectation, Region, Scope};
use crate::cfg::Flow;
use crate::rtl::{BlockId, Function, Mode, Module, Names};

/// Whether a line holds a pattern, in which `...` stands for any text. The pattern may leave out
/// all parentheses, and the modes after registers.
pub(super) fn matches(line: &str, pattern: &str) -> bool {
    let pattern = pattern.split_whitespace().collect::<Vec<_>>().join(" ");
    let holds = |line: &str| pattern.split("...").try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some();
    let plain = without_register_modes(line);
    [line, &plain].into_iter().any(|line| holds(line) || holds(&line.replace(['(', ')'], "")))
}

fn without_register_modes(line: &str) -> String {
    let words = line.split(' ').map(|word| match word.split_once(':') {
        Some((register, rest)) if register.contains(['%', '$']) => {
            let after_mode = Mode::ALL.iter().rev().find_map(|mode| rest.strip_prefix(mode.name()));
            after_mode.map_or_else(|| word.to_owned(), |after| format!("{register}{after}"))
        }
        _ => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Checks that one of the lines of `place` matches, or that none does.
pub(super) fn find_line(directive: &Directive<'_>, wanted: bool, lines: &[String], place: &str) -> Outcome {
    if lines.iter().any(|line| matches(line, directive.text)) == wanted {
        return Ok(());
    }
    let message = format!("this is {} {place}", if wanted { "not in" } else { "in" });
    Err(directive.failure(message).with_help(format!("here is {place}\n{}", lines.join("\n"))))
}

/// The text of a function, line by line.
struct Listing<'a> {
    func: &'a Function,
    names: Names,
    flow: Flow,
    lines: Vec<&'a str>,
    /// The block that each line is an instruction of.
    blocks: Vec<Option<BlockId>>,
}

/// Checks the directives about the text of one function.
pub(super) fn check_function(directives: &[&Directive<'_>], before: &Module, after: &Module, index: usize) -> Outcome {
    let old = &before.functions[index];
    let Some(new) = after.functions.iter().find(|func| func.symbol == old.symbol) else {
        let about_text = directives.iter().find(|directive| directive.expectation.is_about_function());
        return about_text.map_or(Ok(()), |directive| Err(directive.failure("the function has been dropped")));
    };
    let (old_text, text) = (old.show(&before.globals, old).to_string(), new.show(&after.globals, new).to_string());
    let listing = Listing::new(new, &text);
    let each = |directive: &&Directive<'_>| match directive.expectation {
        Expectation::Count(scope, wanted) => listing.count(directive, scope, wanted),
        // The first line is left out, as it says whether instructions have been selected.
        Expectation::Unchanged if old_text.lines().skip(1).ne(text.lines().skip(1)) => {
            Err(directive.failure("the function changed"))
        }
        _ => Ok(()),
    };
    let outcome = listing.in_order(directives).and_then(|()| directives.iter().try_for_each(each));
    outcome.map_err(|error| error.with_help(format!("the result is\n{text}")))
}

impl<'a> Listing<'a> {
    fn new(func: &'a Function, text: &'a str) -> Listing<'a> {
        let lines: Vec<&str> = text.lines().collect();
        let mut blocks = Vec::new();
        for &block in func.layout() {
            blocks.push(None);
            blocks.extend(func[block].insts.iter().map(|_| Some(block)));
        }
        // Declarations come before the blocks, and the closing brace after.
        blocks.splice(..0, vec![None; lines.len() - blocks.len() - 1]);
        blocks.push(None);
        Listing { func, names: Names::new(func), flow: Flow::new(func), lines, blocks }
    }

    /// The first of these lines that matches. The function's own name is no part of its code, so its
    /// first line matches only a pattern that starts as that does.
    fn find(&self, directive: &Directive<'_>, mut lines: impl Iterator<Item = usize>) -> Option<usize> {
        lines.find(|&line| {
            (line > 0 || directive.text.starts_with("function")) && matches(self.lines[line], directive.text)
        })
    }

    fn in_order(&self, directives: &[&Directive<'_>]) -> Outcome {
        let mut position = 0;
        let mut forbidden = Vec::new();
        for directive in directives {
            let (end, complaint) = match directive.expectation {
                Expectation::Later => (self.lines.len(), "no later line matches"),
                Expectation::Next => (self.lines.len().min(position + 1), "the next line does not match"),
                Expectation::Absent => {
                    forbidden.push(*directive);
                    continue;
                }
                _ => continue,
            };
            let found = self.find(directive, position..end).ok_or_else(|| directive.failure(complaint))?;
            self.forbid(&std::mem::take(&mut forbidden), position..found)?;
            position = found + 1;
        }
        self.forbid(&forbidden, position..self.lines.len())
    }

    fn forbid(&self, directives: &[&Directive<'_>], lines: std::ops::Range<usize>) -> Outcome {
        directives.iter().try_for_each(|directive| match self.find(directive, lines.clone()) {
            Some(line) => Err(directive.failure(format!("this matches `{}`", self.lines[line].trim()))),
            None => Ok(()),
        })
    }

    fn count(&self, directive: &Directive<'_>, scope: Scope<'_>, wanted: Option<usize>) -> Outcome {
        let loops = &self.flow.loops;
        let block_named = |name| {
            let found = self.func.layout().iter().copied().find(|&block| self.names.block(block) == name);
            found.ok_or_else(|| directive.failure(format!("there is no block `{name}`")))
        };
        let in_region: Box<dyn Fn(BlockId) -> bool> = match scope.region {
            Region::Function => Box::new(|_| true),
            Region::AnyLoop => Box::new(|block| loops.loop_of(block).is_some()),
            Region::HotLoop => Box::new(|block| {
                let is_secondary = |id| self.func[loops.header(id)].hints.secondary;
                let own = loops.loop_of(block);
                own.is_some_and(|id| loops.is_innermost(id)) && !loops.ancestors(own).any(is_secondary)
            }),
            Region::Loop(name) => {
                let id = loops
                    .loop_of(block_named(name)?)
                    .ok_or_else(|| directive.failure(format!("`{name}` is in no loop")))?;
                Box::new(move |block| loops.contains(id, block))
            }
            Region::Block(name) => {
                let only = block_named(name)?;
                Box::new(move |block| block == only)
            }
        };
        let in_scope = |block: &Option<BlockId>| block.is_some_and(|block| in_region(block) == scope.inside);
        let lines = self.lines.iter().zip(&self.blocks).filter(|(_, block)| in_scope(block));
        match (lines.filter(|(line, _)| matches(line, directive.text)).count(), wanted) {
            (0, None) => Err(directive.failure("no instruction there matches")),
            (found, Some(wanted)) if found != wanted => {
                Err(directive.failure(format!("{found} instructions match, not {wanted}")))
            }
            _ => Ok(()),
        }
    }
}
