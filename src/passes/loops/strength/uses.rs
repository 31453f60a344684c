//! Finds the uses of a loop's induction variables. Arithmetic that only leads from one recurrence to
//! another is no use: it all goes, and each use is computed afresh from the counters chosen.

use crate::analysis::induction::{ExitCount, Form, Induction, Reading, Recurrence};
use crate::cfg::LoopId;
use crate::dataflow::{Def, User, ValueId};
use crate::rtl::{Access, BlockId, ExprId, Function, HashMap, HashSet, InstId, InstKind, Mode, Op, Reg};

/// Where a recurrence is needed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Site {
    /// As the address of this load or store.
    Address(Access),
    /// As this operand of a test that leaves the loop.
    Operand(ExprId),
    /// In the register that this instruction sets.
    Value(Reg),
    /// In that register, but only once the loop has ended.
    Final(Reg),
}

/// One use of an induction variable.
#[derive(Clone, Debug)]
pub(super) struct IvUse {
    pub(super) inst: InstId,
    pub(super) block: BlockId,
    pub(super) site: Site,
    pub(super) mode: Mode,
    pub(super) value: Recurrence,
}

impl IvUse {
    /// Whether it may be worked out from a counter that has taken one step more. Not if that step
    /// may be poison where the value is not, as on a first trip.
    pub(super) fn may_look_back(&self) -> bool {
        self.value.step.terms.iter().all(|step| self.value.start.terms.iter().any(|start| start.0 == step.0))
    }
}

/// An exit whose test could be made on any counter.
pub(super) struct Exit {
    pub(super) count: ExitCount,
    /// Back edges taken.
    pub(super) exact: Form,
    pub(super) branch: InstId,
    pub(super) is_only: bool,
}

pub(super) struct LoopUses {
    pub(super) id: LoopId,
    pub(super) preheader: BlockId,
    pub(super) latch: BlockId,
    /// In program order.
    pub(super) uses: Vec<IvUse>,
    /// The counters that the loop has, with their modes.
    pub(super) counters: Vec<(Recurrence, Mode)>,
    /// The instructions that compute recurrences, and the copies that carry the counters.
    pub(super) arithmetic: Vec<InstId>,
    pub(super) exit: Option<Exit>,
    /// The blocks that leave the loop, and where to.
    pub(super) exits: Vec<(BlockId, BlockId)>,
}

