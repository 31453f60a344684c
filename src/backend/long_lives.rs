//! Keeps the allocator's work linear, by giving long-lived values a home on the stack beforehand.
//!
//! Allocation takes time and memory for each block that each value is live in. Where thousands of values
//! are live across thousands of blocks, nearly all will be spilled anyway. So those that are read least
//! for their length are stored where they are made and reloaded where other blocks read them:
//!
//! ```text
//! v1 = add v0, 1               v1 = add v0, 1
//!                              home 0 = v1
//! ...                   =>     ...
//!                              v9 = home 0
//! v2 = mul v1, 3               v2 = mul v9, 3
//! ```
//!
//! The allocator sees each store or reload as an instruction without code that uses or defines a register.

use regalloc2::{
    Allocation, Block, Edit, Function as _, Inst, Operand, OperandKind, Output, ProgPoint, SpillSlot, VReg,
};

use super::code::{Code, MachineInst, since};

/// A function is left alone while its values are live in no more blocks than this, added up,
const FREE_LENGTH: usize = 50_000;
/// plus this many for each block, which is twice the registers of a large class.
const MOST_LIVE: usize = 64;
/// Otherwise, this many values for each block stay with the allocator.
const KEPT_LIVE: usize = 16;

/// The blocks from a value's definition to the last in which it may be live.
#[derive(Clone, Copy, Default)]
struct Life {
    first: usize,
    last: usize,
    /// How often it is read.
    reads: f64,
    /// No store can follow its definition in its block.
    is_set_by_branch: bool,
}

impl Life {
    fn length(&self) -> usize {
        self.last.saturating_sub(self.first)
    }
}

fn lives(code: &Code) -> Vec<Life> {
    let mut lives = vec![Life::default(); code.num_vregs()];
    // The first and last block of each loop around the current block, outermost first.
    let mut loops: Vec<(usize, usize)> = Vec::new();
    for index in 0..code.blocks.len() {
        let block = Block::new(index);
        while loops.pop_if(|&mut (_, end)| end < index).is_some() {}
        if let Some(latch) = code.block_preds(block).iter().map(|pred| pred.index()).max()
            && latch >= index
        {
            loops.push((index, latch));
        }
        code.block_params(block).iter().for_each(|param| lives[param.vreg()].first = index);
        let insts = code.block_insns(block);
        let passed = code.branch_blockparams(block, insts.last(), 0).iter().map(|&vreg| Operand::any_use(vreg));
        for operand in insts.iter().flat_map(|inst| code.inst_operands(inst)).copied().chain(passed) {
            let life = &mut lives[operand.vreg().vreg()];
            if operand.kind() == OperandKind::Def {
                life.first = index;
                continue;
            }
            // A value that a loop reads and does not define is live throughout it.
            let entered = loops.get(loops.partition_point(|&(header, _)| header <= life.first));
            life.last = life.last.max(entered.map_or(index, |&(_, end)| end));
            life.reads += code.blocks[index].frequency;
        }
        for operand in code.inst_operands(insts.last()) {
            lives[operand.vreg().vreg()].is_set_by_branch |=
                operand.kind() == OperandKind::Def && code.is_branch(insts.last());
        }
    }
    lives
}

/// The stores and reloads of the values that have a home.
#[derive(Default)]
pub(super) struct Homes {
    count: usize,
    /// Each instruction that stands for one, in order, with the number of its home.
    transfers: Vec<(Inst, usize)>,
}

impl Homes {
    /// Gives values a home, if the function needs that.
    pub(super) fn assign(code: &mut Code) -> Homes {
        let mut homes = Homes::default();
        let limit = FREE_LENGTH + MOST_LIVE * code.blocks.len();
        if code.num_vregs() * code.blocks.len() <= limit {
            return homes;
        }
        let lives = lives(code);
        let mut total: usize = lives.iter().map(Life::length).sum();
        if total <= limit {
            return homes;
        }
        let density = |vreg: usize| lives[vreg].reads / lives[vreg].length() as f64;
        // A shorter life costs little, however seldom it is read.
        let mut long: Vec<usize> = (0..lives.len()).filter(|&vreg| lives[vreg].length() > KEPT_LIVE).collect();
        long.retain(|&vreg| !lives[vreg].is_set_by_branch);
        long.sort_by(|&a, &b| density(a).total_cmp(&density(b)));
        let mut home_of = vec![None; lives.len()];
        for vreg in long {
            if total <= KEPT_LIVE * code.blocks.len() {
                break;
            }
            total -= lives[vreg].length();
            home_of[vreg] = Some(homes.count);
            homes.count += 1;
        }
        log::debug!("{} long-lived values get a home on the stack before registers are allocated", homes.count);
        let old = std::mem::take(&mut code.insts);
        let mut rewriter = Rewriter { code, lives: &lives, home_of: &home_of, transfers: &mut homes.transfers };
        (0..rewriter.code.blocks.len()).for_each(|block| rewriter.block(block, &old));
        homes
    }

