//! Traces instructions and loops back to the input, through passes that move, copy and rebuild them.
//!
//! Each input instruction gets its number as its tag, which passes keep. A loop is known by its
//! header; one with a new header belongs to the input loop that its branches came from.

use crate::cfg::{Flow, LoopId};
use crate::passes::Remark;
use crate::rtl::{BlockId, Function, HashMap, HashSet, IdMap, InstId, NameId, Origin, Reg};

pub(super) struct Lineage {
    /// Of the input.
    pub flow: Flow,
    /// For each tag less one: the input's instruction, its innermost loop, and its own tag.
    sources: Vec<(InstId, Option<LoopId>, u32)>,
    headers: HashMap<BlockId, LoopId>,
    /// What was in each loop just before selection, which hides loads inside other instructions:
    /// the input's loop, whether this is a remainder or fallback of it, and the tag.
    residents: HashSet<(LoopId, bool, u32)>,
    /// The source's words for each register that an instruction of the input has set.
    subjects: IdMap<Reg, Option<NameId>>,
}

impl Lineage {
    /// Tags the instructions of an input function.
    pub fn new(func: &mut Function) -> Lineage {
        let flow = Flow::new(func);
        let sources: Vec<_> =
            func.all_insts().map(|(block, inst)| (inst, flow.loops.loop_of(block), func[inst].origin.tag)).collect();
        sources.iter().zip(1..).for_each(|(&(inst, ..), tag)| func[inst].origin.tag = tag);
        let headers = flow.loops.all().map(|id| (flow.loops.header(id), id)).collect();
        let mut lineage = Lineage { flow, sources, headers, residents: HashSet::default(), subjects: IdMap::default() };
        lineage.observe(func);
        lineage
    }

    fn source(&self, origin: Origin) -> Option<&(InstId, Option<LoopId>, u32)> {
        self.sources.get((origin.tag as usize).checked_sub(1)?)
    }

    /// The input's instruction that something came from.
    pub fn instruction(&self, origin: Origin) -> Option<InstId> {
        self.source(origin).map(|&(inst, ..)| inst)
    }

    /// The innermost loop around that instruction.
    pub fn home(&self, origin: Origin) -> Option<LoopId> {
        self.source(origin)?.1
    }

    /// The origin with the tag that the input gave it.
    pub fn untagged(&self, origin: Origin) -> Origin {
        Origin { tag: self.source(origin).map_or(0, |&(.., tag)| tag), ..origin }
    }

    /// Learns the loops of a later version of the function.
    pub fn observe(&mut self, func: &Function) {
        if self.flow.loops.is_empty() {
            return;
        }
        for (_, inst) in func.all_insts() {
            let origin = func[inst].origin;
            if let Some((reg, _)) = func[inst].as_set().filter(|_| self.instruction(origin) == Some(inst)) {
                self.subjects[reg] = origin.subject;
            }
        }
        let flow = Flow::new(func);
        for id in flow.loops.all() {
            if self.headers.contains_key(&flow.loops.header(id)) {
                continue;
            }
            // A loop also holds what came out of its inner loops, so the outermost home is the one.
            let outermost = |insts: &mut dyn Iterator<Item = InstId>| {
                insts.filter_map(|inst| self.home(func[inst].origin)).min_by_key(|&home| self.flow.loops.depth(home))
            };
            let leaves = |&block: &BlockId| flow.cfg.succs(block).iter().any(|&next| !flow.loops.contains(id, next));
            let found = outermost(&mut flow.loops.own_blocks(id).filter(leaves).map(|block| func.terminator(block)))
                .or_else(|| {
                    outermost(&mut flow.loops.own_blocks(id).flat_map(|block| func[block].insts.iter().copied()))
                });
            self.headers.extend(found.map(|original| (flow.loops.header(id), original)));
        }
        if !func.selected {
            let residents = func.all_insts().filter_map(|(block, inst)| {
                let header = flow.loops.header(flow.loops.loop_of(block)?);
                Some((self.original(header)?, func[header].hints.secondary, func[inst].origin.tag))
            });
            self.residents = residents.collect();
        }
    }

    /// Whether the passes before selection left an instruction in a main or a secondary version of a loop.
    pub fn stayed_until_selection(&self, id: LoopId, secondary: bool, tag: u32) -> bool {
        self.residents.contains(&(id, secondary, tag))
    }

    /// The source's words for the value of a register, in any version of the function.
    pub fn subject_of(&self, reg: Reg) -> Option<NameId> {
        self.subjects[reg]
    }

    /// The input's loop that the loop with this header came from.
    pub fn original(&self, header: BlockId) -> Option<LoopId> {
        self.headers.get(&header).copied()
    }

    /// The input's loop that a remark is about.
    pub fn loop_of(&self, remark: &Remark) -> Option<LoopId> {
        let site = remark.site.as_ref()?;
        self.original(site.header).or_else(|| self.home(remark.inst.as_ref().map_or(site.origin, |inst| inst.origin)))
    }
}
