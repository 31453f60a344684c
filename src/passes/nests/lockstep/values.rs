//! What the lanes must compute in each segment. An affine integer is never handed on: a segment that reads
//! one works it out from the numbers of trips. That leaves only data, such as sums.

use super::{Lockstep, Segment};
use crate::analysis::induction::{Induction, Reading};
use crate::dataflow::Liveness;
use crate::passes::loops::obstacle::Obstacle;
use crate::passes::loops::split::{Split, Tail};
use crate::rtl::{Function, HashMap, HashSet, InstId, Reg};

/// The registers that the work of some segments reads and writes.
#[derive(Default)]
struct UsedRegisters {
    read: HashSet<Reg>,
    written: HashSet<Reg>,
}

impl UsedRegisters {
    fn add(&mut self, func: &Function, segment: &Segment, work: &HashSet<InstId>) {
        for inst in segment.insts(func).filter(|inst| work.contains(inst)) {
            self.read.extend(func.regs_used(&func[inst]));
            func.for_each_write(&func[inst], |reg, _| _ = self.written.insert(reg));
        }
    }
}

impl Lockstep {
    pub(super) fn find_affine(&mut self, func: &Function, induction: &mut Induction<'_>) {
        let mut affine = HashMap::default();
        for (block, inst) in self.nest.insts(func) {
            if let Some((reg, _)) = func[inst].as_plain_set()
                && induction.chains.is_ssa(reg)
                && !self.nest.is_invariant(reg)
                && let Some(form) = induction.form(func, func.reg(reg), block, Reading::Wrapping)
                && let Some(sum) = self.nest.affine(func, induction, &form, block, func[reg].mode())
                && let Some(sum) = self.nest.aligned(&mut induction.atoms, sum)
                && self.can_rebuild(func, &induction.atoms, &sum)
            {
                affine.insert(reg, sum);
            }
        }
        self.affine = affine;
    }

    /// Fills in each segment's work, indices, inputs and outputs.
    pub(super) fn find_work(
        &mut self,
        func: &Function,
        induction: &Induction<'_>,
        liveness: &Liveness,
        split: &Split,
    ) -> Result<(), Obstacle> {
        let (flow, last) = (induction.flow, self.last_segment());
        let wanted: Vec<Reg> = split.wanted(Tail::MayBeEmpty).filter(|&reg| !self.is_uniform(reg)).collect();
        let (needed, mut work) = self.needed(func, &wanted);
        self.find_serial(func, induction, &needed, &work)?;
        self.ends_in_order = !wanted.is_empty() || !self.serial.is_empty() || self.segments[last].fringes != [None; 2];

        // What passes from lane to lane stays in its own register.
        let mut serial: Vec<Reg> = Vec::new();
        for copy in &self.serial {
            work.remove(copy);
            serial.extend(func.regs_used(&func[*copy]));
            func.for_each_write(&func[*copy], |reg, _| serial.push(reg));
        }
        let mut handed_on: Vec<Reg> =
            needed.iter().copied().filter(|&reg| self.is_data(reg) && !serial.contains(&reg)).collect();
        handed_on.sort_unstable();

        for place in 0..=last {
            let segment = &self.segments[place];
            let wanted: &[Reg] = if place == last { &wanted } else { &[] };
            let mut used = UsedRegisters::default();
            used.add(func, segment, &work);
            used.read.extend(wanted);
            let indices = self.indices_among(&used.read, segment)?;
            // A fringe works out its own indices.
            for &triangle in segment.fringes.iter().flatten() {
                used.add(func, &self.segments[triangle], &work);
            }

            let starts = segment.fringes[0].into_iter().chain([place]).map(|each| self.segments[each].blocks[0]);
            let is_live_in = |reg: Reg| starts.clone().any(|start| liveness.is_live_in(flow, start, reg));
            let (mut inputs, mut live_out) = (handed_on.clone(), handed_on.clone());
            inputs.retain(|reg| (used.read.contains(reg) || used.written.contains(reg)) && is_live_in(*reg));
            live_out.retain(|&reg| place != last && liveness.is_live_out(flow, segment.exit(), reg));
            // Out of split form, the copy that takes a value out of the loop may stand in an earlier segment.
            let is_lost = |reg: &Reg| handed_on.contains(reg) && !inputs.contains(reg) && !used.written.contains(reg);
            if wanted.iter().any(is_lost) {
                return Err(Obstacle::NOT_IN_FORM);
            }
            let own = segment.insts(func).filter(|&inst| work.contains(&inst) && !func[inst].is_terminator()).collect();

            let segment = &mut self.segments[place];
            segment.outputs = live_out.iter().copied().filter(|reg| used.written.contains(reg)).collect();
            (segment.work, segment.indices, segment.inputs, segment.live_out) = (own, indices, inputs, live_out);
        }
        Ok(())
    }

