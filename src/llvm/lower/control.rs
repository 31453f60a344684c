//! Blocks, phis and terminators.
//!
//! A phi gets a *phi register*: each predecessor sets it just before leaving, and the block copies it on
//! entry. No edge is split, and phis that swap values need no care.

use super::Lowering;
use super::emit::{Emitter, Parts};
use crate::llvm::flow::Flow;
use crate::llvm::lexer::unescape_text;
use crate::llvm::syntax::{Body, Instruction, Local, Opcode, Operand, Value};
use crate::llvm::types::Ty;
use crate::llvm::{Fault, Result};
use crate::rtl::{BlockId, Cond, Function, Id, IdLists, IdMap, Inst, InstKind, LoopHints, Mode, Switch};

pub(super) struct Blocks {
    /// For each block of the source that can run.
    ids: Vec<Option<BlockId>>,
    /// The blocks that have been filled, in that order.
    filled: Vec<BlockId>,
    /// By a block's label: the phis that it feeds, and with what.
    feeds: IdLists<Local, (Local, Operand)>,
    /// For each header, what all of its back edges so far agree on.
    hints: IdMap<BlockId, Option<LoopHints>>,
}

/// A phi with one way in is only another name for its operand.
fn is_real_phi(body: &Body, instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Phi && body.operands_of(instruction).len() > 2
}

