//! Puts remarks into a programmer's words, and drops those that later passes made stale.

use super::lineage::Lineage;
use super::{printable, rounded};
use crate::passes::{InstSite, Remark, Verdict};
use crate::rtl::{BlockId, Dest, Function, Globals, HashMap, HashSet, InstId, InstKind, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Topic {
    Stayed,
    Moved,
    Done,
    NotDone,
    Secondary,
}

impl Topic {
    pub fn heading(self) -> &'static str {
        match self {
            Topic::Stayed => "Stayed",
            Topic::Moved => "Moved or rewritten",
            Topic::Done => "Done to the loop",
            Topic::NotDone => "Not done",
            Topic::Secondary => "In a remainder or fallback",
        }
    }
}

/// A run of words, or of code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Phrase {
    pub text: String,
    pub is_code: bool,
}

/// An instruction that a decision is about.
#[derive(Clone, Debug)]
pub(super) struct Subject {
    #[cfg_attr(not(feature = "report"), expect(dead_code, reason = "only the page shows it"))]
    pub id: InstId,
    pub tag: u32,
    /// It does what the input's instruction with that tag did, and is not a helper of it.
    #[cfg_attr(not(feature = "report"), expect(dead_code, reason = "only the page shows it"))]
    pub is_whole: bool,
    /// Empty if an earlier subject of the sentence reads the same.
    pub name: Vec<Phrase>,
}

/// Like decisions about one line, as one sentence.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub topic: Topic,
    pub pass: &'static str,
    /// Of the subjects; 0 when there is none.
    pub line: u32,
    pub subjects: Vec<Subject>,
    pub predicate: Vec<Phrase>,
    /// What the programmer can do about it.
    pub advice: Option<&'static str>,
}

impl Finding {
    pub fn named_subjects(&self) -> impl Iterator<Item = &Subject> {
        self.subjects.iter().filter(|subject| !subject.name.is_empty())
    }
}

/// The findings of one topic after another.
pub(super) fn by_topic(findings: &[Finding]) -> impl Iterator<Item = (Topic, &[Finding])> {
    findings.chunk_by(|a, b| a.topic == b.topic).map(|group| (group[0].topic, group))
}

/// The findings about one loop. `secondary` has the headers of its remainders and fallbacks.
pub(super) fn gather(wording: &Wording, remarks: &[&Remark], secondary: &[BlockId]) -> Vec<Finding> {
    let subject = |remark: &Remark| {
        let header = remark.site.as_ref().map(|site| site.header);
        (
            remark.pass,
            remark.inst.as_ref().map(|inst| inst.origin.tag),
            header.is_some_and(|header| secondary.contains(&header)),
        )
    };
    // What a pass says of the selected instructions replaces what it said before.
    let said_late: HashSet<_> = remarks
        .iter()
        .filter(|remark| {
            remark.late
                && remark.verdict == Verdict::Declined
                && remark.inst.as_ref().is_none_or(|site| wording.is_whole(site))
        })
        .map(|remark| subject(remark))
        .collect();
    let actions = remarks.iter().enumerate().filter(|(_, remark)| remark.verdict == Verdict::Done && !remark.late);
    let last_done: HashMap<_, _> = actions.map(|(position, remark)| (subject(remark), position)).collect();
    let mut findings: Vec<Finding> = Vec::new();
    let (mut places, mut names) = (HashMap::default(), HashSet::default());
    for (position, remark) in remarks.iter().enumerate().filter(|(_, remark)| remark.verdict != Verdict::Note) {
        let key @ (_, tag, is_secondary) = subject(remark);
        let lineage = wording.lineage;
        let has_left = tag
            .zip(lineage.loop_of(remark))
            .is_some_and(|(tag, id)| !lineage.stayed_until_selection(id, is_secondary, tag));
        let is_overruled = tag.is_some() && last_done.get(&key).is_some_and(|&later| later > position);
        let is_outdated = !remark.late && (has_left || is_overruled || said_late.contains(&key));
        let is_merged_copy =
            remark.inst.as_ref().is_some_and(|site| is_copy(site) && !wording.output.has_inst(site.id));
        if remark.verdict == Verdict::Declined && (is_outdated || is_merged_copy) {
            continue;
        }
        let mut finding = wording.finding(remark, is_secondary);
        let place = *places
            .entry((finding.topic, finding.pass, finding.line, gist(&finding.predicate)))
            .or_insert(findings.len());
        for subject in &mut finding.subjects {
            if !names.insert((place, subject.tag, gist(&subject.name)))
                || !names.insert((place, 0, words(&subject.name)))
            {
                subject.name.clear();
            }
        }
        match findings.get_mut(place) {
            Some(earlier) => earlier.subjects.append(&mut finding.subjects),
            None => findings.push(finding),
        }
    }
    findings.sort_by_key(|finding| (finding.topic, finding.line));
    findings
}

fn words(phrases: &[Phrase]) -> String {
    phrases.iter().map(|phrase| phrase.text.as_str()).collect()
}

/// The words without the registers, in which alone the copies that unrolling makes differ.
fn gist(phrases: &[Phrase]) -> String {
    words(phrases).split(' ').filter(|word| *word == "%" || !word.contains('%')).flat_map(|word| [word, "\n"]).collect()
}

pub(super) struct Wording<'w> {
    pub globals: &'w Globals,
    pub input: &'w Function,
    pub output: &'w Function,
    pub lineage: &'w Lineage,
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

impl Wording<'_> {
    fn finding(&self, remark: &Remark, is_secondary: bool) -> Finding {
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
                self.blame(culprit, predicate.words(link));
            }
            (culprit, _) => {
                let link = if remark.code == "recomputed" { " is computed in the loop: " } else { ": " };
                predicate.words(if remark.inst.is_some() { link } else { "" }).words(&remark.message);
                if let (Some(culprit), Verdict::Declined) = (culprit, remark.verdict) {
                    self.blame(culprit, predicate.words("; see "));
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
        let line = remark.inst.as_ref().map_or(0, |site| site.origin.line);
        Finding {
            topic,
            pass: remark.pass,
            line,
            subjects: subjects.collect(),
            predicate: predicate.0,
            advice: advice(remark),
        }
    }

    /// Passes also give an instruction's origin to its helpers, such as the constants that it needs.
    fn is_whole(&self, site: &InstSite) -> bool {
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
            _ if is_test(site) => sentence.words("the test"),
            Some(subject) if !self.is_whole(site) => sentence.code(&brief(&site.text)).words(" for ").code(subject),
            Some(subject) if site.text.starts_with("store") => sentence.words("the store to ").code(subject),
            Some(subject) => sentence.code(subject),
            None => sentence.code(&brief(&site.text)),
        };
    }

    fn blame(&self, site: &InstSite, sentence: &mut Sentence) {
        let original = self.lineage.instruction(site.origin).map(|inst| &self.input[inst].kind);
        match original {
            Some(InstKind::Call(call)) if self.is_whole(site) => match self.input[call.callee].op {
                Op::Symbol(callee) => _ = sentence.words("the call of ").code(self.globals[callee].name()),
                _ => _ = sentence.words("the indirect call"),
            },
            _ => self.name(site, sentence),
        }
        if site.origin.line != 0 {
            sentence.words(&format!(" at line {}", site.origin.line));
        }
    }
}

fn is_copy(site: &InstSite) -> bool {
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
