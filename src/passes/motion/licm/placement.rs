//! Keeps the chains usable while instructions move. It records where each now is, what defines the
//! registers made since, and which registers have been merged into others. Building the chains again
//! after each loop would take quadratic time.

use std::cell::OnceCell;

use crate::cfg::{EditCursor, Flow, LoopId};
use crate::dataflow::{Chains, Def, Value};
use crate::rtl::{BlockId, Function, HashMap, IdLists, IdMap, Inst, InstId, LaneMask, Mode, Reg};

pub(super) struct Placement<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    /// The block of each instruction that has moved or is new.
    new_blocks: IdMap<InstId, Option<BlockId>>,
    /// For a new instruction, the old one that reads the same values.
    originals: IdMap<InstId, Option<InstId>>,
    /// The instruction that sets each new register.
    new_definitions: IdMap<Reg, Option<InstId>>,
    merged_into: IdMap<Reg, Option<Reg>>,
    /// Off their blocks' lists, but not yet freed, as the analyses still name them.
    dropped: Vec<InstId>,
    /// Instructions that are to follow the definition of a register, wherever that ends up.
    followers: Vec<(Reg, Inst)>,
    /// For each register that is not SSA, the places in the forest's order of the blocks that set it.
    set_at: OnceCell<IdLists<Reg, u32>>,
    /// How many values each lane of each register has.
    lane_values: OnceCell<IdMap<Reg, [u32; 4]>>,
    trial_registers: HashMap<Mode, Reg>,
    pub(super) changed: bool,
}

