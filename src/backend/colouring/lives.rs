//! Where each value is live. An instruction has two *points*: an early one at which it reads, and a late one at which
//! it writes.

use std::ops::Range;

use regalloc2::{Block, Function as _, Inst, Operand, OperandKind, OperandPos};

use super::{BlockNumber, Value};
use crate::backend::code::Code;
use crate::rtl::{Id, IdLists, IdMap};

/// The later steps take time for each point of each life. They are given this many points,
const FREE_POINTS: usize = 2_000_000;
/// and this many more for each instruction.
const POINTS_PER_INSTRUCTION: usize = 200;
/// Ordering the moves of one edge takes more than linear time.
const MOST_PARAMETERS: usize = 256;

pub(super) fn early(inst: Inst) -> u32 {
    2 * inst.index() as u32
}

pub(super) fn late(inst: Inst) -> u32 {
    early(inst) + 1
}

pub(super) fn point_of(inst: Inst, operand: Operand) -> u32 {
    if operand.pos() == OperandPos::Early { early(inst) } else { late(inst) }
}

pub(super) fn points_of(code: &Code, block: BlockNumber) -> Range<u32> {
    let insts = &code.blocks[block.index()].insts;
    2 * insts.start..2 * insts.end
}

pub(super) fn preds(code: &Code, block: BlockNumber) -> impl ExactSizeIterator<Item = BlockNumber> + Clone {
    code.block_preds(Block::new(block.index())).iter().map(|pred| BlockNumber::new(pred.index()))
}

pub(super) fn terminator(code: &Code, block: BlockNumber) -> Inst {
    code.block_insns(Block::new(block.index())).last()
}

/// The part of a life that is in one block.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub(super) block: BlockNumber,
    pub(super) start: u32,
    /// One past its last point.
    pub(super) end: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub(super) block: BlockNumber,
    pub(super) start: u32,
    /// Its place among the parameters of the block, if it is one.
    pub(super) parameter: Option<u32>,
}

pub(super) struct Lives {
    /// By value, and then by block.
    pub(super) stretches: Vec<Stretch>,
    /// For each value, its first stretch; one more at the end.
    firsts: Vec<u32>,
    pub(super) definitions: IdMap<Value, Option<Definition>>,
    /// The operands that name each value, in order, each with its place among those of its instruction.
    pub(super) references: IdLists<Value, (Inst, u32)>,
    /// The values that are live where each block starts, its parameters included, each with its stretch there.
    pub(super) live_in: IdLists<BlockNumber, (Value, u32)>,
}

impl Lives {
    /// `None` if the lives are too long, or a value has no definition.
    pub(super) fn new(code: &Code) -> Option<Lives> {
        let count = code.num_vregs();
        let mut definitions = IdMap::filled(count, None);
        let mut references = Vec::with_capacity(code.operands.len());
        // Each with the point up to which it keeps its value alive.
        let mut mentions = Vec::with_capacity(code.operands.len() + code.vregs_listed.len());
        for index in 0..code.blocks.len() {
            let (own, block) = (Block::new(index), BlockNumber::new(index));
            let points = points_of(code, block);
            if code.block_params(own).len() > MOST_PARAMETERS {
                return None;
            }
            for (&param, place) in code.block_params(own).iter().zip(0..) {
                definitions[Value::of(param)] = Some(Definition { block, start: points.start, parameter: Some(place) });
            }
            for inst in code.block_insns(own).iter() {
                for (&operand, place) in code.inst_operands(inst).iter().zip(0..) {
                    let (value, point) = (Value::of(operand.vreg()), point_of(inst, operand));
                    references.push((value, (inst, place)));
                    if operand.kind() == OperandKind::Def {
                        definitions[value] = Some(Definition { block, start: point, parameter: None });
                        mentions.push((value, (block, late(inst) + 1)));
                    } else {
                        mentions.push((value, (block, point + 1)));
                    }
                }
            }
            let passed = code.branch_blockparams(own, terminator(code, block), 0);
            mentions.extend(passed.iter().map(|&vreg| (Value::of(vreg), (block, points.end))));
        }

        let mentions = IdLists::group(count, mentions.iter().copied());
        let mut points_left = FREE_POINTS + POINTS_PER_INSTRUCTION * code.insts.len();
        let (mut stretches, mut firsts, mut live_in) = (Vec::new(), Vec::with_capacity(count + 1), Vec::new());
        let (mut ends, mut reached, mut pending) = (vec![0; code.blocks.len()], Vec::new(), Vec::new());
        for value in (0..count).map(Value::new) {
            firsts.push(stretches.len() as u32);
            if mentions[value].is_empty() {
                continue;
            }
            let definition = definitions[value]?;
            pending.extend_from_slice(&mentions[value]);
            while let Some((block, end)) = pending.pop() {
                if ends[block.index()] == 0 {
                    reached.push(block);
                    if block != definition.block {
                        pending.extend(preds(code, block).map(|pred| (pred, points_of(code, pred).end)));
                    }
                }
                ends[block.index()] = ends[block.index()].max(end);
            }
            reached.sort_unstable();
            for block in reached.drain(..) {
                let start = if block == definition.block { definition.start } else { points_of(code, block).start };
                let end = std::mem::take(&mut ends[block.index()]);
                points_left = points_left.checked_sub((end - start) as usize)?;
                if block != definition.block || definition.parameter.is_some() {
                    live_in.push((block, (value, stretches.len() as u32)));
                }
                stretches.push(Stretch { block, start, end });
            }
        }
        firsts.push(stretches.len() as u32);
        let references = IdLists::group(count, references.iter().copied());
        let live_in = IdLists::group(code.blocks.len(), live_in.iter().copied());
        Some(Lives { stretches, firsts, definitions, references, live_in })
    }

    /// The indices of a value's stretches.
    pub(super) fn indices(&self, value: Value) -> Range<usize> {
        self.firsts[value.index()] as usize..self.firsts[value.index() + 1] as usize
    }

    pub(super) fn of(&self, value: Value) -> &[Stretch] {
        &self.stretches[self.indices(value)]
    }

    /// The index of a value's stretch in a block where it is live.
    pub(super) fn index_in(&self, value: Value, block: BlockNumber) -> usize {
        self.indices(value).start + self.of(value).partition_point(|stretch| stretch.block < block)
    }

    /// The place of a value among the parameters of this block.
    pub(super) fn parameter_of(&self, value: Value, block: BlockNumber) -> Option<u32> {
        self.definitions[value].filter(|definition| definition.block == block)?.parameter
    }

    /// What a value that is live where `block` starts is called at the end of `pred`.
    pub(super) fn source(&self, code: &Code, value: Value, block: BlockNumber, pred: BlockNumber) -> Value {
        let Some(place) = self.parameter_of(value, block) else { return value };
        Value::of(code.branch_blockparams(Block::new(pred.index()), terminator(code, pred), 0)[place as usize])
    }
}
