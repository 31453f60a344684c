//! Builds the chains.
//!
//! One walk settles every use that follows a definition in its own block, or that a register's
//! only definition dominates: nearly all. For each other lane, a backward search finds the blocks
//! where it is live, and one forward sweep over those places its merges. A loop header needs one
//! just when the loop writes the lane, so nothing is iterated.

use std::sync::OnceLock;

use super::chains::{Chains, Def, NO_ROW, Row, Use, Value, ValueId};
use crate::cfg::Flow;
use crate::rtl::{BlockId, Dest, Function, Id, IdLists, IdMap, InstId, Reg};

const NO_VALUE: ValueId = ValueId(u32::MAX);

/// The writes of one lane of one register.
#[derive(Clone, Copy)]
struct Writes {
    /// The latest in the walk; each links to the one before it.
    last: ValueId,
    count: u32,
}

/// A use that sees a value from another block.
#[derive(Clone, Copy)]
struct Open {
    lane_key: u32,
    index: u32,
    block: BlockId,
}

/// What the lane being worked on does in one block. Stale unless `lane_key` is its key.
#[derive(Clone, Copy)]
struct Passage {
    lane_key: usize,
    live_in: bool,
    at_start: ValueId,
    last_written: ValueId,
}

const NO_PASSAGE: Passage =
    Passage { lane_key: usize::MAX, live_in: false, at_start: NO_VALUE, last_written: NO_VALUE };

struct Builder<'a> {
    func: &'a Function,
    flow: &'a Flow,
    chains: Chains,
    lane_shift: u32,
    writes: Vec<Writes>,
    earlier_write: Vec<ValueId>,
    passages: IdMap<BlockId, Passage>,
    live_blocks: Vec<BlockId>,
    /// Falling.
    written_places: Vec<u32>,
    merges: Vec<(BlockId, ValueId)>,
}

impl Chains {
    /// Builds the chains of a verified function. The time is linear in its size, plus the number of
    /// blocks through which each register that is set more than once is live.
    pub fn new(func: &Function, flow: &Flow) -> Chains {
        let lane_shift = if func.has_lane_regs() { 2 } else { 0 };
        let size = func.inst_count() + 1;
        let chains = Chains {
            rows: Vec::with_capacity(size),
            row_of: IdMap::filled(func.inst_bound(), NO_ROW),
            uses: Vec::with_capacity(size * 2),
            values: Vec::with_capacity(size + size / 4),
            input_starts: Vec::with_capacity(size / 4),
            inputs: Vec::with_capacity(size / 2),
            returns_twice: false,
            merges: IdLists::group(0, std::iter::empty()),
            ssa: IdMap::filled(func.reg_bound(), None),
            users: OnceLock::new(),
        };
        let mut builder = Builder {
            func,
            flow,
            chains,
            lane_shift,
            writes: vec![Writes { last: NO_VALUE, count: 0 }; func.reg_bound() << lane_shift],
            earlier_write: Vec::with_capacity(size),
            passages: IdMap::filled(func.block_bound(), NO_PASSAGE),
            live_blocks: Vec::new(),
            written_places: Vec::new(),
            merges: Vec::with_capacity(size / 4),
        };
        builder.chains.input_starts.push(0);
        let mut open = builder.walk();
        open.retain(|read| !builder.settle_by_dominance(read));
        open.sort_unstable_by_key(|read| u64::from(read.lane_key) << 32 | u64::from(read.index));
        open.chunk_by(|a, b| a.lane_key == b.lane_key).for_each(|reads| builder.settle_by_search(reads));
        builder.chains.merges = IdLists::group(func.block_bound(), builder.merges.iter().copied());
        builder.chains
    }
}

/// Recording.
impl Chains {
    #[inline(always)]
    fn add_row(&mut self, inst: InstId, block: BlockId) {
        self.row_of[inst] = self.rows.len() as u32;
        self.rows.push(Row { inst, block, first_use: self.uses.len() as u32, first_value: self.values.len() as u32 });
    }

    /// `start` is the first value of the block.
    #[inline(always)]
    fn add_use(&mut self, read: Use, key: usize, (block, start): (BlockId, u32), open: &mut Vec<Open>) {
        // `NO_VALUE` wraps round to come before all.
        if read.value.0.wrapping_add(1) <= start {
            open.push(Open { lane_key: key as u32, index: self.uses.len() as u32, block });
        }
        self.uses.push(read);
    }

    #[inline(always)]
    fn add_write(&mut self, value: Value, writes: &mut Writes, earlier_write: &mut Vec<ValueId>) {
        earlier_write.push(writes.last);
        *writes = Writes { last: ValueId::new(self.values.len()), count: writes.count + 1 };
        self.values.push(value);
    }
}

