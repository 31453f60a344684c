//! Shrink-wrapping: a path that returns early, and needs no frame on the way, runs without one.
//!
//! ```text
//! f:  push rbx                     f:  test rdi, rdi
//!     mov rbx, rdi                     je early
//!     test rbx, rbx                    push rbx
//!     je out               =>          mov rbx, rdi
//!     call g                           call g
//!     ...                              ...
//! out:  pop rbx                        pop rbx
//!     ret                              ret
//!                                  early:  ret
//! ```
//!
//! The first blocks are copied as a tree. Each leaf either leaves the function, or makes the frame and goes on
//! in the original blocks. This happens after allocation, and [`places`] keeps what the allocator has put in
//! preserved registers and spill slots elsewhere until then.

mod places;

use regalloc2::{Allocation, Block, Edit, Function as _, Inst, InstOrEdit, Output, PReg, PRegSet};

use self::places::Places;
use super::Unit;
use super::code::{Code, Exit, Kind};
use super::frame::Frame;
use super::layout::Layout;
use crate::rtl::{Function, Scope};

/// The most blocks on a path of the tree, and the most instructions in all of it.
const DEEPEST_PATH: usize = 8;
const LARGEST_TREE: u32 = 48;
/// The most instructions that copies of blocks and of the prologue may add.
const MOST_GROWTH: u32 = 20;
/// The share of the calls that must need no frame. The guard of a loop skips it less often than this.
const LEAST_SHARE: f64 = 0.22;

pub(super) enum Step {
    Copy {
        to: PReg,
        from: PReg,
    },
    /// An instruction, and where its operands are.
    Inst(Inst, Vec<Allocation>),
}

/// A copy of a block that runs without a frame.
pub(super) struct Node {
    pub(super) block: usize,
    pub(super) steps: Vec<Step>,
    /// One for each of the block's targets.
    pub(super) ways: Vec<Way>,
}

pub(super) enum Way {
    Frameless(Node),
    Framed(Entrance),
}

/// Where the frame is made.
#[derive(Clone, PartialEq)]
pub(super) struct Entrance {
    pub(super) block: usize,
    /// The moves that have waited for the frame.
    pub(super) moves: Vec<(Allocation, PReg)>,
}

pub(super) struct ShrinkWrap {
    pub(super) root: Node,
    /// Each differs from the others. The likeliest is first.
    pub(super) entrances: Vec<Entrance>,
}

struct Builder<'a> {
    code: &'a Code,
    allocation: &'a Output,
    layout: &'a Layout,
    room: u32,
}

/// What a tree gains and costs.
#[derive(Default)]
struct Balance {
    /// The chance of returning without a frame, and the extra copies that a call runs on average.
    share: f64,
    copies: f64,
    blocks: Vec<usize>,
    entrances: Vec<(Entrance, f64)>,
}

impl ShrinkWrap {
    pub(super) fn plan(
        unit: &Unit<'_>,
        func: &Function,
        code: &Code,
        allocation: &Output,
        frame: &Frame,
        layout: &Layout,
    ) -> Option<ShrinkWrap> {
        let has_frame = frame.size > unit.registers.entry_depth();
        // Such a prologue uses the scratch register or the unnamed arguments, or is promised on every path.
        let is_fixed = frame.probes.is_some()
            || frame.pointers.realign.is_some()
            || func.signature.variadic
            || frame.signing_key.is_some()
            || unit.globals[func.symbol].attributes.frame_pointer == Scope::All;
        if !has_frame || is_fixed || unit.options.for_size || code.blocks.len() == 1 {
            return None;
        }
        let prologue = frame.saved.len() as u32 + 1;
        for depth in (2..=DEEPEST_PATH).rev() {
            let mut builder = Builder { code, allocation, layout, room: LARGEST_TREE };
            let mut root = builder.node(0, Places::new(&unit.registers, frame.pointers.withheld), depth)?;
            root.drop_unread_copies();
            let mut balance = Balance::default();
            balance.add(code, allocation, &root, 1.0);
            if balance.share < LEAST_SHARE || balance.entrances.is_empty() {
                return None;
            }
            balance.entrances.sort_by(|a, b| b.1.total_cmp(&a.1));
            let entrances: Vec<Entrance> = balance.entrances.into_iter().map(|(entrance, _)| entrance).collect();

            // An original that only the tree led to is dropped.
            let is_kept = layout.reached_from(code, entrances.iter().map(|entrance| entrance.block));
            let size_of = |blocks: &[usize]| blocks.iter().map(|&block| layout.sizes[block]).sum::<u32>();
            let copied = size_of(&balance.blocks);
            balance.blocks.sort_unstable();
            balance.blocks.dedup();
            balance.blocks.retain(|&block| !is_kept[block]);
            let further = entrances[1..].iter().map(|entrance| prologue + entrance.moves.len() as u32 + 1);
            let growth = copied - size_of(&balance.blocks) + further.sum::<u32>();
            if growth <= MOST_GROWTH && balance.copies < balance.share * f64::from(2 * prologue) {
                return Some(ShrinkWrap { root, entrances });
            }
        }
        None
    }
}