impl<'a> Placement<'a> {
    pub(super) fn new(flow: &'a Flow, chains: &'a Chains) -> Placement<'a> {
        Placement {
            flow,
            chains,
            new_blocks: IdMap::default(),
            originals: IdMap::default(),
            new_definitions: IdMap::default(),
            merged_into: IdMap::default(),
            dropped: Vec::new(),
            followers: Vec::new(),
            set_at: OnceCell::new(),
            lane_values: OnceCell::new(),
            trial_registers: HashMap::default(),
            changed: false,
        }
    }

    pub(super) fn block(&self, inst: InstId) -> Option<BlockId> {
        self.new_blocks[inst].or_else(|| self.chains.block_of(inst))
    }

    pub(super) fn is_inside(&self, inst: InstId, id: LoopId) -> bool {
        self.block(inst).is_some_and(|block| self.flow.loops.contains(id, block))
    }

    /// A position in the chains' order that nothing touching memory separates from the instruction.
    pub(super) fn position(&self, func: &Function, inst: InstId) -> u32 {
        self.chains.position(self.new_blocks[inst].map_or(inst, |block| func.terminator(block)))
    }

    /// Whether the register is an SSA value: it has one definition at most, which dominates its uses.
    pub(super) fn is_ssa(&self, reg: Reg) -> bool {
        self.chains.is_ssa(reg) || self.new_definitions[reg].is_some()
    }

    /// The same for some lanes of a register.
    pub(super) fn are_ssa_lanes(&self, reg: Reg, lanes: LaneMask) -> bool {
        let counts = self.lane_values.get_or_init(|| {
            let mut counts: IdMap<Reg, [u32; 4]> = IdMap::default();
            for value in self.chains.values().map(|value| &self.chains[value]) {
                counts[value.reg][value.lane as usize] += 1;
            }
            counts
        });
        lanes.iter().all(|lane| counts[reg][lane as usize] == 1)
    }

    /// The instruction that sets an SSA register.
    pub(super) fn definition(&self, reg: Reg) -> Option<InstId> {
        self.new_definitions[reg].or_else(|| self.chains.def_inst(reg))
    }

    /// The values that an instruction reads from a register that is not SSA, one for each lane.
    pub(super) fn values_read(&self, inst: InstId, reg: Reg) -> impl Iterator<Item = &'a Value> + use<'a> {
        let chains = self.chains;
        let uses = chains.uses(self.originals[inst].unwrap_or(inst));
        uses.iter().filter(move |read| read.reg == reg).map(|read| &chains[read.value])
    }

    /// Whether the loop, or one inside it, sets the register.
    #[inline]
    pub(super) fn is_set_in(&self, func: &Function, reg: Reg, id: LoopId) -> bool {
        let (chains, loops) = (self.chains, &self.flow.loops);
        if self.is_ssa(reg) {
            return self.definition(reg).is_some_and(|definition| self.is_inside(definition, id));
        }
        let places = &self.set_at.get_or_init(|| {
            let values = chains.values().map(|value| &chains[value]);
            let sets = values.filter(|value| matches!(value.def, Def::Inst(_)) && !chains.is_ssa(value.reg));
            IdLists::group(func.reg_bound(), sets.map(|value| (value.reg, loops.place(value.block))))
        })[reg];
        let start = loops.place(loops.header(id));
        let end = start + loops.blocks(id).len() as u32;
        places.get(places.partition_point(|&place| place < start)).is_some_and(|&place| place < end)
    }

    /// A register that no instruction uses, for asking the target about edits not yet made.
    pub(super) fn trial_register(&mut self, func: &mut Function, mode: Mode) -> Reg {
        *self.trial_registers.entry(mode).or_insert_with(|| func.new_reg(mode))
    }

    pub(super) fn record_move(&mut self, inst: InstId, block: BlockId) {
        self.new_blocks[inst] = Some(block);
        self.changed = true;
    }

    /// Records a new instruction, which alone sets `reg` and reads what `original` read.
    pub(super) fn record_new(&mut self, inst: InstId, reg: Reg, block: BlockId, original: InstId) {
        self.originals[inst] = self.originals[original].or(Some(original));
        self.new_definitions[reg] = Some(inst);
        self.record_move(inst, block);
    }

    /// Records that `inst`, which set the SSA register `old`, is gone, and `new` stands for it.
    pub(super) fn record_merge(&mut self, inst: InstId, old: Reg, new: Reg) {
        self.merged_into[old] = Some(new);
        self.dropped.push(inst);
        self.changed = true;
    }

    /// Has an instruction follow the register's definition, wherever that ends up.
    pub(super) fn insert_after_definition(&mut self, reg: Reg, inst: Inst) {
        self.followers.push((reg, inst));
        self.changed = true;
    }

    /// The register that stands for this one after all merges.
    pub(super) fn leader(&self, mut reg: Reg) -> Reg {
        while let Some(next) = self.merged_into[reg] {
            reg = next;
        }
        reg
    }

    /// Makes an instruction read no register that has been merged away.
    pub(super) fn rename_merged(&self, func: &mut Function, inst: InstId) {
        if self.dropped.is_empty() {
            return;
        }
        let mut is_stale = false;
        func.for_each_use(&func[inst], |reg, _| is_stale |= self.merged_into[reg].is_some());
        if is_stale {
            func.map_inst_trees(inst, |func, tree| {
                func.rewrite(tree, &mut |func, node| func.as_reg(node).map_or(node, |reg| func.reg(self.leader(reg))))
            });
        }
    }

    /// Completes the edits, and returns whether there were any.
    pub(super) fn finish(self, func: &mut Function) -> bool {
        let mut edits = EditCursor::default();
        for (reg, inst) in &self.followers {
            match self.definition(self.leader(*reg)) {
                Some(definition) => edits.insert_after(func, definition, inst.clone()),
                None => edits.prepend(func, func.entry(), inst.clone()),
            };
        }
        edits.apply(func);
        if !self.dropped.is_empty() {
            let insts: Vec<InstId> = func.all_insts().map(|(_, inst)| inst).collect();
            insts.into_iter().for_each(|inst| self.rename_merged(func, inst));
            self.dropped.iter().for_each(|&inst| func.free_inst(inst));
        }
        self.changed
    }
}