    /// Adds the moves that the stores and reloads are, now that their registers are known.
    pub(super) fn add_moves(&self, code: &Code, output: &mut Output) {
        if self.transfers.is_empty() {
            return;
        }
        let mut theirs = std::mem::take(&mut output.edits).into_iter().peekable();
        for &(inst, home) in &self.transfers {
            let point = ProgPoint::before(inst);
            output.edits.extend(std::iter::from_fn(|| theirs.next_if(|edit| edit.0 <= point)));
            let register = output.inst_allocs(inst)[0];
            let slot = Allocation::stack(SpillSlot::new(output.num_spillslots + home));
            let is_store = code.inst_operands(inst)[0].kind() == OperandKind::Use;
            let (from, to) = if is_store { (register, slot) } else { (slot, register) };
            output.edits.push((point, Edit::Move { from, to }));
        }
        output.edits.extend(theirs);
        output.num_spillslots += self.count;
    }
}

struct Rewriter<'a> {
    code: &'a mut Code,
    lives: &'a [Life],
    home_of: &'a [Option<usize>],
    transfers: &'a mut Vec<(Inst, usize)>,
}

impl Rewriter<'_> {
    fn block(&mut self, block: usize, old: &[MachineInst]) {
        let start = self.code.insts.len();
        for index in self.code.blocks[block].params.clone() {
            self.store(self.code.vregs_listed[index as usize]);
        }
        for inst in super::code::part(old, &self.code.blocks[block].insts) {
            let operands = inst.operands.start as usize..inst.operands.end as usize;
            for index in operands.clone() {
                let old = self.code.operands[index];
                if old.kind() == OperandKind::Use {
                    let vreg = self.reloaded(old.vreg(), block);
                    self.code.operands[index] = Operand::new(vreg, old.constraint(), old.kind(), old.pos());
                }
            }
            if inst.is_branch {
                for index in self.code.blocks[block].passed.clone().map(|index| index as usize) {
                    self.code.vregs_listed[index] = self.reloaded(self.code.vregs_listed[index], block);
                }
            }
            self.code.insts.push(inst.clone());
            for index in operands {
                if self.code.operands[index].kind() == OperandKind::Def {
                    self.store(self.code.operands[index].vreg());
                }
            }
        }
        self.code.blocks[block].insts = since(start, &self.code.insts);
    }

    fn store(&mut self, vreg: VReg) {
        if let Some(home) = self.home_of[vreg.vreg()] {
            self.transfer(Operand::reg_use(vreg), home);
        }
    }

    /// The register from which this block reads a value.
    fn reloaded(&mut self, vreg: VReg, block: usize) -> VReg {
        match self.home_of[vreg.vreg()] {
            Some(home) if self.lives[vreg.vreg()].first != block => {
                let fresh = VReg::new(self.code.modes.len(), vreg.class());
                self.code.modes.push(self.code.modes[vreg.vreg()]);
                // The move comes before the instruction, so its register must be free by then.
                self.transfer(Operand::reg_def_at_start(fresh), home);
                fresh
            }
            _ => vreg,
        }
    }

    fn transfer(&mut self, operand: Operand, home: usize) {
        self.transfers.push((Inst::new(self.code.insts.len()), home));
        self.code.operands.push(operand);
        let operands = since(self.code.operands.len() - 1, &self.code.operands);
        self.code.insts.push(MachineInst::define(operands));
    }
}

#[cfg(test)]
mod tests {
    use regalloc2::RegClass;

    use super::*;
    use crate::backend::code::CodeBlock;
    use crate::rtl::{Function, Mode, SymbolId};

    /// A row of blocks. The first defines every value, each other reads one, and all read value 0.
    fn row_of_blocks(count: usize) -> Code {
        let mut code = Code::new(&Function::new(SymbolId::new(0)), vec![Mode::I64; count]);
        let vreg = |number| VReg::new(number, RegClass::Int);
        for block in 0..count {
            let start = code.insts.len();
            let operands = match block {
                0 => (0..count).map(vreg).map(Operand::reg_def).collect(),
                _ => [block, 0].map(vreg).map(Operand::reg_use).to_vec(),
            };
            for operand in operands {
                code.operands.push(operand);
                let operands = since(code.operands.len() - 1, &code.operands);
                code.insts.push(MachineInst::define(operands));
            }
            code.blocks.push(CodeBlock { insts: since(start, &code.insts), frequency: 1.0, ..CodeBlock::default() });
        }
        code
    }

    #[test]
    fn what_the_allocator_sees_grows_linearly() {
        for count in [1000, 10_000] {
            let mut code = row_of_blocks(count);
            Homes::assign(&mut code);
            let lives = lives(&code);
            assert!(lives.iter().map(Life::length).sum::<usize>() <= KEPT_LIVE * count);
            assert_eq!(lives[0].length(), count - 1, "the value that is read most stays with the allocator");
        }
    }

    #[test]
    fn a_function_of_ordinary_size_is_left_alone() {
        assert_eq!(Homes::assign(&mut row_of_blocks(300)).count, 0);
    }
}
