//! Keeps the chains usable while instructions move: where each now is, what defines the registers
//! made since, and which registers have been merged into others.

use std::cell::OnceCell;

use crate::cfg::{Flow, InstEdits, LoopId};
use crate::dataflow::{Chains, Def, Use};
use crate::rtl::{BlockId, ExprId, Function, IdLists, IdMap, Inst, InstId, Mode, Reg, SlotId};

const UNSTABLE: u32 = u32::MAX;

pub(super) struct Places<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    /// The block of each instruction that has moved or is new.
    homes: IdMap<InstId, Option<BlockId>>,
    /// For a new instruction, the old one whose register values it sees.
    models: IdMap<InstId, Option<InstId>>,
    /// The place of the block that sets each stable register; `UNSTABLE` for the others.
    set_place: IdMap<Reg, u32>,
    made: IdMap<Reg, Option<InstId>>,
    merged: IdMap<Reg, Option<Reg>>,
    /// Off their blocks' lists, but not yet freed, as the analyses still name them.
    dropped: Vec<InstId>,
    /// The places of the blocks that set each register that is not stable.
    set_at: OnceCell<IdLists<Reg, u32>>,
    /// How many values each lane of each four-lane register has.
    lane_values: OnceCell<IdMap<Reg, [u32; 4]>>,
    /// The load of each register that is also kept in memory, and the stores that will put them there.
    reloads: IdMap<Reg, Option<ExprId>>,
    /// The slot that is being filled with values of each mode.
    pub(super) open_slots: [Option<SlotId>; Mode::ALL.len()],
    fills: Vec<(Reg, Inst)>,
    trials: [Option<Reg>; Mode::ALL.len()],
    pub(super) changed: bool,
}