impl Blocks {
    pub fn new(body: &Body, flow: &Flow, out: &mut Emitter) -> Blocks {
        let mut ids = vec![None; body.blocks.len()];
        for (index, block) in body.blocks.iter().enumerate().filter(|&(index, _)| flow.is_reachable(index)) {
            let id = if index == 0 { out.block } else { out.func.new_block() };
            let name = body.info(block.label).name;
            out.func[id].name = (!name.is_empty()).then(|| unescape_text(name).into());
            out.func[id].insts.reserve(block.instructions.range().len());
            ids[index] = Some(id);
        }
        let mut feeds = Vec::new();
        for phi in flow.instructions(body).filter(|instruction| is_real_phi(body, instruction)) {
            let incoming = body.operands_of(phi).chunks_exact(2);
            feeds.extend(incoming.filter_map(|pair| Some((pair[1].as_local()?, (phi.result?, pair[0])))));
        }
        let feeds = IdLists::group(body.locals.len(), feeds.iter().copied());
        Blocks { ids, filled: Vec::new(), feeds, hints: IdMap::default() }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn start_block(&mut self, block: usize) {
        self.enter(self.blocks.ids[block].unwrap_or(self.out.block));
    }

    pub(super) fn enter(&mut self, block: BlockId) {
        self.out.block = block;
        self.blocks.filled.push(block);
    }

    pub(super) fn phi(&mut self, instruction: &Instruction) -> Result<Parts> {
        match instruction.result {
            Some(phi) if is_real_phi(self.body, instruction) => {
                let phi_regs = self.phi_regs_of(phi.index(), instruction.ty, phi)?;
                Ok(self.read_phi_regs(phi_regs))
            }
            _ => self.value(self.body.operands_of(instruction)[0]),
        }
    }

    /// Sets the phi registers of a block's successors, or only those of one.
    pub(super) fn feed_phis(&mut self, block: usize, only: Option<usize>) -> Result<()> {
        let (label, mut previous) = (self.body.blocks[block].label, None);
        for index in 0..self.blocks.feeds[label].len() {
            let (phi, value) = self.blocks.feeds[label][index];
            let is_wanted = only.is_none_or(|to| self.body.defines(to, phi));
            // A phi repeats its entry for each case of a switch that leads to it.
            if is_wanted && previous.replace(phi) != Some(phi) {
                let phi_regs = self.phi_regs_of(phi.index(), value.ty, phi)?;
                self.write_phi_regs(phi_regs, value)?;
            }
        }
        Ok(())
    }

    pub(super) fn target(&self, label: Operand) -> Result<BlockId> {
        let block = self.body.block_named(label).filter(|&block| block != 0).and_then(|block| self.blocks.ids[block]);
        block.ok_or_else(|| Fault::new("no branch may lead to the entry block"))
    }

    pub(super) fn terminator(&mut self, block: usize, instruction: &Instruction) -> Result<()> {
        // Phis may read the outputs of the assembly, so it comes first.
        if let Opcode::AssemblyGoto(site) = instruction.opcode {
            let choice = self.assembly_goto(site, instruction)?;
            self.feed_phis(block, None)?;
            self.out.push(choice);
            return self.note_loop_hints(block);
        }
        // The edge to a landing pad has been made with the call.
        let only =
            if instruction.opcode == Opcode::Invoke { self.body.block_named(self.body.exits(block)[0]) } else { None };
        // The words for a branch's condition say nothing of the copies before it.
        let subject = self.out.origin.subject.take();
        self.feed_phis(block, only)?;
        self.out.origin.subject = subject;
        self.note_loop_hints(block)?;
        let weights = match self.body.blocks[block].weights {
            Some(node) => self.unit.metadata.branch_weights(node),
            None => super::expect::weights(self.body, instruction).unwrap_or_default(),
        };
        match (instruction.opcode, self.body.operands_of(instruction)) {
            (Opcode::Return, value) => self.leave(value.first().copied())?,
            (Opcode::Resume, &[exception]) => self.resume(exception)?,
            (Opcode::Branch, &[label]) | (Opcode::Invoke, &[label, _]) => {
                self.out.push(Inst::jump(self.target(label)?))
            }
            (Opcode::Branch, &[condition, then, otherwise]) => {
                let targets = [self.target(then)?, self.target(otherwise)?];
                let condition = self.condition(condition)?;
                self.out.push(InstKind::Branch { condition, targets, weights: weights.try_into().ok() });
            }
            (Opcode::Switch, &[value, default, ref cases @ ..]) => self.switch(value, default, cases, weights)?,
            (Opcode::IndirectBranch, &[address, ref labels @ ..]) => {
                let mut targets = labels.iter().map(|&label| self.target(label)).collect::<Result<Vec<_>>>()?;
                let mut is_wanted: IdMap<BlockId, bool> = IdMap::default();
                for &(label, _) in &self.body.labels {
                    self.block_of(label).into_iter().for_each(|block| is_wanted[block] = true);
                }
                targets.retain(|&target| std::mem::take(&mut is_wanted[target]));
                let address = self.word(address)?;
                self.out.push(if targets.is_empty() {
                    InstKind::Unreachable
                } else {
                    InstKind::IndirectJump { address, targets: targets.into() }
                });
            }
            _ => self.out.push(InstKind::Unreachable),
        }
        Ok(())
    }

    fn block_of(&self, label: Local) -> Option<BlockId> {
        let label = Operand { ty: Ty::LABEL, value: Value::Local(label) };
        self.target(label).ok()
    }

    /// LLVM keeps a loop's hints on its back edges, and they count only if all of those have them.
    fn note_loop_hints(&mut self, block: usize) -> Result<()> {
        for &label in self.body.exits(block) {
            if self.body.block_named(label).is_some_and(|target| self.flow.is_back_edge(block, target)) {
                let node = self.body.blocks[block].loop_hints;
                let (header, hints) =
                    (self.target(label)?, node.map(|node| self.unit.metadata.loop_hints(node)).unwrap_or_default());
                let agreed = if self.blocks.hints[header].is_none_or(|earlier| earlier == hints) {
                    hints
                } else {
                    LoopHints::default()
                };
                self.blocks.hints[header] = Some(agreed);
                self.out.func[header].hints =
                    LoopHints { must_progress: agreed.must_progress || self.header.promises.must_progress, ..agreed };
            }
        }
        Ok(())
    }

    fn switch(&mut self, value: Operand, default: Operand, cases: &[Operand], mut weights: Vec<u32>) -> Result<()> {
        let value = self.int(value)?;
        let is_wide = value.limbs.len() > 1;
        let mut switch = Switch::new(value.low(), Vec::with_capacity(cases.len() / 2), self.target(default)?);
        if is_wide {
            switch.value = self.out.func.int(Mode::I32, -1);
        }
        for (case, position) in cases.chunks_exact(2).zip(0..) {
            let constant = self.int(case[0])?;
            // A wide value is first mapped to the position of its case.
            let key = if is_wide { self.out.func.int(Mode::I32, position) } else { constant.low() };
            if is_wide {
                let matches = self.out.compare(Cond::Eq, &value, &constant);
                switch.value = self.out.select(matches, key, switch.value);
            }
            switch.cases.push((self.out.func.as_int(key).unwrap_or(0), self.target(case[1])?));
        }
        if weights.len() == switch.cases.len() + 1 {
            weights.rotate_left(1);
            switch.weights = weights;
        }
        self.out.push(InstKind::Switch(Box::new(switch)));
        Ok(())
    }

    pub(super) fn finish(mut self) -> Function {
        for &(label, symbol) in &self.body.labels {
            // A block that nothing leads to still needs an address of its own.
            let block = self.block_of(label).unwrap_or_else(|| {
                self.out.block = self.out.func.new_block();
                self.out.push(InstKind::Unreachable);
                self.out.block
            });
            self.out.func[block].label = Some(symbol);
        }
        self.out.sweep(self.blocks.filled.into_iter(), self.phi_regs.into_iter());
        self.out.func
    }
}
