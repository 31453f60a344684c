//! Webs: sets of integer values that are never live together, and that merge with each other or are tied to each other.
//! A web is what the source called a variable, and all its values can share one place.

use std::collections::BTreeMap;

use regalloc2::{Block, Function as _, Inst, Operand, OperandConstraint, OperandKind, OperandPos, RegClass, VReg};

use crate::backend::code::Code;

/// Each instruction has two points: one at which it reads, and one at which it writes.
fn point(inst: Inst, position: OperandPos) -> u32 {
    2 * inst.index() as u32 + u32::from(position == OperandPos::Late)
}

/// Stretches within blocks, each from its first point to one past its last.
type Life = BTreeMap<u32, u32>;

pub(super) struct Webs {
    /// For each value, the one that names its web.
    leaders: Vec<usize>,
    /// The rest is by leader.
    members: Vec<Vec<usize>>,
    lives: Vec<Life>,
    /// Whether it is live where a hub starts.
    pub(super) is_at_hub: Vec<bool>,
    /// For each value, whether it has joined its web only as the tied operand of a member.
    pub(super) is_tied_in: Vec<bool>,
}

impl Webs {
    /// Takes time in proportion to the blocks that each value is live in, added up.
    pub(super) fn new(code: &Code) -> Webs {
        let count = code.num_vregs();
        let mut webs = Webs {
            leaders: (0..count).collect(),
            members: (0..count).map(|value| vec![value]).collect(),
            lives: vec![Life::new(); count],
            is_at_hub: vec![false; count],
            is_tied_in: vec![false; count],
        };
        webs.find_lives(code);
        webs.join_merges(code);
        webs.join_tied(code);
        webs
    }

    /// The value that names the web of another.
    pub(super) fn of(&self, value: VReg) -> usize {
        self.leaders[value.vreg()]
    }

    /// Whether one value of a web is live both before an instruction and after it.
    pub(super) fn lives_across(&self, web: usize, inst: Inst) -> bool {
        let reads = point(inst, OperandPos::Early);
        self.lives[web].range(..=reads).next_back().is_some_and(|(_, &end)| end > reads + 2)
    }

    /// The stretches of instructions through which a web is live, by their indices.
    pub(super) fn stretches(&self, web: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.lives[web].iter().map(|(&start, &end)| start.div_ceil(2) as usize..(end as usize - 1) / 2)
    }

    /// A value that a branch sets gets no life, and so no home: no store could follow it.
    fn find_lives(&mut self, code: &Code) {
        let mut definitions: Vec<Option<(Block, u32)>> = vec![None; code.num_vregs()];
        let mut reads: Vec<(usize, Block, u32)> = Vec::new();
        for block in (0..code.num_blocks()).map(Block::new) {
            let insts = code.block_insns(block);
            for param in code.block_params(block) {
                definitions[param.vreg()] = Some((block, point(insts.first(), OperandPos::Early)));
            }
            let passed = code.branch_blockparams(block, insts.last(), 0).iter();
            let passed = passed.map(|&value| (insts.last(), Operand::any_use(value)));
            let operands = insts.iter().flat_map(|inst| code.inst_operands(inst).iter().map(move |&each| (inst, each)));
            for (inst, operand) in operands.chain(passed).filter(|(_, operand)| operand.class() == RegClass::Int) {
                let (value, at) = (operand.vreg().vreg(), point(inst, operand.pos()));
                match operand.kind() {
                    OperandKind::Use => reads.push((value, block, at + 1)),
                    OperandKind::Def if code.is_branch(inst) => {}
                    OperandKind::Def => definitions[value] = Some((block, at)),
                }
            }
        }
        reads.sort_by_key(|read| read.0);
        for reads in reads.chunk_by(|a, b| a.0 == b.0) {
            if let Some(definition) = definitions[reads[0].0] {
                self.trace(code, reads[0].0, definition, reads.iter().map(|read| (read.1, read.2)).collect());
            }
        }
        // An instruction writes its result even if nothing reads that.
        for (value, definition) in definitions.into_iter().enumerate() {
            if let Some((_, at)) = definition.filter(|_| code.modes[value].is_int()) {
                self.lives[value].entry(at).or_insert(at + 1);
            }
        }
    }

    /// Follows a value back to its definition from some blocks, each with the point up to which it is live there.
    fn trace(&mut self, code: &Code, value: usize, (home, defined): (Block, u32), mut pending: Vec<(Block, u32)>) {
        let start_of = |block: Block| point(code.block_insns(block).first(), OperandPos::Early);
        let end_of = |block: Block| point(code.block_insns(block).last(), OperandPos::Late) + 1;
        while let Some((block, end)) = pending.pop() {
            let start = if block == home { defined } else { start_of(block) };
            self.is_at_hub[value] |= code.blocks[block.index()].is_hub && start == start_of(block);
            let known = self.lives[value].entry(start).or_insert(start);
            if *known == start && block != home {
                pending.extend(code.block_preds(block).iter().map(|&pred| (pred, end_of(pred))));
            }
            *known = end.max(*known);
        }
    }

    /// The hottest edges have the first pick.
    fn join_merges(&mut self, code: &Code) {
        let mut blocks: Vec<Block> = (0..code.num_blocks()).map(Block::new).collect();
        blocks.sort_by(|a, b| code.blocks[b.index()].frequency.total_cmp(&code.blocks[a.index()].frequency));
        for block in blocks {
            let &[next] = code.block_succs(block) else { continue };
            let passed = code.branch_blockparams(block, code.block_insns(block).last(), 0);
            for (&value, &param) in passed.iter().zip(code.block_params(next)) {
                self.join(self.of(value), self.of(param));
            }
        }
    }

    /// Lets a chain of two-address instructions that ends in a web work in that web's register throughout.
    fn join_tied(&mut self, code: &Code) {
        for inst in (0..code.num_insts()).rev().map(Inst::new) {
            let operands = code.inst_operands(inst);
            for result in operands {
                let OperandConstraint::Reuse(index) = result.constraint() else { continue };
                let (web, input) = (self.of(result.vreg()), self.of(operands[index].vreg()));
                let is_temporary = !self.is_at_hub[input] && self.members[input].len() == 1;
                if self.is_at_hub[web] && is_temporary && self.join(web, input) {
                    self.is_tied_in[input] = true;
                }
            }
        }
    }

    /// Makes one web of two, unless they interfere.
    fn join(&mut self, first: usize, second: usize) -> bool {
        let (small, large) =
            if self.lives[first].len() < self.lives[second].len() { (first, second) } else { (second, first) };
        let meets = |(&start, &end): (&u32, &u32)| {
            self.lives[large].range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start)
        };
        if small == large || self.lives[small].is_empty() || self.lives[small].iter().any(meets) {
            return false;
        }
        let (life, members) = (std::mem::take(&mut self.lives[small]), std::mem::take(&mut self.members[small]));
        members.iter().for_each(|&member| self.leaders[member] = large);
        self.lives[large].extend(life);
        self.members[large].extend(members);
        self.is_at_hub[large] |= std::mem::take(&mut self.is_at_hub[small]);
        true
    }
}