/// Records instructions as long as they only read and set a few scalars, and returns the rest. Most of
/// the time for chains goes here, and as a function apart it keeps its tables in registers.
#[inline(never)]
fn record_usual<'a>(
    func: &Function,
    mut insts: &'a [InstId],
    place: (BlockId, u32),
    chains: &mut Chains,
    writes: &mut [Writes],
    earlier_write: &mut Vec<ValueId>,
    open: &mut Vec<Open>,
) -> &'a [InstId] {
    while let Some((&id, rest)) = insts.split_first() {
        let inst = &func[id];
        let Some([first, second]) = func.scalar_uses(inst) else { break };
        chains.add_row(id, place.0);
        for &reg in first {
            chains.add_use(Use { reg, lane: 0, value: writes[reg.index()].last }, reg.index(), place, open);
        }
        if let Some((reg, _)) = inst.as_set() {
            let writes = &mut writes[reg.index()];
            chains.add_write(Value { reg, lane: 0, def: Def::Inst(id), block: place.0 }, writes, earlier_write);
            chains.ssa[reg] = (writes.count == 1).then_some(writes.last);
        } else {
            for &reg in second {
                chains.add_use(Use { reg, lane: 0, value: writes[reg.index()].last }, reg.index(), place, open);
            }
        }
        insts = rest;
    }
    insts
}