    /// Those of the registers that a segment reads which each lane works out for itself.
    fn indices_among(&self, read: &HashSet<Reg>, segment: &Segment) -> Result<Vec<Reg>, Obstacle> {
        let mut indices: Vec<Reg> =
            read.iter().copied().filter(|&reg| !self.is_uniform(reg) && !self.is_data(reg)).collect();
        indices.sort_unstable();
        if indices.iter().any(|reg| self.outlives_triangle(&self.affine[reg], segment)) {
            return Err(Obstacle::RAGGED);
        }
        Ok(indices)
    }

    /// The registers and the instructions that effects, branches within segments and the code after the loop depend on.
    fn needed(&self, func: &Function, wanted: &[Reg]) -> (HashSet<Reg>, HashSet<InstId>) {
        let (mut definitions, mut pending): (HashMap<Reg, Vec<InstId>>, Vec<InstId>) = Default::default();
        for segment in &self.segments {
            for inst in segment.insts(func).filter(|&inst| inst != func.terminator(segment.exit())) {
                func.for_each_write(&func[inst], |reg, _| definitions.entry(reg).or_default().push(inst));
                if func.has_effect(&func[inst]) {
                    pending.push(inst);
                }
            }
        }
        let (mut needed, mut work, mut read) = (HashSet::default(), HashSet::default(), wanted.to_vec());
        loop {
            for reg in read.drain(..) {
                if needed.insert(reg) && self.is_data(reg) {
                    pending.extend(definitions.get(&reg).into_iter().flatten());
                }
            }
            let Some(inst) = pending.pop() else { return (needed, work) };
            if work.insert(inst) {
                read.extend(func.regs_used(&func[inst]));
            }
        }
    }

    /// A lane gets a value from the lane before only once that has made all of its inner loops.
    fn find_serial(
        &mut self,
        func: &Function,
        induction: &Induction<'_>,
        needed: &HashSet<Reg>,
        work: &HashSet<InstId>,
    ) -> Result<(), Obstacle> {
        let chains = induction.chains;
        let earlier = self.segments[..self.last_segment()].iter().flat_map(|segment| segment.insts(func));
        let earlier: Vec<InstId> = earlier.filter(|inst| work.contains(inst)).collect();
        for phi in
            chains.merges(self.nest.blocks[0]).iter().map(|&merge| chains[merge].reg).filter(|phi| needed.contains(phi))
        {
            let is_copy = |&inst: &InstId| {
                func[inst].as_plain_set().is_some_and(|(reg, src)| chains.is_ssa(reg) && src == func.reg(phi))
            };
            let copy = func[self.nest.blocks[0]].insts.iter().copied().find(is_copy).ok_or(Obstacle::NOT_IN_FORM)?;
            let value = func[copy].as_set().map_or(phi, |(reg, _)| reg);
            for &inst in earlier.iter().filter(|&&inst| inst != copy) {
                let mut touches = func.regs_used(&func[inst]).iter().any(|&reg| reg == phi || reg == value);
                func.for_each_write(&func[inst], |reg, _| touches |= reg == phi);
                if touches {
                    return Err(
                        Obstacle::new("carried", "its inner loops need a value from the trip before").about(inst)
                    );
                }
            }
            self.serial.push(copy);
        }
        Ok(())
    }
}
