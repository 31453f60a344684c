//! The explanation as one self-contained page. Its markup, style and script are in `templates/`.

use askama::Template;

use super::explanation::Explanation;
use super::finding::{Phrase, Topic, by_topic};
use super::graph::{Graph, NODE_HEIGHT, NODE_WIDTH};
use super::heat::Basis;
use super::story::{FunctionStory, LoopStory};
use super::text::percentage;
use super::wording::{brief, inlining};
use super::{printable, rounded};
use crate::cfg::Flow;
use crate::rtl::{Function, Globals, HashSet, Id, InstId, Names, Origin};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'p> {
    title: String,
    target: &'p str,
    preface: String,
    basis: Basis,
    /// Those with loops, hottest first.
    functions: Vec<FunctionView<'p>>,
}

struct FunctionView<'p> {
    story: &'p FunctionStory,
    name: String,
    loops: Vec<LoopView<'p>>,
    /// Before and after, each with its heading.
    listings: [(&'static str, Vec<BlockView>); 2],
}

struct LoopView<'p> {
    story: &'p LoopStory,
    index: usize,
    /// One past the index of its last inner loop.
    nest_end: usize,
    depth: u32,
    percentage: String,
    /// The calls that brought it into its function.
    inlining: Option<Vec<Phrase>>,
    gauges: Vec<Gauge>,
    graphs: Vec<Graph<'p>>,
}

/// A measure before and after, to be drawn as two bars.
struct Gauge {
    title: String,
    before: f64,
    after: Option<f64>,
    limit: Option<u32>,
}

struct BlockView {
    name: String,
    /// The index of the input's loop that it belongs to.
    home: Option<usize>,
    depth: u32,
    lines: Vec<Line>,
}

struct Line {
    text: String,
    tag: u32,
    source_line: u32,
    subject: String,
    /// The index of the input's loop that it came from.
    home: Option<usize>,
    /// `moved`, `stayed` or nothing.
    fate: &'static str,
}

impl Explanation {
    /// A page that needs no other file: the loop tree, and for each loop its costs, pressure,
    /// decisions, dependence graphs, and code before and after.
    pub fn html(&self, title: &str) -> String {
        let heat = |function: &FunctionStory| function.loops.iter().map(|story| story.share).sum::<f64>();
        let mut stories: Vec<_> = self.functions.iter().filter(|function| !function.loops.is_empty()).collect();
        stories.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
        let functions = stories.into_iter().map(|story| FunctionView::new(story, &self.globals)).collect();
        Page { title: printable(title), target: &self.target, preface: self.preface(), basis: self.basis, functions }
            .to_string()
    }
}

impl<'p> FunctionView<'p> {
    fn new(story: &'p FunctionStory, globals: &Globals) -> FunctionView<'p> {
        let forest = &story.lineage.flow.loops;
        let mut loops: Vec<LoopView> = story
            .loops
            .iter()
            .map(|each| LoopView {
                inlining: inlining(globals, story.before.inlined_calls(each.origin)),
                ..LoopView::new(each, forest.nest(each.id).len(), forest.depth(each.id))
            })
            .collect();
        for remark in &story.remarks {
            if let (Some(choice), Some(id)) = (&remark.choice, story.lineage.loop_of(remark))
                && choice.nodes.iter().any(|node| node.hoisted || remark.late)
            {
                loops[id.index()].graphs.push(Graph::new(choice, remark.late));
            }
        }
        let listings = [
            ("Before", listing(story, &story.before, false, globals)),
            ("After", listing(story, &story.after, true, globals)),
        ];
        FunctionView { story, name: printable(&story.name), loops, listings }
    }
}

impl<'p> LoopView<'p> {
    fn new(story: &'p LoopStory, nest_size: usize, depth: u32) -> LoopView<'p> {
        let after = story.after.as_ref().map(|after| rounded(after.cost));
        let cost = Gauge {
            title: "Estimated cost per trip".to_owned(),
            before: rounded(story.before.cost),
            after,
            limit: None,
        };
        let registers = story.registers().map(|(need, needed_after)| Gauge {
            title: format!("Registers: {}", need.class),
            before: need.needed.into(),
            after: after.map(|_| needed_after.into()),
            limit: Some(need.available),
        });
        let (index, gauges) = (story.id.index(), [cost].into_iter().chain(registers).collect());
        LoopView {
            story,
            index,
            nest_end: index + nest_size,
            depth,
            percentage: percentage(story.share),
            inlining: None,
            gauges,
            graphs: Vec::new(),
        }
    }
}

impl Gauge {
    fn bars(&self) -> impl Iterator<Item = (&'static str, f64)> {
        [("before", self.before)].into_iter().chain(self.after.map(|after| ("after", after)))
    }

