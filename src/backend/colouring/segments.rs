//! Cuts each life into *segments*, which are what the plan decides about. A segment is in one block. It is either an
//! instruction that *requires* the value in a register, or a *span* between two such places, which may do without:
//!
//! ```text
//! v1 = load [v0]      required
//! call f                 span: in a register it saves a store and a reload
//! v2 = add v3, v1        the same span, as this operand may be in memory
//! store [v1], v2      required
//! ```

use std::ops::{Index, IndexMut};

use regalloc2::{Block, Function as _, Inst, OperandConstraint, OperandKind};

use super::lives::{Stretch, early, late, point_of, points_of, preds};
use super::{BlockNumber, COPY, MEMORY_OPERAND, Mask, Problem, RELOAD, STORE, SegmentId, Value, Weight};
use crate::rtl::Id;

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) value: Value,
    pub(super) block: BlockNumber,
    pub(super) start: u32,
    pub(super) end: u32,
    pub(super) is_required: bool,
    /// What a span saves in its own block by being in a register.
    pub(super) gain: Weight,
    /// The registers in which it would save a copy, since an operand is fixed to them.
    pub(super) hints: Mask,
    /// The plan.
    pub(super) is_resident: bool,
    pub(super) register: Option<u8>,
}

/// A value goes from the end of one segment to the start of another: along an edge, or through a tied operand.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) from: SegmentId,
    pub(super) to: SegmentId,
    pub(super) weight: Weight,
}

pub(super) struct Segments {
    /// By value, and then by point.
    pub(super) all: Vec<Segment>,
    /// For each stretch, its first segment; one more at the end.
    firsts: Vec<u32>,
    /// The edges within webs, and all other links.
    pub(super) edges: Vec<Link>,
    pub(super) copies: Vec<Link>,
    /// By point: the registers that are clobbered or written there, or that the plan has given away;
    pub(super) taken: Vec<Mask>,
    /// and those to which an input is fixed.
    pub(super) fixed_inputs: Vec<Mask>,
}

impl Index<SegmentId> for Segments {
    type Output = Segment;

    fn index(&self, id: SegmentId) -> &Segment {
        &self.all[id.index()]
    }
}

impl IndexMut<SegmentId> for Segments {
    fn index_mut(&mut self, id: SegmentId) -> &mut Segment {
        &mut self.all[id.index()]
    }
}

