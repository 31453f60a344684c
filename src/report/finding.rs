//! Makes findings of remarks, and drops those that later passes made stale.

use super::wording::{Wording, is_copy};
use crate::passes::{Remark, Verdict};
use crate::rtl::{BlockId, HashMap, HashSet, InstId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Topic {
    Spilled,
    Stayed,
    Moved,
    Done,
    NotDone,
    Secondary,
}

impl Topic {
    pub fn heading(self) -> &'static str {
        match self {
            Topic::Spilled => "Kept on the stack",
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
    /// In the source of the loop: that of the subjects, or of the call that brought them. 0 when there is none.
    pub line: u32,
    /// The same in words; empty when there is none.
    pub place: String,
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

/// The findings about one loop. `secondary` has the headers of its remainders and fallbacks, and the loop itself came
/// through `depth` inlined calls.
pub(super) fn gather(wording: &Wording, remarks: &[&Remark], secondary: &[BlockId], depth: usize) -> Vec<Finding> {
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
        let mut finding = wording.finding(remark, is_secondary, depth);
        let place = *places
            .entry((finding.topic, finding.pass, finding.place.clone(), gist(&finding.predicate)))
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
