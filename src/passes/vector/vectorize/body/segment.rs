//! A segment of an outer loop as a graph. Uniform values are its invariants, and affine ones its counters.

use super::{Flattener, LoopBody, MOST_BLOCKS, MOST_NODES};
use crate::analysis::dependence::Dependences;
use crate::analysis::facts::Interval;
use crate::analysis::induction::Induction;
use crate::passes::nests::lockstep::{GroupEmitter, Segment};
use crate::passes::vector::vectorize::Obstacle;
use crate::passes::vector::vectorize::graph::{Kind, NodeId};
use crate::rtl::{BlockId, Function, Reg};

impl LoopBody {
    /// Also gives the node of each output. `dependences` has the accesses of the segment's own work.
    pub(in crate::passes::vector) fn of_segment<'b>(
        func: &Function,
        induction: &mut Induction<'b>,
        dependences: &Dependences<'b>,
        emitter: &GroupEmitter,
        segment: &Segment,
    ) -> Result<(LoopBody, Vec<(Reg, NodeId)>), Obstacle> {
        let (flow, nest) = (induction.flow, &emitter.lockstep.nest);
        if segment.blocks.len() > MOST_BLOCKS {
            return Err(Obstacle::TOO_LARGE);
        } else if segment.fringes != [None; 2]
            || segment.blocks[1..].iter().any(|&block| flow.loops.headed_by(block).is_some())
        {
            return Err(Obstacle::RAGGED);
        }
        let mut this = Flattener::new(func, induction, dependences, segment.blocks[0], false);
        for &reg in &segment.indices {
            this.body.counters.push(emitter.indices[&reg].clone());
            this.take_from_outside(reg, Kind::Counter(this.body.counters.len() - 1));
        }
        for &reg in &segment.inputs {
            this.body.inputs.push(reg);
            this.take_from_outside(reg, Kind::Input(this.body.inputs.len() - 1));
        }
        for (place, &block) in segment.blocks.iter().enumerate() {
            if place > 0 && !segment.blocks.contains(&this.fork(block)) {
                return Err(Obstacle::ODD_REGISTER);
            }
            this.enter(block, place)?;
            for &inst in func[block].insts.iter().filter(|&inst| segment.work.contains(inst)) {
                let is_output = func[inst].as_set().is_some_and(|(reg, _)| segment.outputs.contains(&reg));
                if is_output && !segment.certain.contains(&block) {
                    return Err(Obstacle::ODD_REGISTER.about(inst));
                } else if this.body.graph.ids().len() > MOST_NODES {
                    return Err(Obstacle::TOO_LARGE);
                }
                this.body.graph.origin = func[inst].origin;
                this.instruction(block, inst).map_err(|obstacle| obstacle.about(inst))?;
            }
            match nest.settled.get(&block) {
                _ if block == segment.exit() => {}
                Some(&way) => _ = this.conditions.insert((block, way), this.body.graph.constant(-1)),
                None => this.terminator(block, func.terminator(block))?,
            }
        }
        let outputs = segment.outputs.iter().map(|reg| (*reg, this.body.of_reg[reg])).collect();
        Ok((this.body, outputs))
    }
}

impl Flattener<'_, '_> {
    fn take_from_outside(&mut self, reg: Reg, kind: Kind) {
        let (func, mode, chains) = (self.func, self.func[reg].mode(), self.induction.chains);
        let home: Option<BlockId> = chains.ssa_value(reg).map(|value| chains[value].block);
        let range = match home {
            // What is known where it is set holds only in the lanes that get there.
            Some(home) if mode.is_int() && self.induction.flow.doms.dominates(home, self.entry) => {
                self.induction.facts.at(func, func.reg(reg), self.entry).read(true)
            }
            _ => Interval::of(mode.as_integers(), true),
        };
        let node = self.body.graph.node(kind, mode, &[], range);
        self.from_outside.insert(reg, node);
    }
}
