//! Builds the chains.
//!
//! One walk settles every use that follows a definition in its own block, or that a register's
//! only definition dominates: nearly all. For each other lane, a backward search finds the blocks
//! where it is live, and one forward sweep over those places its merges. A loop header needs one
//! just when the loop writes the lane, so nothing is iterated.

use std::sync::OnceLock;

use super::chains::{Chains, Def, NO_ROW, Row, Use, Value, ValueId};
use crate::cfg::Flow;
use crate::rtl::{BlockId, Dest, Function, Id, IdLists, IdMap, Reg};

const NO_VALUE: ValueId = ValueId(u32::MAX);

/// The writes of one lane of one register.
#[derive(Clone, Copy)]
struct Writes {
    /// The latest in the walk; each links to the one before it.
    last: ValueId,
    count: u32,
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
            uses: Vec::with_capacity(size * 3 / 2),
            values: Vec::with_capacity(size),
            input_starts: vec![0],
            inputs: Vec::new(),
            merges: IdLists::group(0, std::iter::empty()),
            stable: IdMap::filled(func.reg_bound(), None),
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
            merges: Vec::new(),
        };
        let mut open = builder.walk();
        open.retain(|&(index, block)| !builder.settle_by_dominance(index, block));
        open.sort_unstable_by_key(|&(index, _)| (builder.key_of_use(index), index));
        let mut rest = &open[..];
        while let Some(&(first, _)) = rest.first() {
            let key = builder.key_of_use(first);
            let count = rest.iter().take_while(|read| builder.key_of_use(read.0) == key).count();
            builder.settle_by_search(key, &rest[..count]);
            rest = &rest[count..];
        }
        builder.chains.merges = IdLists::group(func.block_bound(), builder.merges.iter().copied());
        builder.chains
    }
}

impl Builder<'_> {
    fn key_of_use(&self, index: u32) -> usize {
        let Use { reg, lane, .. } = self.chains.uses[index as usize];
        reg.index() << self.lane_shift | usize::from(lane)
    }

    /// Records every use and definition, and returns the uses that see a value from another block.
    fn walk(&mut self) -> Vec<(u32, BlockId)> {
        let Builder { func, flow, chains, lane_shift, writes, earlier_write, .. } = self;
        let key = |reg: Reg, lane: u8| reg.index() << *lane_shift | usize::from(lane);
        let only_scalar_pseudos = *lane_shift == 0 && !func.has_hard_regs();
        let mut open = Vec::with_capacity(func.inst_count());
        for &block in flow.loops.order() {
            let block_start = chains.values.len() as u32;
            for &id in &func[block].insts {
                let inst = &func[id];
                let (first_use, first_value) = (chains.uses.len() as u32, chains.values.len() as u32);
                chains.row_of[id] = chains.rows.len() as u32;
                chains.rows.push(Row { inst: id, block, first_use, first_value });
                func.for_each_use(inst, |reg, lanes| {
                    for lane in lanes.iter() {
                        let value = writes[key(reg, lane)].last;
                        if !(block_start..first_value).contains(&value.0) {
                            open.push((chains.uses.len() as u32, block));
                        }
                        chains.uses.push(Use { reg, lane, value });
                    }
                });
                // The usual instruction, without the general walk.
                if let Some((reg, _)) = inst.as_set().filter(|_| only_scalar_pseudos) {
                    let (writes, value) = (&mut writes[reg.index()], ValueId(first_value));
                    earlier_write.push(writes.last);
                    *writes = Writes { last: value, count: writes.count + 1 };
                    chains.values.push(Value { reg, lane: 0, def: Def::Inst(id), block });
                    chains.stable[reg] = (writes.count == 1).then_some(value);
                    continue;
                }
                func.for_each_write(inst, |reg, lanes| {
                    for lane in lanes.iter() {
                        let writes = &mut writes[key(reg, lane)];
                        earlier_write.push(writes.last);
                        *writes = Writes { last: ValueId::new(chains.values.len()), count: writes.count + 1 };
                        chains.values.push(Value { reg, lane, def: Def::Inst(id), block });
                    }
                });
                inst.for_each_dest(|dest| {
                    let Some(reg) = dest.reg() else { return };
                    let first = writes[key(reg, 0)];
                    let once = (0..func[reg].mode().lanes()).all(|lane| writes[key(reg, lane)].count == 1);
                    let stable = once && matches!(dest, Dest::Reg(_)) && !func[reg].is_hard();
                    chains.stable[reg] = stable.then_some(first.last);
                });
            }
        }
        let (first_use, first_value) = (chains.uses.len() as u32, chains.values.len() as u32);
        chains.rows.push(Row { first_use, first_value, ..chains.rows[0] });
        open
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
    fn settle_by_dominance(&mut self, index: u32, block: BlockId) -> bool {
        let key = self.key_of_use(index);
        let reg = self.chains.uses[index as usize].reg;
        let Writes { last, count } = self.writes[key];
        if count == 0 && last == NO_VALUE {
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
            self.chains.stable[reg] = never_set.then_some(self.writes[first_key].last);
        }
        let value = self.writes[key].last;
        let home = self.chains[value].block;
        self.chains.uses[index as usize].value = value;
        count == 0 || (count == 1 && home != block && self.flow.doms.dominates(home, block))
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
    fn settle_by_search(&mut self, key: usize, open: &[(u32, BlockId)]) {
        let Flow { cfg, loops, .. } = self.flow;
        let Use { reg, lane, .. } = self.chains.uses[open[0].0 as usize];
        self.chains.stable[reg] = None;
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
        for &(index, block) in open {
            self.chains.uses[index as usize].value = self.passages[block].at_start;
        }
    }

    /// Notes where the lane is written, and lists in order the blocks at whose start it is live.
    fn find_live_blocks(&mut self, key: usize, open: &[(u32, BlockId)]) {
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
        for &(_, block) in open {
            self.mark_live(key, block);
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
