//! The figures of each loop as remarks, so that records hold all that the text and the page show.

use super::heat::Basis;
use super::story::{FunctionStory, LoopStory};
use crate::analysis::moves::MoveKind;
use crate::passes::Remark;
use crate::rtl::Globals;

impl FunctionStory {
    pub(super) fn notes(&self, globals: &Globals, basis: Basis) -> Vec<Remark> {
        let mut notes = Vec::new();
        for story in &self.loops {
            let own = [("explain", share(story, basis))].into_iter();
            for (pass, note) in own.chain(self.moves(story, globals).into_iter().map(|note| ("allocate", note))) {
                let mut note = note.in_loop(&self.before, self.lineage.flow.loops.header(story.id));
                if let Some(site) = &mut note.site {
                    (site.origin, site.inlined) = (story.origin, self.before.inlined_calls(story.origin).to_vec());
                }
                notes.push(Remark { pass, function: self.name.clone(), late: self.after.selected, ..note });
            }
        }
        notes
    }

    fn moves(&self, story: &LoopStory, globals: &Globals) -> Vec<Remark> {
        let (Some(traffic), Some((func, _))) = (&story.traffic, &self.allocated) else { return Vec::new() };
        let with_figures = |note: Remark, kinds: &[MoveKind], counts: [f64; 3]| {
            kinds.iter().fold(note, |note, &kind| note.figure(kind.words()[1], counts[kind as usize]))
        };
        let total = Remark::note("moves", "what register allocation adds to each trip");
        let mut notes = vec![with_figures(total, &MoveKind::ALL, traffic.totals)];
        let wording = self.wording(globals);
        for &(value, counts) in &traffic.values {
            let note = Remark::note("spilled", format!("{} is kept on the stack", wording.value_in_words(value)));
            let note = with_figures(note, &[MoveKind::Reload, MoveKind::Spill], counts);
            notes.push(match value {
                Some((_, Some(inst))) => note.about(func, globals, inst),
                _ => note,
            });
        }
        notes
    }
}

fn share(story: &LoopStory, basis: Basis) -> Remark {
    let code = match basis {
        Basis::Estimate => "estimated-share",
        Basis::Profile => "profiled-share",
        Basis::Run { .. } => "counted-share",
    };
    let figures = [
        ("share", Some(story.share)),
        ("trips", story.trips),
        ("secondary", matches!(basis, Basis::Run { .. }).then_some(story.secondary_part)),
        ("estimated_cost_before", Some(story.before.cost)),
        ("estimated_cost_after", story.after.as_ref().map(|after| after.cost)),
    ];
    let known = figures.into_iter().filter_map(|(name, value)| Some((name, value?)));
    known.fold(Remark::note(code, story.heat(basis)), |note, (name, value)| note.figure(name, value))
}
