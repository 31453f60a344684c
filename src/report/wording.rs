//! Puts remarks, instructions and places into a programmer's words.

use super::finding::{Finding, Phrase, Subject, Topic};
use super::lineage::Lineage;
use super::work::{Traffic, variable_name};
use super::{printable, rounded};
use crate::analysis::moves::{MoveKind, MovedValue};
use crate::passes::{InstSite, Remark, Verdict};
use crate::rtl::{Dest, Function, Globals, InlinedCall, InstKind, NameId, Op, Reg};

/// How many spilled values of one loop are named.
const MOST_SPILLED: usize = 8;

pub(super) struct Wording<'w> {
    globals: &'w Globals,
    input: &'w Function,
    pub output: &'w Function,
    /// The function whose registers were allocated.
    allocated: Option<&'w Function>,
    pub lineage: &'w Lineage,
    /// Whether the input has the source's words for most of what it computes. Its reader then has no use for RTL.
    has_source: bool,
}

#[derive(Default)]
struct Sentence(Vec<Phrase>);

impl Sentence {
    fn words(&mut self, text: &str) -> &mut Sentence {
        self.0.push(Phrase { text: printable(text), is_code: false });
        self
    }

    fn code(&mut self, text: &str) -> &mut Sentence {
        self.0.push(Phrase { text: printable(text), is_code: true });
        self
    }
}