impl LoopUses {
    pub(super) fn new(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Option<LoopUses> {
        let (flow, chains) = (induction.flow, induction.chains);
        let (preheader, latch) = (flow.loops.preheader(func, &flow.cfg, id)?, flow.loops.latch(&flow.cfg, id)?);
        let exits = flow.loops.exits(&flow.cfg, id).collect();
        let (uses, counters, arithmetic) = Default::default();
        let mut survey = LoopUses { id, preheader, latch, uses, counters, arithmetic, exit: None, exits };
        let mut moving: HashMap<Reg, Recurrence> = HashMap::default();
        let mut merges = Vec::new();
        for reg in induction.header_registers(func, id) {
            if let Some(counter) = induction.counter(func, id, reg, Reading::Wrapping).filter(|c| !c.step.is_zero()) {
                survey.counters.push((counter.clone(), func[reg].mode()));
                moving.insert(reg, counter);
                merges.extend(chains.merge_behind(func, reg));
            }
        }
        if moving.is_empty() {
            return None;
        }

        // The reads that go away with the arithmetic, or that become a use at the reader.
        let mut absorbed: HashSet<(InstId, Reg)> = HashSet::default();
        let mut definitions = Vec::new();
        for block in flow.loops.own_blocks(id) {
            for &inst in &func[block].insts {
                let set = func[inst].as_set().filter(|&(reg, _)| chains.is_ssa(reg) && !func[inst].precise);
                let reads_moving = chains.uses(inst).iter().any(|read| moving.contains_key(&read.reg));
                if let Some((reg, src)) = set
                    && (moving.contains_key(&reg)
                        || reads_moving && Induction::is_transparent(func, src) && func.is_speculatable(src))
                    && let Some(value) = induction.recurrence(func, id, func.reg(reg), block, Reading::Wrapping)
                {
                    absorbed.extend(chains.uses(inst).iter().map(|read| (inst, read.reg)));
                    moving.insert(reg, value);
                    definitions.push((inst, block, reg));
                } else if reads_moving {
                    survey.absorb_reads(func, inst, block, &moving, &mut absorbed);
                }
            }
        }
        survey.absorb_phis(func, induction, &merges, &mut absorbed);
        for (inst, block, reg) in definitions {
            survey.arithmetic.push(inst);
            if let Some(site) = survey.remaining_use(induction, reg, block, &absorbed) {
                survey.uses.push(IvUse { inst, block, site, mode: func[reg].mode(), value: moving[&reg].clone() });
            }
        }
        survey.uses.sort_by_key(|iv_use| chains.position(iv_use.inst));
        survey.exit = find_exit(func, induction, id);
        Some(survey)
    }

    /// Whether some recurrence is wanted only after the loop.
    pub(super) fn has_final_value(&self) -> bool {
        self.uses.iter().any(|iv_use| matches!(iv_use.site, Site::Final(_)))
    }

    /// Makes a use of an address or of the operands of an exit test, so that each can take the
    /// shape that suits its instruction.
    fn absorb_reads(
        &mut self,
        func: &Function,
        inst: InstId,
        block: BlockId,
        moving: &HashMap<Reg, Recurrence>,
        absorbed: &mut HashSet<(InstId, Reg)>,
    ) {
        let mut add = |site: Site, leaf: ExprId, offset: i64| {
            let Some((&reg, value)) = func.as_reg(leaf).and_then(|reg| moving.get_key_value(&reg)) else { return };
            let mut reads = 0;
            func.for_each_use(&func[inst], |read, _| reads += usize::from(read == reg));
            if reads == 1 {
                let mut value = value.clone();
                value.start = value.start.offset(offset);
                self.uses.push(IvUse { inst, block, site, mode: func[leaf].mode, value });
                absorbed.insert((inst, reg));
            }
        };
        match func[inst].kind {
            InstKind::Set { .. } => func.for_each_access(&func[inst], |access| {
                let (base, offset) = func.split_offset(access.address);
                add(Site::Address(access), base, offset);
            }),
            InstKind::Branch { condition, .. }
                if matches!(func[condition].op, Op::Cmp(_)) && self.exits.iter().any(|exit| exit.0 == block) =>
            {
                func[condition].operands().iter().for_each(|&leaf| add(Site::Operand(leaf), leaf, 0));
            }
            _ => {}
        }
    }

    /// The copies that only feed the old counters go with them.
    fn absorb_phis(
        &mut self,
        func: &Function,
        induction: &Induction<'_>,
        merges: &[ValueId],
        absorbed: &mut HashSet<(InstId, Reg)>,
    ) {
        let chains = induction.chains;
        for &merge in merges.iter().filter(|&&merge| chains.users(merge).len() == 1) {
            for &input in chains.merge_inputs(merge).iter().filter(|&&input| chains.users(input).len() == 1) {
                if let Def::Inst(copy) = chains[input].def
                    && !func[copy].precise
                {
                    absorbed.extend(chains.uses(copy).iter().map(|read| (copy, read.reg)));
                    self.arithmetic.push(copy);
                }
            }
        }
    }

    /// How a recurrence is still read once the arithmetic has gone, if it is.
    fn remaining_use(
        &self,
        induction: &Induction<'_>,
        reg: Reg,
        block: BlockId,
        absorbed: &HashSet<(InstId, Reg)>,
    ) -> Option<Site> {
        let (flow, chains) = (induction.flow, induction.chains);
        let readers = chains.users(chains.ssa_value(reg)?).iter().filter_map(|&user| match user {
            User::Inst(reader) if !absorbed.contains(&(reader, reg)) => chains.block_of(reader),
            _ => None,
        });
        let inside = readers.map(|reader| flow.loops.contains(self.id, reader)).reduce(|a, b| a || b)?;
        let mut later_exits = self.exits.iter().filter(|exit| flow.doms.dominates(block, exit.0));
        Some(if !inside && later_exits.all(|exit| flow.cfg.preds(exit.1).len() == 1) {
            Site::Final(reg)
        } else {
            Site::Value(reg)
        })
    }
}

/// The last exit whose count is known and cheap.
fn find_exit(func: &Function, induction: &mut Induction<'_>, id: LoopId) -> Option<Exit> {
    let trips = induction.trips(func, id);
    trips.exits.into_iter().rev().find_map(|count| {
        let exact = count.exact.clone().filter(|exact| !induction.is_expensive(exact))?;
        let branch = func.terminator(count.block);
        let is_plain = !func[branch].precise && !func[branch].any_tree(|tree| !func.is_speculatable(tree));
        is_plain.then_some(Exit { count, exact, branch, is_only: trips.exit_edges == 1 })
    })
}
