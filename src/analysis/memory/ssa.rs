//! Memory SSA: the one answer to "what may have written this?".
//!
//! All of memory is one variable. Each instruction that may write makes a new *version* of it, and
//! where different versions meet there is a phi. A query walks back from version to version, so it
//! never looks at a block or an instruction that writes nothing:
//!
//! ```text
//! entry:  %a = load [%p]       ; reads version 0
//!         branch %c, then, join
//! then:   store [%q], 1        ; makes 1
//! join:                        ; phi(0, 1) makes 2
//!         %b = load [%p]       ; reads 2, so only the store can make %b differ from %a
//! ```
//!
//! The phi of a loop stands for every write in the loop. A [`MemoryIndex`](super::MemoryIndex) sorts
//! those by address, so that asking about each of a loop's loads does not walk them all again.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};

use super::index::Sides;
use super::{Alias, Location, writes_unnamed};
use crate::analysis::must_execute::may_stop;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::Chains;
use crate::rtl::{BlockId, Function, IdMap, Inst, InstId, InstKind, Object};

/// The most writes and inputs of phis examined between two accesses.
const MOST_VERSIONS: usize = 96;
/// The most accesses and blocks examined after a store.
const MOST_LATER_ACCESSES: usize = 64;

/// One state of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    Entry,
    /// After the access with this index.
    Write(u32),
    Phi(BlockId),
}

/// A place at which memory has one version.
#[derive(Clone, Copy)]
pub(crate) enum Point {
    /// An access: after it as the start of a path, and before it as the end.
    At(InstId),
    Start(BlockId),
    End(BlockId),
}

/// An instruction that may write memory, read it, or let the caller see it.
#[derive(Clone, Copy, Debug)]
pub(super) struct MemoryAccess {
    pub(super) position: u32,
    pub(super) inst: InstId,
    writes: bool,
    before: Version,
}

#[derive(Clone, Debug)]
struct BlockMemory {
    accesses: Range<usize>,
    at_end: Version,
}

/// The part of a [`MemorySsa`] that outlives a pass.
#[derive(Debug)]
pub(crate) struct MemoryTables {
    /// By position.
    pub(super) accesses: Vec<MemoryAccess>,
    blocks: IdMap<BlockId, BlockMemory>,
    pub(super) index: OnceLock<Arc<Sides>>,
}

fn is_access(func: &Function, inst: &Inst) -> bool {
    inst.precise
        || match inst.as_set() {
            Some((_, src)) => func.has_load(src),
            None if inst.is_terminator() => {
                matches!(inst.kind, InstKind::Return(_)) || inst.any_tree(|tree| func.has_load(tree))
            }
            None => true,
        }
}

impl MemoryTables {
    pub(crate) fn new(func: &Function, Flow { cfg, loops, .. }: &Flow, chains: &Chains) -> MemoryTables {
        let mut blocks = IdMap::filled(func.block_bound(), BlockMemory { accesses: 0..0, at_end: Version::Entry });
        let mut accesses = Vec::new();
        let mut loop_writes = IdMap::filled(loops.len(), false);
        for &block in loops.order() {
            let first = accesses.len();
            for &inst in func[block].insts.iter().filter(|&&inst| is_access(func, &func[inst])) {
                let writes = func.store_of(&func[inst]).is_some() || writes_unnamed(&func[inst]);
                accesses.push(MemoryAccess { position: chains.position(inst), inst, writes, before: Version::Entry });
            }
            blocks[block].accesses = first..accesses.len();
            if accesses[first..].iter().any(|access| access.writes) {
                for id in loops.ancestors(loops.loop_of(block)) {
                    if std::mem::replace(&mut loop_writes[id], true) {
                        break;
                    }
                }
            }
        }
        // As for a register, a header needs a phi just when its loop writes, so nothing is iterated.
        for &block in loops.order() {
            let preds = cfg.preds(block);
            let mut version = preds.first().map_or(Version::Entry, |&pred| blocks[pred].at_end);
            let differs = |&pred: &BlockId| loops.place(pred) < loops.place(block) && blocks[pred].at_end != version;
            let may_change_around =
                loops.is_irreducible_entry(block) || loops.headed_by(block).is_some_and(|id| loop_writes[id]);
            if may_change_around || preds.iter().any(differs) {
                version = Version::Phi(block);
            }
            for index in blocks[block].accesses.clone() {
                accesses[index].before = version;
                if accesses[index].writes {
                    version = Version::Write(index as u32);
                }
            }
            blocks[block].at_end = version;
        }
        MemoryTables { accesses, blocks, index: OnceLock::new() }
    }
}

/// The versions of memory in one function. Addresses are read when a query needs them, so it sees those
/// that a pass has rewritten meanwhile.
pub(crate) struct MemorySsa<'a> {
    pub(crate) alias: Alias<'a>,
    pub(super) tables: Arc<MemoryTables>,
}

