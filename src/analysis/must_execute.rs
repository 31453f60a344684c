//! Must-execute: the code that is certain to run once its loop has been entered. An operation that can
//! fail may leave a loop only from there.
//!
//! ```text
//! loop:  %a = sdiv %x, %y         ; must execute
//!        branch %c, then, next
//! then:  %b = sdiv %x, %z         ; need not: a branch may skip it
//! next:  call @log()              ; must execute
//!        %d = sdiv %y, %z         ; need not: the call may not return
//! ```
//!
//! One sweep takes each loop's blocks in the forest's order. A block must execute if nothing before it
//! may stop, spin for ever, jump over it or go back to the header.

use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::rtl::{BlockId, Function, IdMap, Inst, InstId};

/// What may keep control from reaching a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// This terminator may go another way.
    Guard(InstId),
    /// This instruction may not fall through.
    Stop(InstId),
    /// The cycle through the block that this terminator ends is not known to end.
    Cycle(InstId),
}

impl Obstacle {
    pub(crate) fn culprit(self) -> InstId {
        let (Obstacle::Guard(inst) | Obstacle::Stop(inst) | Obstacle::Cycle(inst)) = self;
        inst
    }

    /// The reason in words.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Obstacle::Guard(_) => "a branch may skip it",
            Obstacle::Stop(_) => "an instruction before it may not return",
            Obstacle::Cycle(_) => "a cycle before it is not known to end",
        }
    }
}

/// Whether control may fail to reach the next instruction, other than by an error.
pub(crate) fn may_stop(inst: &Inst) -> bool {
    inst.precise || inst.effects().is_some_and(|effects| !effects.falls_through())
}

/// What a stretch of a loop may do instead of going on to the next block in order.
#[derive(Clone, Copy, Default)]
struct Detours {
    /// The edges that lead least and most far in the forest's order, each with its target's place.
    nearest: Option<(u32, InstId)>,
    furthest: Option<(u32, InstId)>,
    /// The first instruction that may stop, or cycle that may not end.
    stall: Option<Obstacle>,
    /// The first instruction that may stop.
    stop: Option<InstId>,
    has_io: bool,
}

impl Detours {
    fn add_edge(&mut self, edge: (u32, InstId)) {
        if self.nearest.is_none_or(|known| edge.0 < known.0) {
            self.nearest = Some(edge);
        }
        if self.furthest.is_none_or(|known| edge.0 > known.0) {
            self.furthest = Some(edge);
        }
    }

    /// What may keep a trip that began at place `header` from getting to place `place`.
    fn obstacle(&self, header: u32, place: u32) -> Option<Obstacle> {
        let goes_back = self.nearest.filter(|edge| edge.0 <= header);
        let jumps_over = self.furthest.filter(|edge| edge.0 > place);
        goes_back.or(jumps_over).map(|edge| Obstacle::Guard(edge.1)).or(self.stall)
    }
}

/// The obstacles in every loop of a function.
pub(crate) struct MustExecute {
    /// Before the start of each block, on the first trip of its innermost loop.
    blocks: IdMap<BlockId, Option<Obstacle>>,
    /// Before each loop, on the first trip of the loop around it.
    entries: IdMap<LoopId, Option<Obstacle>>,
    first_stop: IdMap<BlockId, Option<InstId>>,
    stops: IdMap<LoopId, Option<InstId>>,
}

impl MustExecute {
    /// Takes time in proportion to the code in loops.
    pub(crate) fn new(func: &Function, Flow { cfg, loops, .. }: &Flow) -> MustExecute {
        let mut this = MustExecute {
            blocks: IdMap::filled(func.block_bound(), None),
            entries: IdMap::filled(loops.len(), None),
            first_stop: IdMap::filled(func.block_bound(), None),
            stops: IdMap::filled(loops.len(), None),
        };
        let mut summaries = IdMap::filled(loops.len(), Detours::default());
        for id in loops.all().rev() {
            let (blocks, header) = (loops.blocks(id), loops.place(loops.header(id)));
            // `outer` leaves out the edges that stay in the loop.
            let (mut seen, mut outer, mut index) = (Detours::default(), Detours::default(), 0);
            while let Some(&block) = blocks.get(index) {
                let terminator = func.terminator(block);
                if loops.is_irreducible_entry(block) {
                    seen.stall.get_or_insert(Obstacle::Cycle(terminator));
                }
                let obstacle = seen.obstacle(header, loops.place(block));
                let mut add_edge = |edge: (u32, InstId)| {
                    seen.add_edge(edge);
                    if !(header..header + blocks.len() as u32).contains(&edge.0) {
                        outer.add_edge(edge);
                    }
                };
                if let Some(inner) = loops.loop_of(block).filter(|&inner| inner != id) {
                    let summary = summaries[inner];
                    summary.nearest.into_iter().chain(summary.furthest).for_each(add_edge);
                    (seen.stall, seen.stop) = (seen.stall.or(summary.stall), seen.stop.or(summary.stop));
                    seen.has_io |= summary.has_io;
                    this.entries[inner] = obstacle;
                    index += loops.blocks(inner).len();
                    continue;
                }
                cfg.succs(block).iter().for_each(|&next| add_edge((loops.place(next), terminator)));
                this.blocks[block] = obstacle;
                this.first_stop[block] = func[block].insts.iter().copied().find(|&inst| may_stop(&func[inst]));
                seen.stop = seen.stop.or(this.first_stop[block]);
                seen.stall = seen.stall.or(this.first_stop[block].map(Obstacle::Stop));
                seen.has_io = seen.has_io || func[block].insts.iter().any(|&inst| is_io(func, &func[inst]));
                index += 1;
            }
            let ends = func[blocks[0]].hints.must_progress && !seen.has_io && outer.furthest.is_some();
            let endless = (!ends).then_some(Obstacle::Cycle(func.terminator(blocks[0])));
            summaries[id] =
                Detours { nearest: outer.nearest, furthest: outer.furthest, stall: seen.stall.or(endless), ..seen };
            this.stops[id] = seen.stop;
        }
        this
    }

    /// What may keep the first trip of the block's innermost loop from reaching its start.
    pub(crate) fn before_block(&self, block: BlockId) -> Option<Obstacle> {
        self.blocks[block]
    }

    /// An instruction in the loop that may not fall through.
    pub(crate) fn stop_in(&self, id: LoopId) -> Option<InstId> {
        self.stops[id]
    }

    /// Whether an instruction in the loop, or in a loop inside it, runs whenever the loop is entered.
    pub(crate) fn holds_for(&self, flow: &Flow, chains: &Chains, inst: InstId, id: LoopId) -> bool {
        let Some(block) = chains.block_of(inst) else { return false };
        let follows_stop = self.first_stop[block].is_some_and(|stop| chains.position(stop) < chains.position(inst));
        !follows_stop && self.reaches(flow, block, id)
    }

    /// Whether the start of a block in the loop, or in a loop inside it, is reached whenever the loop is entered.
    pub(crate) fn reaches(&self, flow: &Flow, block: BlockId, id: LoopId) -> bool {
        let mut inner = flow.loops.ancestors(flow.loops.loop_of(block)).take_while(|&inner| inner != id);
        self.blocks[block].is_none() && inner.all(|inner| self.entries[inner].is_none())
    }
}

/// Whether the instruction has an effect that lets a loop run for ever.
fn is_io(func: &Function, inst: &Inst) -> bool {
    inst.effects().is_some_and(|effects| effects.is_observable())
        || inst.any_tree(|tree| func.has_volatile(tree))
        || func.store_of(inst).is_some_and(|(store, _)| func[store.mem].volatile)
}