impl Builder<'_> {
    /// Records every use and definition, and returns the uses that see a value from another block.
    fn walk(&mut self) -> Vec<Open> {
        let (func, flow) = (self.func, self.flow);
        let only_scalar_pseudos = self.lane_shift == 0 && !func.has_hard_regs();
        let mut open = Vec::with_capacity(func.inst_count());
        for &block in flow.loops.order() {
            let (place, mut rest) = ((block, self.chains.values.len() as u32), &func[block].insts[..]);
            loop {
                if only_scalar_pseudos {
                    rest = record_usual(
                        func,
                        rest,
                        place,
                        &mut self.chains,
                        &mut self.writes,
                        &mut self.earlier_write,
                        &mut open,
                    );
                }
                let Some((&id, later)) = rest.split_first() else { break };
                self.record_any(id, place, &mut open);
                rest = later;
            }
        }
        let chains = &mut self.chains;
        let (first_use, first_value) = (chains.uses.len() as u32, chains.values.len() as u32);
        chains.rows.push(Row { first_use, first_value, ..chains.rows[0] });
        open
    }

    fn record_any(&mut self, id: InstId, (block, start): (BlockId, u32), open: &mut Vec<Open>) {
        let Builder { func, chains, writes, earlier_write, lane_shift, .. } = self;
        let (inst, key) = (&func[id], |reg: Reg, lane: u8| reg.index() << *lane_shift | usize::from(lane));
        chains.add_row(id, block);
        chains.returns_twice |= inst.effects().is_some_and(|effects| effects.returns_twice);
        func.for_each_use(inst, |reg, lanes| {
            for lane in lanes.iter() {
                chains.add_use(
                    Use { reg, lane, value: writes[key(reg, lane)].last },
                    key(reg, lane),
                    (block, start),
                    open,
                );
            }
        });
        func.for_each_write(inst, |reg, lanes| {
            for lane in lanes.iter() {
                let value = Value { reg, lane, def: Def::Inst(id), block };
                chains.add_write(value, &mut writes[key(reg, lane)], earlier_write);
            }
        });
        inst.for_each_dest(|dest| {
            let Some(reg) = dest.reg() else { return };
            let once = (0..func[reg].mode().lanes()).all(|lane| writes[key(reg, lane)].count == 1);
            let is_ssa = once && matches!(dest, Dest::Reg(_)) && !func[reg].is_hard();
            chains.ssa[reg] = is_ssa.then_some(writes[key(reg, 0)].last);
        });
    }

    fn add_value(&mut self, reg: Reg, lane: u8, def: Def, block: BlockId) -> ValueId {
        let chains = &mut self.chains;
        let inputs = if def == Def::Merge { self.flow.cfg.preds(block).len() } else { 0 };
        chains.inputs.resize(chains.inputs.len() + inputs, NO_VALUE);
        chains.input_starts.push(chains.inputs.len() as u32);
        chains.values.push(Value { reg, lane, def, block });
        ValueId::new(chains.values.len() - 1)
    }

    /// Settles a use of a lane that is never written, or written once in a dominating block.
    #[inline(always)]
    fn settle_by_dominance(&mut self, read: &Open) -> bool {
        let Writes { last, count } = self.writes[read.lane_key as usize];
        if count == 0 {
            self.settle_on_entry(read);
        }
        // A block's dominators come before it, so the walk has already given the use that value.
        let dominates = |home: BlockId| home != read.block && self.flow.doms.dominates(home, read.block);
        count == 0 || count == 1 && dominates(self.chains[last].block)
    }

    fn settle_on_entry(&mut self, read: &Open) {
        let reg = self.chains.uses[read.index as usize].reg;
        if self.writes[read.lane_key as usize].last == NO_VALUE {
            let first_key = reg.index() << self.lane_shift;
            let mut never_set = !self.func[reg].is_hard();
            for lane in 0..self.func[reg].mode().lanes() {
                if self.writes[first_key + usize::from(lane)].count == 0 {
                    self.writes[first_key + usize::from(lane)].last =
                        self.add_value(reg, lane, Def::Entry, self.func.entry());
                } else {
                    never_set = false;
                }
            }
            self.chains.ssa[reg] = never_set.then_some(self.writes[first_key].last);
        }
        self.chains.uses[read.index as usize].value = self.writes[read.lane_key as usize].last;
    }

    fn passage(&mut self, lane_key: usize, block: BlockId) -> &mut Passage {
        let passage = &mut self.passages[block];
        if passage.lane_key != lane_key {
            *passage = Passage { lane_key, ..NO_PASSAGE };
        }
        passage
    }

    fn value_at_end(&self, block: BlockId) -> ValueId {
        let passage = &self.passages[block];
        if passage.last_written == NO_VALUE { passage.at_start } else { passage.last_written }
    }

    /// Settles the open uses of one lane.
    fn settle_by_search(&mut self, open: &[Open]) {
        let (Flow { cfg, loops, .. }, key) = (self.flow, open[0].lane_key as usize);
        let Use { reg, lane, .. } = self.chains.uses[open[0].index as usize];
        self.chains.ssa[reg] = None;
        if let [read] = open
            && self.settle_phi_register(read)
        {
            return;
        }
        self.find_live_blocks(key, open);

        let first_merge = self.merges.len();
        for index in 0..self.live_blocks.len() {
            let block = self.live_blocks[index];
            let forward = cfg.preds(block).iter().filter(|&&pred| loops.place(pred) < loops.place(block));
            let mut arriving = forward.map(|&pred| self.value_at_end(pred));
            let first = arriving.next();
            let agreed = arriving.all(|value| Some(value) == first);
            self.passages[block].at_start = match first {
                None => self.add_value(reg, lane, Def::Entry, block),
                Some(value) if agreed && !self.may_change_around(block) => value,
                Some(_) => {
                    let merge = self.add_value(reg, lane, Def::Merge, block);
                    self.merges.push((block, merge));
                    merge
                }
            };
        }

        let first_other = self.chains.values.len() + 1 - self.chains.input_starts.len();
        for &(block, merge) in &self.merges[first_merge..] {
            let start = self.chains.input_starts[merge.index() - first_other] as usize;
            for (offset, &pred) in cfg.preds(block).iter().enumerate() {
                self.chains.inputs[start + offset] = self.value_at_end(pred);
            }
        }
        for read in open {
            self.chains.uses[read.index as usize].value = self.passages[read.block].at_start;
        }
    }

    /// Settles the only open use of a lane that each predecessor writes once, and no other block does.
    fn settle_phi_register(&mut self, read: &Open) -> bool {
        const MOST_PREDS: usize = 6;
        let (Writes { last, count }, preds) = (self.writes[read.lane_key as usize], self.flow.cfg.preds(read.block));
        if count as usize != preds.len() || !(2..=MOST_PREDS).contains(&preds.len()) {
            return false;
        }
        let (chains, mut inputs, mut write) = (&mut self.chains, [NO_VALUE; MOST_PREDS], last);
        while write != NO_VALUE {
            match preds.iter().position(|&pred| pred == chains[write].block) {
                Some(index) if inputs[index] == NO_VALUE => inputs[index] = write,
                _ => return false,
            }
            write = self.earlier_write[write.index()];
        }
        let merge = ValueId::new(chains.values.len());
        chains.values.push(Value { def: Def::Merge, block: read.block, ..chains[last] });
        inputs[..preds.len()].iter().for_each(|&input| chains.inputs.push(input));
        chains.input_starts.push(chains.inputs.len() as u32);
        chains.uses[read.index as usize].value = merge;
        self.merges.push((read.block, merge));
        true
    }

    /// Notes where the lane is written, and lists in order the blocks at whose start it is live.
    fn find_live_blocks(&mut self, key: usize, open: &[Open]) {
        let Flow { cfg, loops, .. } = self.flow;
        self.written_places.clear();
        let mut write = self.writes[key].last;
        while write != NO_VALUE {
            let block = self.chains[write].block;
            if self.passage(key, block).last_written == NO_VALUE {
                self.passages[block].last_written = write;
                self.written_places.push(loops.place(block));
            }
            write = self.earlier_write[write.index()];
        }

        self.live_blocks.clear();
        for read in open {
            self.mark_live(key, read.block);
        }
        let mut searched = 0;
        while let Some(&block) = self.live_blocks.get(searched) {
            searched += 1;
            for &pred in cfg.preds(block) {
                if self.passage(key, pred).last_written == NO_VALUE {
                    self.mark_live(key, pred);
                }
            }
        }
        self.live_blocks.sort_unstable_by_key(|&block| loops.place(block));
    }

    fn mark_live(&mut self, key: usize, block: BlockId) {
        if !std::mem::replace(&mut self.passage(key, block).live_in, true) {
            self.live_blocks.push(block);
        }
    }

    /// Whether a cycle that closes at this block may write the lane.
    fn may_change_around(&self, block: BlockId) -> bool {
        let loops = &self.flow.loops;
        loops.is_irreducible_entry(block)
            || loops.headed_by(block).is_some_and(|id| {
                let start = loops.place(block);
                let later = self.written_places.partition_point(|&place| place >= start);
                later > 0 && self.written_places[later - 1] < start + loops.blocks(id).len() as u32
            })
    }
}
