//! The explanation as plain text.

use std::fmt::{self, Formatter};

use super::explanation::Explanation;
use super::finding::{Finding, Phrase, by_topic};
use super::heat::Basis;
use super::story::{FunctionStory, LoopStory};
use super::wording::{counted_moves, inlining};
use super::{printable, rounded};

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let ranked = self.ranked();
        writeln!(out, "{}", if ranked.is_empty() { "There is no loop.".to_owned() } else { self.preface() })?;
        for (index, story) in ranked {
            let function = &self.functions[index];
            let (name, depth) = (printable(&function.name), function.lineage.flow.loops.depth(story.id));
            writeln!(out, "\n{}: loop in `{name}`, depth {depth}, {}", story.place, story.heat(self.basis))?;
            if let Some(calls) = inlining(&self.globals, function.before.inlined_calls(story.origin)) {
                out.write_str("  ")?;
                write_phrases(&calls, out)?;
                writeln!(out)?;
            }
            write_measures(story, out)?;
            function.allocation(story, self.basis).map_or(Ok(()), |words| writeln!(out, "  {words}"))?;
            write_findings(&story.findings, out)?;
        }
        for function in self.functions.iter().filter(|function| !function.findings.is_empty()) {
            writeln!(out, "\nElsewhere in `{}`", printable(&function.name))?;
            write_findings(&function.findings, out)?;
        }
        Ok(())
    }
}

pub(super) fn percentage(share: f64) -> String {
    match share {
        0.0 => "0%".to_owned(),
        ..0.001 => "<0.1%".to_owned(),
        _ => format!("{}%", rounded(share * 100.0)),
    }
}

impl Explanation {
    /// Where the shares come from, and how far to trust them.
    pub(super) fn preface(&self) -> String {
        let outside = percentage(self.outside);
        match self.basis {
            Basis::Estimate => "Shares are estimates from the shape of the code, and their order may be far off. \
                                For counts, use `--run` or IR with a profile."
                .to_owned(),
            Basis::Profile => format!(
                "Shares are estimated from the input's profile and the target's costs; {outside} is outside loops."
            ),
            Basis::Run { instructions, is_complete } => format!(
                "Shares are of the target's costs in {} {instructions} instructions, without the C library; \
                 {outside} is outside loops.",
                if is_complete { "a run of" } else { "an unfinished run, which used up its fuel after" }
            ),
        }
    }
}

impl FunctionStory {
    /// What register allocation adds to a loop, if it was tried.
    pub(super) fn allocation(&self, story: &LoopStory, basis: Basis) -> Option<String> {
        if let Some((_, Err(cause))) = &self.allocated {
            return Some(format!("Spills are unknown, as the function cannot be compiled: {}", printable(cause)));
        }
        let moves = counted_moves(story.traffic.as_ref()?.totals);
        let is_counted = matches!(basis, Basis::Run { .. }) && story.trips != Some(0.0);
        Some(match (moves.is_empty(), is_counted) {
            (true, true) => "Register allocation added nothing to the trips that ran".to_owned(),
            (true, false) => "Register allocation adds no spill or copy".to_owned(),
            (false, true) => format!("Register allocation added {moves} per trip"),
            (false, false) => format!("Register allocation adds an estimated {moves} per trip"),
        })
    }
}

impl LoopStory {
    /// Its share, and what that rests on.
    pub(super) fn heat(&self, basis: Basis) -> String {
        let share = percentage(self.share);
        let mut words = match basis {
            Basis::Run { .. } if self.share == 0.0 && self.versions > 0 => return "not reached in the run".to_owned(),
            Basis::Run { .. } => format!("{share} of the cost of the run"),
            Basis::Profile => format!("an estimated {share} of the cost, by the profile"),
            Basis::Estimate => format!("an estimated {share} of the cost"),
        };
        words.extend(self.trips.map(|trips| format!(", in {trips:.0} trips")));
        words
    }

    /// What the run spent in its remainders and fallbacks, if that is worth a word.
    pub(super) fn secondary_cost(&self) -> Option<String> {
        let part = percentage(self.secondary_part);
        (self.secondary_part >= 0.05).then(|| format!("{part} of the cost in remainders and fallbacks"))
    }
}

fn write_measures(story: &LoopStory, out: &mut Formatter<'_>) -> fmt::Result {
    let before = rounded(story.before.cost);
    let Some(after) = &story.after else { return writeln!(out, "  Estimated cost per trip {before}; no loop is left") };
    write!(out, "  Estimated cost per trip {before} -> {}", rounded(after.cost))?;
    for (before, after) in story.registers() {
        write!(out, "; {} registers {} -> {after} of {}", printable(&before.class), before.needed, before.available)?;
    }
    if story.versions > 1 {
        write!(out, "; now {} loops", story.versions)?;
    }
    story.secondary_cost().map_or(Ok(()), |words| write!(out, ", with {words}"))?;
    writeln!(out)
}

fn write_phrases(phrases: &[Phrase], out: &mut Formatter<'_>) -> fmt::Result {
    phrases.iter().try_for_each(|phrase| {
        if phrase.is_code { write!(out, "`{}`", phrase.text) } else { out.write_str(&phrase.text) }
    })
}

fn write_findings(findings: &[Finding], out: &mut Formatter<'_>) -> fmt::Result {
    for (topic, findings) in by_topic(findings) {
        writeln!(out, "  {}", topic.heading())?;
        let mut advised = Vec::new();
        for finding in findings {
            match finding.place.as_str() {
                "" => write!(out, "    {}: ", finding.pass)?,
                place => write!(out, "    {}, {place}: ", finding.pass)?,
            }
            for (index, subject) in finding.named_subjects().enumerate() {
                out.write_str(if index == 0 { "" } else { ", " })?;
                write_phrases(&subject.name, out)?;
            }
            write_phrases(&finding.predicate, out)?;
            writeln!(out)?;
            if let Some(advice) = finding.advice.filter(|advice| !advised.contains(advice)) {
                writeln!(out, "      help: {advice}")?;
                advised.push(advice);
            }
        }
    }
    Ok(())
}