    /// How far along the bar a value is, as a percentage.
    fn position(&self, value: &f64) -> f64 {
        let longest = self.bars().map(|(_, value)| value).fold(self.limit.map_or(1.0, f64::from), f64::max);
        rounded(100.0 * value / longest)
    }

    fn limit_position(&self) -> Option<f64> {
        self.limit.map(|limit| self.position(&limit.into()))
    }

    fn exceeds(&self, value: &f64) -> bool {
        self.limit.is_some_and(|limit| *value > limit.into())
    }
}

/// Which instructions the findings say moved or stayed.
#[derive(Default)]
struct Fates {
    /// By tag, for each instruction of the input in its innermost loop.
    own: HashSet<(u32, Topic)>,
    moved_tags: HashSet<u32>,
    stayed: HashSet<InstId>,
}

impl Fates {
    fn new(story: &FunctionStory) -> Fates {
        let mut fates = Fates::default();
        for (id, finding) in story.loops.iter().flat_map(|each| each.findings.iter().map(|finding| (each.id, finding)))
        {
            for subject in &finding.subjects {
                if subject.is_whole && story.lineage.home(Origin { tag: subject.tag, ..Origin::default() }) == Some(id)
                {
                    fates.own.insert((subject.tag, finding.topic));
                }
                fates.moved_tags.extend((finding.topic == Topic::Moved).then_some(subject.tag));
                fates.stayed.extend(matches!(finding.topic, Topic::Stayed | Topic::Secondary).then_some(subject.id));
            }
        }
        fates
    }

    fn in_input(&self, tag: u32) -> &'static str {
        let fates = [(Topic::Stayed, "stayed"), (Topic::Moved, "moved")];
        fates.into_iter().find(|&(topic, _)| self.own.contains(&(tag, topic))).map_or("", |(_, fate)| fate)
    }

    fn in_output(&self, inst: InstId, tag: u32, has_left: bool) -> &'static str {
        match has_left {
            true if self.moved_tags.contains(&tag) => "moved",
            _ if self.stayed.contains(&inst) => "stayed",
            _ => "",
        }
    }
}

fn listing(story: &FunctionStory, func: &Function, is_output: bool, globals: &Globals) -> Vec<BlockView> {
    let (lineage, flow, names) = (&story.lineage, Flow::new(func), Names::new(func));
    let fates = Fates::new(story);
    let blocks = func.layout().iter().filter(|&&block| flow.cfg.is_reachable(block)).map(|&block| {
        let home = flow.loops.loop_of(block).and_then(|id| lineage.original(flow.loops.header(id)));
        let lines = func[block].insts.iter().map(|&inst| {
            let origin = func[inst].origin;
            let source = lineage.home(origin);
            let fate = if is_output {
                let has_left =
                    source.is_some_and(|source| home.is_none_or(|home| !lineage.flow.loops.encloses(source, home)));
                fates.in_output(inst, origin.tag, has_left)
            } else {
                fates.in_input(origin.tag)
            };
            Line {
                text: brief(&func.show(globals, inst).with_names(&names).to_string()),
                tag: origin.tag,
                source_line: origin.line,
                subject: origin.subject.map(|subject| printable(&globals[subject])).unwrap_or_default(),
                home: source.map(Id::index),
                fate,
            }
        });
        let name = func.show(globals, block).with_names(&names).to_string();
        BlockView { name, home: home.map(Id::index), depth: flow.loops.block_depth(block), lines: lines.collect() }
    });
    blocks.collect()
}
