//! Decides which spans are *resident*, so that at no point more values are in registers than fit. At a call only the
//! preserved registers count.
//!
//! Spans that edges join make a *gap*: all that lies between some instructions that need a value and the next ones. A gap
//! ends at the border of a loop that reads the value, so that a value can have a register in one loop and not in the next.
//! Gaps are admitted by what they gain for the room that they take at crowded points. If a gap meets a point that is full,
//! a [minimum cut](super::cut) finds the cheapest edges on which to store and reload the value:
//!
//! ```text
//! loop:  use v1                 loop:  use v1
//!        branch rare, loop             branch rare, loop
//! rare:  call f           =>    rare:  call f
//!        jump loop                     v1 = slot 0
//!                                      jump loop
//! ```

use super::cut::Network;
use super::segments::{Link, Segments};
use super::{Problem, RELOAD, SegmentId, Weight};
use crate::dataflow::DisjointSets;
use crate::rtl::{Id, IdLists, IdMap};

struct Spilling<'a> {
    problem: &'a Problem<'a>,
    /// By point: how many more values fit,
    room: Vec<i32>,
    /// and how many of the points before it are crowded, so that not all values would fit.
    crowded_before: Vec<u32>,
    /// The span that names the gap of each.
    gaps: IdMap<SegmentId, SegmentId>,
    /// For each span of the gap that is being admitted, its place in that.
    places: IdMap<SegmentId, u32>,
    network: Network,
}

pub(super) fn choose(problem: &Problem<'_>, segments: &mut Segments) {
    // Until its turn, each span is taken to be resident.
    segments.all.iter_mut().for_each(|segment| segment.is_resident = true);
    let (room, crowded_before) = measure(problem, segments);
    if crowded_before.last() == Some(&0) {
        return;
    }
    let (count, gaps) = (segments.all.len(), find_gaps(problem, segments));
    let mut this =
        Spilling { problem, room, crowded_before, gaps, places: IdMap::filled(count, 0), network: Network::default() };
    let mut sizes = IdMap::filled(count, 0.0);
    let spans = || segments.ids().filter(|&id| !segments[id].is_required);
    for id in spans() {
        let crowded = this.crowded_points(segments, id);
        sizes[this.gaps[id]] += f64::from(crowded) * problem.weights[segments[id].block] as f64;
    }
    let spans = IdLists::group(count, spans().map(|id| (this.gaps[id], id)).filter(|&(gap, _)| sizes[gap] > 0.0));
    let mut links = Vec::new();
    for &link in &segments.edges {
        let (from, to) = (this.gaps[link.from], this.gaps[link.to]);
        links.extend((sizes[from] > 0.0).then_some((from, link)));
        links.extend((sizes[to] > 0.0 && to != from).then_some((to, link)));
    }
    let links = IdLists::group(count, links.iter().copied());

    let priority = |gap: SegmentId| {
        let own: Weight = spans[gap].iter().map(|&id| segments[id].gain).sum();
        let at_border = |link: &Link| match (this.gaps[link.from] == gap, this.gaps[link.to] == gap) {
            (true, true) => 0,
            (true, false) => RELOAD * link.weight,
            (false, _) => Segments::store_cost(problem, segments[link.from].value, link.weight),
        };
        (own + links[gap].iter().map(at_border).sum::<Weight>()) as f64 / sizes[gap]
    };
    let mut order: Vec<_> = segments.ids().filter(|&gap| sizes[gap] > 0.0).map(|gap| (priority(gap), gap)).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, gap) in order {
        this.admit(segments, gap, &spans[gap], &links[gap]);
    }
}

/// The first values of [`Spilling::room`] and [`Spilling::crowded_before`].
fn measure(problem: &Problem<'_>, segments: &Segments) -> (Vec<i32>, Vec<u32>) {
    let left = |(taken, fixed): (&u64, &u64)| (problem.usable & !(taken | fixed)).count_ones() as i32;
    let mut room: Vec<i32> = segments.taken.iter().zip(&segments.fixed_inputs).map(left).collect();
    let mut steps = vec![0; room.len() + 1];
    for segment in &segments.all {
        let (start, end) = (segment.start as usize, segment.end as usize);
        if segment.is_required {
            room[start..end].iter_mut().for_each(|left| *left -= 1);
        } else {
            steps[start] += 1;
            steps[end] -= 1;
        }
    }
    let (mut crowded_before, mut spans, mut crowded) = (Vec::with_capacity(steps.len()), 0, 0);
    for (&left, step) in room.iter().zip(steps) {
        crowded_before.push(crowded);
        spans += step;
        crowded += u32::from(spans > left.max(0));
    }
    crowded_before.push(crowded);
    (room, crowded_before)
}