impl<'w> Wording<'w> {
    pub fn new(
        globals: &'w Globals,
        input: &'w Function,
        output: &'w Function,
        allocated: Option<&'w Function>,
        lineage: &'w Lineage,
    ) -> Wording<'w> {
        let (mut described, mut computing) = (0, 0);
        for inst in input.all_insts().map(|(_, inst)| &input[inst]) {
            if inst.any_tree(|tree| !input[tree].is_leaf()) {
                computing += 1;
                described += usize::from(inst.origin.subject.is_some());
            }
        }
        let has_source = 2 * described > computing;
        Wording { globals, input, output, allocated, lineage, has_source }
    }

    /// For a loop that came through `depth` inlined calls.
    pub fn finding(&self, remark: &Remark, is_secondary: bool, depth: usize) -> Finding {
        let topic = match (remark.verdict, remark.inst.is_some()) {
            (Verdict::Done, true) if matches!(remark.code, "recomputed" | "reloaded") => Topic::Stayed,
            (Verdict::Done, true) => Topic::Moved,
            (Verdict::Done, false) => Topic::Done,
            _ if is_secondary => Topic::Secondary,
            (_, true) if matches!(remark.pass, "licm" | "promote" | "sink" | "coalesce") => Topic::Stayed,
            _ => Topic::NotDone,
        };
        let mut predicate = Sentence::default();
        match (&remark.culprit, remark.code) {
            (Some(culprit), "may-alias") if remark.pass == "licm" => {
                let is_just_a_load = remark.inst.as_ref().is_some_and(|site| site.text.contains("= load"));
                let link = if is_just_a_load {
                    " may be overwritten by "
                } else {
                    " reads memory that may be overwritten by "
                };
                self.blame(culprit, predicate.words(link), depth);
            }
            (culprit, _) => {
                let link = if remark.code == "recomputed" { " is computed in the loop: " } else { ": " };
                predicate
                    .words(if remark.inst.is_some() { link } else { "" })
                    .words(&self.in_source_words(&remark.message));
                if let (Some(culprit), Verdict::Declined) = (culprit, remark.verdict) {
                    self.blame(culprit, predicate.words("; see "), depth);
                }
            }
        }
        // The figures of a refusal are its reason; those of an action are in the graph and the records.
        if remark.verdict == Verdict::Declined && !remark.figures.is_empty() {
            let figures: Vec<_> =
                remark.figures.iter().map(|&(name, value)| format!("{name} {}", rounded(value))).collect();
            predicate.words(&format!(" ({})", figures.join(", ")));
        }
        let subjects = remark.inst.iter().map(|site| {
            let mut name = Sentence::default();
            self.name(site, &mut name);
            Subject { id: site.id, tag: site.origin.tag, is_whole: self.is_whole(site), name: name.0 }
        });
        let (line, place) = remark.inst.as_ref().map(|site| place(site, depth)).unwrap_or_default();
        Finding {
            topic,
            pass: remark.pass,
            line,
            place,
            subjects: subjects.collect(),
            predicate: predicate.0,
            advice: advice(remark),
        }
    }

    /// A pass's message, with the source's words for the registers that it mentions.
    fn in_source_words(&self, message: &str) -> String {
        if !self.has_source {
            return message.to_owned();
        }
        let mut pieces = message.split('%');
        let mut words = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (number, rest) = piece.split_at(piece.find(|each: char| !each.is_ascii_digit()).unwrap_or(piece.len()));
            match number.parse::<u32>().map(|number| self.lineage.subject_of(Reg::new(number as usize))) {
                Ok(Some(subject)) => words.extend(["`", &self.globals[subject], "`"]),
                Ok(None) => words.push_str("..."),
                // A variable's name needs no sign.
                Err(_) if piece.starts_with(char::is_alphabetic) => {}
                Err(_) => words.extend(["%", number]),
            }
            words.push_str(rest);
        }
        words
    }

    /// The values that go to and from the stack most often.
    pub fn spills(&self, traffic: &Traffic) -> Vec<Finding> {
        let finding = |mut sentence: Sentence, counts: [f64; 3]| {
            sentence.words(&format!(": {} per trip", counted_moves(counts)));
            let (place, subjects, predicate) = (String::new(), Vec::new(), sentence.0);
            Finding { topic: Topic::Spilled, pass: "allocate", line: 0, place, subjects, predicate, advice: None }
        };
        let (named, others) = traffic.values.split_at(traffic.values.len().min(MOST_SPILLED));
        let mut findings: Vec<_> = named.iter().map(|&(value, counts)| finding(self.value(value), counts)).collect();
        if !others.is_empty() {
            let mut sentence = Sentence::default();
            sentence.words(&format!("{} more", others.len()));
            findings.push(finding(sentence, [0, 1, 2].map(|kind| others.iter().map(|value| value.1[kind]).sum())));
        }
        findings
    }

    /// A value by its variable, or else by what computes it.
    fn value(&self, value: MovedValue) -> Sentence {
        let mut sentence = Sentence::default();
        let (Some((reg, made_by)), Some(func)) = (value, self.allocated) else {
            sentence.words("values that were not traced");
            return sentence;
        };
        match (variable_name(func, reg), made_by) {
            (Some(name), _) => _ = sentence.code(name),
            (None, Some(inst)) => self.name(&InstSite::new(func, self.globals, inst), &mut sentence),
            (None, None) => _ = sentence.words("a variable without a name"),
        }
        if let Some(line) = made_by.map(|inst| func[inst].origin.line).filter(|&line| line != 0) {
            sentence.words(&format!(" from line {line}"));
        }
        sentence
    }

    pub fn value_in_words(&self, value: MovedValue) -> String {
        let phrases = self.value(value).0.into_iter();
        phrases.map(|phrase| if phrase.is_code { format!("`{}`", phrase.text) } else { phrase.text }).collect()
    }

    /// Passes also give an instruction's origin to its helpers, such as the constants that it needs.
    pub fn is_whole(&self, site: &InstSite) -> bool {
        let Some(original) = self.lineage.instruction(site.origin).map(|inst| &self.input[inst]) else { return false };
        let operation = match original.kind {
            InstKind::Set { dest: Dest::Mem { .. }, .. } => "store",
            InstKind::Set { src, .. } if !self.input[src].is_leaf() => self.input[src].op.name(),
            InstKind::Call(_) => "call",
            InstKind::Branch { .. } => "branch",
            InstKind::Switch(_) => "switch",
            _ => return !original.is_terminator(),
        };
        site.text.split([' ', '(', '.']).any(|word| word == operation)
    }

    fn name(&self, site: &InstSite, sentence: &mut Sentence) {
        match site.origin.subject.map(|subject| &self.globals[subject]) {
            Some(subject) if is_test(site) && self.is_whole(site) => sentence.words("the test ").code(subject),
            _ if is_test(site) => sentence.words("the test"),
            Some(subject) if !self.is_whole(site) => match constant(site) {
                Some(constant) => sentence.code(constant).words(" for ").code(subject),
                None => sentence.words("part of ").code(subject),
            },
            Some(subject) if site.text.starts_with("store") => sentence.words("the store to ").code(subject),
            Some(subject) => sentence.code(subject),
            None if self.has_source => match constant(site) {
                Some(constant) => sentence.code(constant),
                None if is_copy(site) => sentence.words("a copy"),
                None => sentence.words("an unnamed ").code(operation(site)),
            },
            None => sentence.code(&brief(&site.text)),
        };
    }

    fn blame(&self, site: &InstSite, sentence: &mut Sentence, depth: usize) {
        let original = self.lineage.instruction(site.origin).map(|inst| &self.input[inst].kind);
        match original {
            Some(InstKind::Call(call)) if self.is_whole(site) => match self.input[call.callee].op {
                Op::Symbol(callee) => _ = sentence.words("the call of ").code(self.globals[callee].name()),
                _ => _ = sentence.words("the indirect call"),
            },
            _ => self.name(site, sentence),
        }
        if site.origin.line != 0 {
            sentence.words(&format!(" at {}", place(site, depth).1));
        }
    }
}