impl Segments {
    pub(super) fn new(problem: &Problem<'_>) -> Segments {
        let (code, lives) = (problem.code, problem.lives);
        let mut this = Segments {
            all: Vec::with_capacity(2 * code.operands.len()),
            firsts: Vec::with_capacity(lives.stretches.len() + 1),
            edges: Vec::new(),
            copies: Vec::new(),
            taken: vec![0; 2 * code.insts.len()],
            fixed_inputs: vec![0; 2 * code.insts.len()],
        };
        this.find_fixed_registers(problem);
        for value in (0..code.num_vregs()).map(Value::new) {
            let mut references = &lives.references[value];
            for &stretch in lives.of(value) {
                this.firsts.push(this.all.len() as u32);
                let count = references.iter().take_while(|reference| early(reference.0) < stretch.end).count();
                let (own, later) = references.split_at(count);
                references = later;
                if problem.has(value) {
                    this.cut(problem, value, stretch, own);
                }
            }
        }
        this.firsts.push(this.all.len() as u32);
        (0..code.blocks.len()).for_each(|block| this.link(problem, BlockNumber::new(block)));
        this
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = SegmentId> + Clone + use<> {
        (0..self.all.len()).map(SegmentId::new)
    }

    /// The segment with which a stretch starts, if it is live on entry to its block.
    pub(super) fn first_of(&self, stretch: u32) -> SegmentId {
        SegmentId(self.firsts[stretch as usize])
    }

    /// The last segment of a stretch that starts no later than this point, or else its first.
    pub(super) fn at(&self, stretch: usize, point: u32) -> Option<SegmentId> {
        let (first, end) = (self.firsts[stretch] as usize, self.firsts[stretch + 1] as usize);
        let started = self.all[first..end].partition_point(|segment| segment.start <= point);
        (first < end).then(|| SegmentId::new(first + started.saturating_sub(1)))
    }

    /// What it costs to store a value at a place of this weight. It can always be stored where it is defined instead.
    pub(super) fn store_cost(problem: &Problem<'_>, value: Value, weight: Weight) -> Weight {
        STORE * problem.lives.definitions[value].map_or(weight, |it| weight.min(problem.weights[it.block]))
    }

    fn find_fixed_registers(&mut self, problem: &Problem<'_>) {
        let code = problem.code;
        let clobbers: Vec<Mask> = code.clobber_sets.iter().map(|&set| problem.mask_of(set)).collect();
        for inst in (0..code.insts.len()).map(Inst::new) {
            self.taken[late(inst) as usize] = clobbers[code.insts[inst.index()].clobbers as usize];
            for &operand in code.inst_operands(inst).iter().filter(|operand| operand.class() == problem.class) {
                let OperandConstraint::FixedReg(register) = operand.constraint() else { continue };
                let (point, bit) = (point_of(inst, operand) as usize, 1 << register.hw_enc());
                if operand.kind() == OperandKind::Use {
                    self.fixed_inputs[point] |= bit;
                } else {
                    self.taken[point] |= bit;
                    self.taken[late(inst) as usize] |= bit;
                }
            }
        }
    }

    fn cut(&mut self, problem: &Problem<'_>, value: Value, stretch: Stretch, references: &[(Inst, u32)]) {
        let Stretch { block, start, end } = stretch;
        let (weight, first, points) = (problem.weights[block], self.all.len(), points_of(problem.code, block));
        let store = Segments::store_cost(problem, value, weight);
        let blank = Segment {
            value,
            block,
            start,
            end,
            is_required: false,
            gain: 0,
            hints: 0,
            is_resident: false,
            register: None,
        };
        let mut span = blank;
        for references in references.chunk_by(|a, b| a.0 == b.0) {
            let inst = references[0].0;
            let operands = problem.code.inst_operands(inst);
            let lives_on = |input: usize| {
                let stretch = problem.lives.index_in(Value::of(operands[input].vreg()), block);
                problem.lives.stretches[stretch].end > late(inst)
            };
            let (mut required, mut is_defined) = (None, false);
            for &(_, place) in references {
                let (place, operand) = (place as usize, operands[place as usize]);
                let point = point_of(inst, operand);
                is_defined = operand.kind() == OperandKind::Def;
                let is_tied = || operands.iter().any(|other| other.constraint() == OperandConstraint::Reuse(place));
                match operand.constraint() {
                    OperandConstraint::FixedReg(register) if is_defined => {
                        span = Segment { start: late(inst) + 1, gain: store, hints: 1 << register.hw_enc(), ..blank };
                    }
                    OperandConstraint::FixedReg(register) => {
                        span.gain += MEMORY_OPERAND * weight;
                        if end == point + 1 {
                            span.end = point;
                        }
                        if end == point + 1 || self.taken[late(inst) as usize] & 1 << register.hw_enc() == 0 {
                            span.hints |= 1 << register.hw_enc();
                        }
                    }
                    // An input that lives on is copied to the result's register first, and may come from anywhere.
                    OperandConstraint::Reuse(input) if lives_on(input) => required = Some(early(inst)..late(inst) + 1),
                    _ if is_defined => required = Some(point..late(inst) + 1),
                    OperandConstraint::Any => span.gain += MEMORY_OPERAND * weight,
                    _ if end > late(inst) && is_tied() => span.gain += MEMORY_OPERAND * weight,
                    _ => required = Some(early(inst)..required.map_or(0, |known| known.end).max(point + 1)),
                }
            }
            let Some(required) = required else { continue };
            // A span at either end of the block stays even if it is empty, as edges are linked to it.
            if !is_defined && (span.start < required.start || self.all.len() == first) {
                self.all.push(Segment { end: required.start, gain: span.gain + RELOAD * weight, ..span });
                span.hints = 0;
            }
            let (start, end) = (required.start, required.end);
            self.all.push(Segment { start, end, is_required: true, is_resident: true, hints: span.hints, ..blank });
            span = Segment { start: end, gain: store, ..blank };
        }
        if span.start < span.end || end == points.end || self.all.len() == first {
            self.all.push(span);
        } else if let Some(last) = self.all.last_mut() {
            last.hints |= span.hints;
        }
    }

    /// Finds the links that end in a block.
    fn link(&mut self, problem: &Problem<'_>, block: BlockNumber) {
        let Problem { code, lives, webs, weights, .. } = *problem;
        let preds = preds(code, block);
        for &(value, stretch) in lives.live_in[block].iter().filter(|entry| problem.has(entry.0)) {
            let to = self.first_of(stretch);
            for pred in preds.clone() {
                let source = lives.source(code, value, block, pred);
                let from = SegmentId(self.firsts[lives.index_in(source, pred) + 1] - 1);
                let weight = weights[if preds.len() == 1 { block } else { pred }];
                if webs.of(source) == webs.of(value) {
                    self.edges.push(Link { from, to, weight });
                } else {
                    // The copy would be a load without the first, and a store without the second.
                    self[from].gain += MEMORY_OPERAND * weight;
                    self[to].gain += (STORE - COPY) * weight;
                    self.copies.push(Link { from, to, weight });
                }
            }
        }
        for inst in code.block_insns(Block::new(block.index())).iter() {
            let operands = code.inst_operands(inst);
            for result in operands.iter().filter(|operand| operand.class() == problem.class) {
                let OperandConstraint::Reuse(input) = result.constraint() else { continue };
                let [read, written] = [&operands[input], result].map(|it| lives.index_in(Value::of(it.vreg()), block));
                if lives.stretches[read].end == late(inst)
                    && let (Some(from), Some(to)) = (self.at(read, early(inst)), self.at(written, late(inst)))
                {
                    self.copies.push(Link { from, to, weight: weights[block] });
                }
            }
        }
    }
}
