//! Chooses a register for each resident segment.
//!
//! The resident segments of a web that touch each other make a *piece*, which should have one register throughout. Pieces
//! that cross calls choose first, then the others that span blocks, the longest first, and last those within a block.
//! If no register is free for all of a piece, it takes the one with the cheapest conflicts, and the segments that conflict
//! choose again.

use std::cmp::Reverse;

use regalloc2::{Function as _, Inst, OperandConstraint, OperandKind};

use super::segments::{Segment, Segments};
use super::{COPY, Mask, ONCE, Problem, RELOAD, SegmentId, Value, Weight, members};
use crate::dataflow::DisjointSets;
use crate::rtl::{Id, IdLists, IdMap};

/// What it costs to be the first in a preserved register. Later pieces share the save and the restore.
const OPENING: Weight = ONCE;
/// A segment that conflicts is left and entered again, by copies or through memory.
const CONFLICT: Weight = 2 * RELOAD;

struct Colours<'a> {
    problem: &'a Problem<'a>,
    /// The registers that cost no further save.
    opened: Mask,
    /// By point, the registers that some piece has a hint for.
    wanted: Vec<Mask>,
    /// For each segment, those that it would be copied to or from, and how often.
    partners: IdLists<SegmentId, (SegmentId, Weight)>,
    /// The segments of the current piece that have no register yet, each with those that it cannot have.
    pending: Vec<(SegmentId, Mask)>,
}

/// Returns the registers that cost nothing more to use: the volatile ones, and the preserved ones that it has chosen.
pub(super) fn choose(problem: &Problem<'_>, segments: &mut Segments) -> Mask {
    let (mut sets, mut partners) = (DisjointSets::new(), Vec::new());
    for (id, pair) in segments.ids().zip(segments.all.windows(2)) {
        if (pair[0].value, pair[0].block) == (pair[1].value, pair[1].block) && pair.iter().all(|it| it.is_resident) {
            sets.join(id, SegmentId::new(id.index() + 1));
        }
    }
    for link in segments.edges.iter().chain(&segments.copies) {
        let (from, to) = (&segments[link.from], &segments[link.to]);
        if !from.is_resident || !to.is_resident {
            continue;
        } else if problem.webs.of(from.value) == problem.webs.of(to.value) {
            sets.join(link.from, link.to);
        } else {
            partners.extend([(link.from, (link.to, link.weight)), (link.to, (link.from, link.weight))]);
        }
    }
    let count = segments.all.len();
    let resident: Vec<_> =
        segments.ids().filter(|&id| segments[id].is_resident).map(|id| (sets.find(id), id)).collect();
    let pieces = IdLists::group(count, resident.iter().copied());

    let mut wanted = vec![0; segments.taken.len()];
    let mut crosses_call = IdMap::filled(count, false);
    let mut calls_before = vec![0u32; 1];
    for &taken in &segments.taken {
        calls_before.push(calls_before[calls_before.len() - 1] + u32::from(problem.volatile & !taken == 0));
    }
    for &(piece, id) in &resident {
        let Segment { start, end, hints, .. } = segments[id];
        crosses_call[piece] |= calls_before[end as usize] > calls_before[start as usize];
        if hints != 0 {
            wanted[start as usize..end as usize].iter_mut().for_each(|mask| *mask |= hints);
        }
    }
    let rank = |piece: SegmentId| {
        let all = || pieces[piece].iter().map(|&id| &segments[id]);
        let first = &segments[pieces[piece][0]];
        let is_local = !crosses_call[piece] && all().all(|segment| segment.block == first.block);
        let length = |it: &Segment| Weight::from((it.end - it.start).min(1 << 10)) * problem.weights[it.block];
        let urgency = match is_local {
            true => Weight::from(all().any(|segment| segment.hints != 0)),
            false => all().map(length).fold(0, Weight::saturating_add),
        };
        (!crosses_call[piece], is_local, Reverse(urgency), first.start, piece)
    };
    let mut order: Vec<_> = segments.ids().filter(|&piece| !pieces[piece].is_empty()).map(rank).collect();
    order.sort_unstable();

    let partners = IdLists::group(count, partners.iter().copied());
    let mut colours = Colours { problem, opened: problem.volatile, wanted, partners, pending: Vec::new() };
    for (.., piece) in order {
        colours.colour(segments, &pieces[piece]);
    }
    colours.opened
}

impl Colours<'_> {
    fn colour(&mut self, segments: &mut Segments, piece: &[SegmentId]) {
        let mut untried = self.problem.usable;
        for &id in piece {
            let busy = self.busy(segments, &segments[id]);
            if untried & !busy != 0 {
                self.pending.push((id, busy));
            } else {
                // The walk finds a register for an instruction that needs one.
                segments[id].is_resident = segments[id].is_required;
            }
        }
        while !self.pending.is_empty() {
            let register = self.best(segments, untried);
            let bit = 1 << register;
            untried &= !bit;
            for (id, _) in self.pending.extract_if(.., |&mut (_, busy)| busy & bit == 0) {
                segments[id].register = Some(register as u8);
                let Segment { start, end, .. } = segments[id];
                segments.taken[start as usize..end as usize].iter_mut().for_each(|mask| *mask |= bit);
                self.opened |= bit;
            }
        }
    }

    /// The registers that hold something else at some point of a segment.
    fn busy(&self, segments: &Segments, segment: &Segment) -> Mask {
        let mut busy = 0;
        for point in segment.start as usize..segment.end as usize {
            busy |= segments.taken[point];
            if segments.fixed_inputs[point] & !busy == 0 {
                continue;
            }
            for operand in self.problem.code.inst_operands(Inst::new(point / 2)) {
                if let (OperandConstraint::FixedReg(register), OperandKind::Use) =
                    (operand.constraint(), operand.kind())
                    && operand.class() == self.problem.class
                    && Value::of(operand.vreg()) != segment.value
                {
                    busy |= 1 << register.hw_enc();
                }
            }
        }
        busy
    }

    /// The cheapest register for the pending segments, among those that at least one of them can have.
    fn best(&self, segments: &Segments, untried: Mask) -> usize {
        let candidates = untried & self.pending.iter().fold(0, |free, &(_, busy)| free | !busy);
        let mut costs: [Weight; Mask::BITS as usize] = [0; _];
        for &(id, busy) in &self.pending {
            let Segment { start, end, hints, block, .. } = segments[id];
            let weight = self.problem.weights[block];
            let wanted = self.wanted[start as usize..end as usize].iter().fold(0, |all, mask| all | mask);
            members(busy & candidates).for_each(|register| costs[register] += CONFLICT * weight);
            members(hints & !busy).for_each(|register| costs[register] -= COPY * weight);
            members(wanted & !hints & !busy).for_each(|register| costs[register] += weight / 4);
            for &(partner, weight) in &self.partners[id] {
                if let Some(register) = segments[partner].register.filter(|register| busy & 1 << register == 0) {
                    costs[usize::from(register)] -= COPY * weight;
                }
            }
        }
        let rank = |&register: &usize| {
            let opening = if self.opened & 1 << register == 0 { OPENING } else { 0 };
            (costs[register] + opening, self.problem.volatile & 1 << register == 0)
        };
        members(candidates).min_by_key(rank).expect("each pending segment has a free register that is untried")
    }
}