fn find_gaps(problem: &Problem<'_>, segments: &Segments) -> IdMap<SegmentId, SegmentId> {
    let depth = |id: SegmentId| problem.code.blocks[segments[id].block.index()].loop_depth;
    let (mut sets, mut borders) = (DisjointSets::new(), Vec::new());
    for link in &segments.edges {
        match depth(link.from).cmp(&depth(link.to)) {
            std::cmp::Ordering::Equal => sets.join(link.from, link.to),
            std::cmp::Ordering::Less => borders.push((link.from, link.to)),
            std::cmp::Ordering::Greater => borders.push((link.to, link.from)),
        }
    }
    // What only passes through a loop belongs to the gap around it.
    let mut gains = IdMap::filled(segments.all.len(), false);
    segments.ids().filter(|&id| segments[id].gain > 0).for_each(|id| gains[sets.find(id)] = true);
    borders.retain(|&(_, inner)| !gains[sets.find(inner)]);
    borders.into_iter().for_each(|(outer, inner)| sets.join(outer, inner));
    let mut gaps = IdMap::filled(segments.all.len(), SegmentId(0));
    segments.ids().for_each(|id| gaps[id] = sets.find(id));
    gaps
}

impl Spilling<'_> {
    fn crowded_points(&self, segments: &Segments, id: SegmentId) -> u32 {
        self.crowded_before[segments[id].end as usize] - self.crowded_before[segments[id].start as usize]
    }

    fn admit(&mut self, segments: &mut Segments, gap: SegmentId, spans: &[SegmentId], links: &[Link]) {
        let points = |segments: &Segments, id: SegmentId| segments[id].start as usize..segments[id].end as usize;
        for &id in spans {
            if self.crowded_points(segments, id) > 0 {
                segments[id].is_resident = self.room[points(segments, id)].iter().all(|&left| left > 0);
            }
        }
        if !links.is_empty() {
            self.place_reloads(segments, gap, spans, links);
        }
        for &id in spans {
            if segments[id].is_resident && self.crowded_points(segments, id) > 0 {
                self.room[points(segments, id)].iter_mut().for_each(|left| *left -= 1);
            }
        }
    }

    /// Gives up those spans of a gap that fit, but would cost more in reloads and stores than they save.
    fn place_reloads(&mut self, segments: &mut Segments, gap: SegmentId, spans: &[SegmentId], links: &[Link]) {
        let is_resident = |id: SegmentId| segments[id].is_resident;
        if spans.iter().all(|&id| is_resident(id)) && links.iter().all(|it| is_resident(it.from) && is_resident(it.to))
        {
            return;
        }
        // The side of the source is memory.
        self.network.reset(spans.len());
        for (place, &id) in spans.iter().enumerate() {
            self.places[id] = place as u32;
            self.network.pull(place, if is_resident(id) { -segments[id].gain } else { Network::UNBOUNDED });
        }
        for link in links {
            let (from, to) = (self.places[link.from] as usize, self.places[link.to] as usize);
            let reload = RELOAD * link.weight;
            let store = Segments::store_cost(self.problem, segments[link.from].value, link.weight);
            match (self.gaps[link.from] == gap, self.gaps[link.to] == gap) {
                (true, true) => self.network.connect(from, to, reload, store),
                (true, false) => self.network.pull(from, if is_resident(link.to) { -reload } else { store }),
                (false, _) => self.network.pull(to, if is_resident(link.from) { -store } else { reload }),
            }
        }
        for (&id, is_with_sink) in spans.iter().zip(self.network.side_of_sink()) {
            segments[id].is_resident &= is_with_sink;
        }
    }
}