impl Builder<'_> {
    /// The copy of a block and of those after it, if some path through them leaves the function.
    fn node(&mut self, block: usize, mut places: Places, depth: usize) -> Option<Node> {
        let (code, layout, own) = (self.code, self.layout, &self.code.blocks[block]);
        if depth == 0 || own.loop_depth > 0 || !matches!(own.exit, Exit::Jump | Exit::Branch | Exit::Leave) {
            return None;
        }
        let room = self.room;
        self.room = room.checked_sub(self.layout.sizes[block])?;
        let node = self.steps(block, &mut places).and_then(|steps| {
            let way = |to: usize| match self.node(to, places.clone(), depth - 1) {
                Some(node) => Way::Frameless(node),
                None => Way::Framed(Entrance { block: to, moves: places.waiting() }),
            };
            let ways: Vec<Way> = layout.targets(code, block).map(way).collect();
            let leaves = own.exit == Exit::Leave || ways.iter().any(|way| matches!(way, Way::Frameless(_)));
            leaves.then_some(Node { block, steps, ways })
        });
        if node.is_none() {
            self.room = room;
        }
        node
    }

    /// The block's instructions and moves, unless one of them needs the frame.
    fn steps(&self, block: usize, places: &mut Places) -> Option<Vec<Step>> {
        let (code, mut steps) = (self.code, Vec::new());
        for step in self.allocation.block_insts_and_edits(code, Block::new(block)) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => places.moved(from, to, &mut steps)?,
                InstOrEdit::Inst(inst) if code.needs_frame(inst) => return None,
                InstOrEdit::Inst(inst) => {
                    let operands = places.instruction(code, inst, self.allocation.inst_allocs(inst), &mut steps)?;
                    steps.push(Step::Inst(inst, operands));
                }
            }
        }
        Some(steps)
    }
}

impl Node {
    /// Deletes the copies that saved a value which this part of the tree never reads. Returns the registers that
    /// it may read, or `None` for all.
    fn drop_unread_copies(&mut self) -> Option<PRegSet> {
        let mut read = Some(PRegSet::empty());
        for way in &mut self.ways {
            let below = if let Way::Frameless(node) = way { node.drop_unread_copies() } else { None };
            read = read.zip(below).map(|(read, below)| read | below);
        }
        let mut read = read?;
        for place in (0..self.steps.len()).rev() {
            match self.steps[place] {
                Step::Copy { to, .. } if !read.contains(to) => _ = self.steps.remove(place),
                Step::Copy { to, from } => {
                    read.remove(to);
                    read.add(from);
                }
                Step::Inst(_, ref operands) => operands.iter().filter_map(|it| it.as_reg()).for_each(|it| read.add(it)),
            }
        }
        Some(read)
    }
}

impl Balance {
    fn add(&mut self, code: &Code, allocation: &Output, node: &Node, chance: f64) {
        let (block, own) = (Block::new(node.block), &code.blocks[node.block]);
        let added = node.steps.len() as f64 - allocation.block_insts_and_edits(code, block).count() as f64;
        self.copies += chance * added;
        self.blocks.push(node.block);
        if own.exit == Exit::Leave && !matches!(code.insts[code.block_insns(block).last().index()].kind, Kind::Trap) {
            self.share += chance;
        }
        let chances = if own.exit == Exit::Branch { [own.taken, 1.0 - own.taken] } else { [1.0; 2] };
        for (way, share) in node.ways.iter().zip(chances) {
            match way {
                Way::Frameless(next) => self.add(code, allocation, next, chance * share),
                Way::Framed(entrance) => {
                    self.copies += chance * share * entrance.moves.len() as f64;
                    match self.entrances.iter_mut().find(|known| known.0 == *entrance) {
                        Some(known) => known.1 += chance * share,
                        None => self.entrances.push((entrance.clone(), chance * share)),
                    }
                }
            }
        }
    }
}
