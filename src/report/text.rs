//! The explanation as plain text.

use std::fmt::{self, Formatter};

use super::explanation::{Explanation, LoopStory};
use super::finding::{Finding, Phrase, by_topic};
use super::{printable, rounded};

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let ranked = self.ranked();
        if ranked.is_empty() {
            writeln!(out, "There is no loop.")?;
        }
        for (rank, &(index, story)) in ranked.iter().enumerate() {
            let function = &self.functions[index];
            let (name, depth) = (printable(&function.name), function.lineage.flow.loops.depth(story.id));
            out.write_str(if rank == 0 { "" } else { "\n" })?;
            writeln!(
                out,
                "{}: loop in `{name}`, depth {depth}, {} of the estimated time",
                story.place,
                story.percentage()
            )?;
            write_measures(story, out)?;
            write_findings(&story.findings, out)?;
        }
        for function in self.functions.iter().filter(|function| !function.findings.is_empty()) {
            writeln!(out, "\nElsewhere in `{}`", printable(&function.name))?;
            write_findings(&function.findings, out)?;
        }
        Ok(())
    }
}

impl LoopStory {
    pub(super) fn percentage(&self) -> String {
        if self.share < 0.001 { "<0.1%".to_owned() } else { format!("{}%", rounded(self.share * 100.0)) }
    }
}

fn write_measures(story: &LoopStory, out: &mut Formatter<'_>) -> fmt::Result {
    let before = rounded(story.before.cost);
    let Some(after) = &story.after else { return writeln!(out, "  Cost per trip {before}; no loop is left") };
    write!(out, "  Cost per trip {before} -> {}", rounded(after.cost))?;
    for (before, after) in story.registers() {
        write!(out, "; {} registers {} -> {after} of {}", printable(&before.class), before.needed, before.available)?;
    }
    if story.versions > 1 {
        write!(out, "; now {} loops", story.versions)?;
    }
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
            match finding.line {
                0 => write!(out, "    {}: ", finding.pass)?,
                line => write!(out, "    {}, line {line}: ", finding.pass)?,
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