/// `file.c:12`, without the file's folders.
pub(super) fn position(globals: &Globals, file: Option<NameId>, line: u32) -> String {
    match file {
        _ if line == 0 => "an unknown line".to_owned(),
        Some(file) => format!("{}:{line}", printable(globals[file].rsplit('/').next().unwrap_or_default())),
        None => format!("line {line}"),
    }
}

/// The calls through which a loop came into its function, if there are any.
pub(super) fn inlining(globals: &Globals, calls: &[InlinedCall]) -> Option<Vec<Phrase>> {
    let mut sentence = Sentence::default();
    // Of a tower of wrappers, the ends say the most.
    let is_near_an_end = |&(index, _): &(usize, _)| index < 4 || index + 4 >= calls.len();
    for (index, call) in calls.iter().enumerate().filter(is_near_an_end) {
        sentence.words(if index == 0 { "Inlined from " } else { " in " }).code(&call.callee);
        sentence.words(&format!(", called at {}", position(globals, call.file, call.line)));
    }
    (!calls.is_empty()).then_some(sentence.0)
}

/// Where an instruction is, as seen from a loop that came through `depth` inlined calls: a line of the loop's own
/// source, and words.
fn place(site: &InstSite, depth: usize) -> (u32, String) {
    let line = site.origin.line;
    match &site.inlined[..site.inlined.len().saturating_sub(depth)] {
        _ if line == 0 => (0, String::new()),
        [] => (line, format!("line {line}")),
        [first @ last] | [first, .., last] => {
            let call = if last.line == 0 { String::new() } else { format!(" at line {}", last.line) };
            (last.line, format!("line {line} of {}, inlined{call}", printable(&first.callee)))
        }
    }
}

/// Such as `2 reloads, 0.5 copies`. Kinds that do not occur are left out.
pub(super) fn counted_moves(counts: [f64; 3]) -> String {
    let kinds = MoveKind::ALL.into_iter().zip(counts).filter(|&(_, count)| count > 0.0);
    let parts = kinds.map(|(kind, count)| match rounded(count) {
        0.0 => format!("<0.1 {}", kind.words()[1]),
        count => format!("{count} {}", kind.words()[usize::from(count != 1.0)]),
    });
    parts.collect::<Vec<_>>().join(", ")
}

/// The number or address that an instruction puts in a register, if that is all that it does.
fn constant(site: &InstSite) -> Option<&str> {
    let source = site.text.split_once(" = ")?.1.split(' ').next()?;
    source.starts_with(|first: char| first.is_ascii_digit() || "-@#".contains(first)).then_some(source)
}

/// The first word of what an instruction does.
fn operation(site: &InstSite) -> &str {
    let action = site.text.split_once(" = ").map_or(&site.text[..], |(_, source)| source);
    action.split([' ', '.']).next().unwrap_or(action)
}

pub(super) fn is_copy(site: &InstSite) -> bool {
    site.text.split_once(" = %").is_some_and(|(_, source)| !source.contains(' '))
}

/// Whether it is a branch at a place in the source, which says more than its RTL.
fn is_test(site: &InstSite) -> bool {
    site.origin.column != 0 && ["branch ", "switch "].iter().any(|start| site.text.starts_with(start))
}

/// RTL text without the descriptions of memory, the effects of calls and the weights of branches.
pub(super) fn brief(text: &str) -> String {
    let text = text.rsplit_once(" effects(").or_else(|| text.rsplit_once(" weights(")).map_or(text, |(start, _)| start);
    let mut pieces = text.split("] {");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |whole, piece| format!("{whole}]{}", piece.split_once('}').map_or(piece, |(_, rest)| rest)))
}

fn advice(remark: &Remark) -> Option<&'static str> {
    let blames_call = remark.culprit.as_ref().is_some_and(|culprit| culprit.text.contains("call "));
    match remark.code {
        _ if remark.verdict != Verdict::Declined || remark.pass != "licm" => None,
        "may-alias" if blames_call => {
            Some("if the call leaves it alone, read it into a local variable before the loop")
        }
        "may-alias" => {
            Some("if they never overlap, read it into a local variable before the loop, or mark the pointers restrict")
        }
        "may-fail" => Some("if it is safe even when the loop would skip it, compute it before the loop"),
        "pressure" => Some("split the loop, so that fewer values are in use at once"),
        _ => None,
    }
}