impl<'a> MemorySsa<'a> {
    pub(crate) fn new(alias: Alias<'a>, tables: Arc<MemoryTables>) -> MemorySsa<'a> {
        MemorySsa { alias, tables }
    }

    /// The block of an access, and its index.
    fn find(&self, inst: InstId) -> Option<(BlockId, usize)> {
        let chains = self.alias.chains;
        let index = self.tables.accesses.binary_search_by_key(&chains.position(inst), |access| access.position);
        chains.block_of(inst).zip(index.ok())
    }

    /// Whether something may write a location after the access `from` and before the access `to`, which
    /// `from` dominates.
    pub(crate) fn is_written_between(&self, func: &Function, at: &Location, from: InstId, to: InstId) -> bool {
        let Some(reader) = self.alias.chains.block_of(to) else { return true };
        self.is_written_from(func, at, Point::At(from), Point::At(to), reader)
    }

    /// The same between any two points, of which the first dominates the second. The location's facts are those of an
    /// access in the block `reader`, which is at the second point or after it in the same trip.
    pub(crate) fn is_written_from(
        &self,
        func: &Function,
        at: &Location,
        from: Point,
        to: Point,
        reader: BlockId,
    ) -> bool {
        let may_write = |inst: &Inst, within| self.alias.may_write(func, inst, at, within);
        !at.mem.read_only && self.any_write_between(func, [from, to], reader, may_write)
    }

    /// The same for all that the call `to` reads.
    pub(crate) fn is_fed_between(&self, func: &Function, from: InstId, to: InstId) -> bool {
        let Some(reader) = self.alias.chains.block_of(to) else { return true };
        let may_feed = |inst: &Inst, _| self.alias.may_feed(func, inst, &func[to]);
        self.any_write_between(func, [Point::At(from), Point::At(to)], reader, may_feed)
    }

    /// The block of a point, and the version there.
    fn version_at(&self, point: Point, is_start_of_path: bool) -> Option<(BlockId, Version)> {
        let MemoryTables { accesses, blocks, .. } = &*self.tables;
        Some(match point {
            Point::At(inst) => {
                let (block, index) = self.find(inst)?;
                let has_written = is_start_of_path && accesses[index].writes;
                (block, if has_written { Version::Write(index as u32) } else { accesses[index].before })
            }
            Point::Start(block) => {
                let first = accesses[blocks[block].accesses.clone()].first();
                (block, first.map_or(blocks[block].at_end, |access| access.before))
            }
            Point::End(block) => (block, blocks[block].at_end),
        })
    }

    /// `counts` is given a write, and the innermost loop around both the first point and the reader.
    fn any_write_between(
        &self,
        func: &Function,
        [from, to]: [Point; 2],
        reader: BlockId,
        counts: impl Fn(&Inst, Option<LoopId>) -> bool,
    ) -> bool {
        let (Flow { cfg, loops, .. }, MemoryTables { accesses, blocks, .. }) = (self.alias.flow, &*self.tables);
        let Some(((from_block, goal), (_, last))) = self.version_at(from, true).zip(self.version_at(to, false)) else {
            return true;
        };
        let within = loops.ancestors(loops.loop_of(from_block)).find(|&id| loops.contains(id, reader));
        let mut found: SmallVec<[Version; 16]> = smallvec![last];
        let (mut done, mut work) = (0, 0);
        while let Some(&version) = found.get(done) {
            done += 1;
            let mut follow = |earlier: Version| {
                work += 1;
                if !found.contains(&earlier) {
                    found.push(earlier);
                }
                work <= MOST_VERSIONS
            };
            let is_clear = match version {
                _ if version == goal => true,
                Version::Entry => false,
                Version::Write(index) => {
                    let write = accesses[index as usize];
                    !counts(&func[write.inst], within) && follow(write.before)
                }
                Version::Phi(block) => cfg.preds(block).iter().all(|&pred| follow(blocks[pred].at_end)),
            };
            if !is_clear {
                return true;
            }
        }
        false
    }

    /// Whether every path from a store overwrites its bytes, or ends their life, before they can be
    /// seen. It follows forward edges only, so each register that the address needs keeps its value.
    pub(crate) fn is_never_seen(&self, func: &Function, at: &Location, store: InstId) -> bool {
        let (Flow { cfg, loops, .. }, MemoryTables { accesses, blocks, .. }) = (self.alias.flow, &*self.tables);
        let Some((start, index)) = self.find(store) else { return false };
        let outlives_call = !matches!(at.mem.object, Object::Slot(_));
        let mut found: SmallVec<[BlockId; 16]> = smallvec![start];
        let (mut done, mut work) = (0, 0);
        'paths: while let Some(&block) = found.get(done) {
            done += 1;
            let own = &blocks[block].accesses;
            let first = if block == start { index + 1 } else { own.start };
            let within = loops.loop_of(start).filter(|&id| loops.contains(id, block));
            for access in &accesses[first..own.end] {
                work += 1;
                let inst = &func[access.inst];
                let may_leave = may_stop(inst);
                let returns = matches!(inst.kind, InstKind::Return(_));
                let is_seen_outside = returns && outlives_call || may_leave && (outlives_call || !at.mem.private);
                if work > MOST_LATER_ACCESSES || is_seen_outside || self.alias.may_read(func, inst, at, within) {
                    return false;
                }
                if func.store_of(inst).is_some_and(|(later, _)| self.alias.locate(func, later).covers(at)) {
                    continue 'paths;
                }
            }
            for &next in cfg.succs(block) {
                work += 1;
                if work > MOST_LATER_ACCESSES || loops.place(next) <= loops.place(block) {
                    return false;
                } else if !found.contains(&next) {
                    found.push(next);
                }
            }
        }
        true
    }
}