impl<'a> Places<'a> {
    pub(super) fn new(func: &Function, flow: &'a Flow, chains: &'a Chains) -> Places<'a> {
        let mut set_place = IdMap::filled(func.reg_bound(), UNSTABLE);
        for (reg, value) in func.regs().filter_map(|reg| Some((reg, chains.stable_value(reg)?))) {
            set_place[reg] = flow.loops.place(chains[value].block);
        }
        Places {
            flow,
            chains,
            homes: IdMap::default(),
            models: IdMap::default(),
            set_place,
            made: IdMap::default(),
            merged: IdMap::default(),
            dropped: Vec::new(),
            set_at: OnceCell::new(),
            lane_values: OnceCell::new(),
            reloads: IdMap::default(),
            open_slots: Default::default(),
            fills: Vec::new(),
            trials: Default::default(),
            changed: false,
        }
    }

    pub(super) fn block(&self, inst: InstId) -> Option<BlockId> {
        self.homes[inst].or_else(|| self.chains.block_of(inst))
    }

    pub(super) fn is_inside(&self, inst: InstId, id: LoopId) -> bool {
        self.block(inst).is_some_and(|block| self.flow.loops.contains(id, block))
    }

    /// A position in the chains' order that nothing touching memory separates from the instruction.
    pub(super) fn position(&self, func: &Function, inst: InstId) -> u32 {
        self.chains.position(self.homes[inst].map_or(inst, |block| func.terminator(block)))
    }

    pub(super) fn is_stable(&self, reg: Reg) -> bool {
        self.set_place[reg] != UNSTABLE
    }

    /// The instruction that sets a stable register.
    pub(super) fn definition(&self, reg: Reg) -> Option<InstId> {
        self.made[reg].or_else(|| self.chains.def_inst(reg))
    }

    /// What an instruction reads from a register that is not stable.
    pub(super) fn reads(&self, inst: InstId, reg: Reg) -> impl Iterator<Item = &'a Use> + use<'a> {
        self.chains.uses(self.models[inst].unwrap_or(inst)).iter().filter(move |read| read.reg == reg)
    }

    #[inline]
    pub(super) fn is_set_in(&self, func: &Function, reg: Reg, id: LoopId) -> bool {
        let (chains, loops) = (self.chains, &self.flow.loops);
        if self.is_stable(reg) {
            return loops.contains(id, loops.order()[self.set_place[reg] as usize]);
        }
        let places = &self.set_at.get_or_init(|| {
            let values = chains.values().map(|value| &chains[value]);
            let sets = values.filter(|value| matches!(value.def, Def::Inst(_)) && !chains.is_stable(value.reg));
            IdLists::group(func.reg_bound(), sets.map(|value| (value.reg, loops.place(value.block))))
        })[reg];
        let first = loops.place(loops.header(id));
        let next = places.get(places.partition_point(|&place| place < first));
        next.is_some_and(|&place| ((place - first) as usize) < loops.blocks(id).len())
    }

    /// Whether a lane has one definition, which dominates all its uses.
    pub(super) fn is_stable_lane(&self, reg: Reg, lane: u8) -> bool {
        let counts = self.lane_values.get_or_init(|| {
            let mut counts: IdMap<Reg, [u32; 4]> = IdMap::default();
            self.chains
                .values()
                .for_each(|value| counts[self.chains[value].reg][self.chains[value].lane as usize] += 1);
            counts
        });
        counts[reg][lane as usize] == 1
    }

    /// A register that no instruction uses, for asking the target about edits not yet made.
    pub(super) fn trial_register(&mut self, func: &mut Function, mode: Mode) -> Reg {
        *self.trials[mode as usize].get_or_insert_with(|| func.new_reg(mode))
    }

    pub(super) fn record_move(&mut self, inst: InstId, reg: Reg, block: BlockId) {
        if self.is_stable(reg) || self.made[reg].is_some() {
            self.set_place[reg] = self.flow.loops.place(block);
        }
        self.homes[inst] = Some(block);
        self.changed = true;
    }

    /// Records a new instruction, which alone sets `reg` and reads what `model` read.
    pub(super) fn record_new(&mut self, inst: InstId, reg: Reg, block: BlockId, model: InstId) {
        self.models[inst] = self.models[model].or(Some(model));
        self.made[reg] = Some(inst);
        self.record_move(inst, reg, block);
    }

    /// Records that `inst`, which set the stable register `old`, is gone, and `new` stands for it.
    pub(super) fn record_merge(&mut self, inst: InstId, old: Reg, new: Reg) {
        self.merged[old] = Some(new);
        self.dropped.push(inst);
        self.changed = true;
    }

    pub(super) fn reload_of(&self, reg: Reg) -> Option<ExprId> {
        self.reloads[reg]
    }

    /// Records a store that is to follow the register's definition, wherever that ends up.
    pub(super) fn record_spill(&mut self, reg: Reg, reload: ExprId, store: Inst) {
        self.reloads[reg] = Some(reload);
        self.fills.push((reg, store));
        self.changed = true;
    }

    /// The register that now stands for this one.
    pub(super) fn current(&self, reg: Reg) -> Reg {
        std::iter::successors(Some(reg), |&reg| self.merged[reg]).last().unwrap_or(reg)
    }

    /// Makes an instruction read no register that has been merged away.
    pub(super) fn refresh(&self, func: &mut Function, inst: InstId) {
        if self.dropped.is_empty() {
            return;
        }
        let mut stale = false;
        func.for_each_use(&func[inst], |reg, _| stale |= self.merged[reg].is_some());
        if stale {
            func.map_inst_trees(inst, |func, tree| {
                func.rewrite(tree, &mut |func, node| func.as_reg(node).map_or(node, |reg| func.reg(self.current(reg))))
            });
        }
    }

    /// Completes the edits, and returns whether there were any.
    pub(super) fn finish(self, func: &mut Function) -> bool {
        let mut edits = InstEdits::default();
        for (reg, store) in &self.fills {
            match self.definition(self.current(*reg)) {
                Some(definition) => edits.insert_after(func, definition, store.clone().at(func[definition].origin)),
                None => edits.insert_before(func, func[func.entry()].insts[0], store.clone()),
            };
        }
        edits.apply(func);
        if !self.dropped.is_empty() {
            let insts: Vec<InstId> = func.all_insts().map(|(_, inst)| inst).collect();
            insts.into_iter().for_each(|inst| self.refresh(func, inst));
            self.dropped.iter().for_each(|&inst| func.free_inst(inst));
        }
        self.changed
    }
}
