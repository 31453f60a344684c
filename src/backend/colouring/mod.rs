//! Register allocation by block frequencies. It reads and writes regalloc2's types, so that crate's checker can prove it.
//!
//! It first makes a *plan*, which is only a wish: where each value should be in a register, and in which. A *walk*
//! through the code then follows the plan as far as each instruction's constraints allow. Only the walk has to be right.
//!
//! | Step | Finds |
//! |---|---|
//! | [`lives`] | where each value is live |
//! | [`webs`] | the values that should share a register and a slot, as the source's variables do |
//! | [`segments`] | the parts of each life, between the instructions that need it in a register |
//! | [`spilling`] | the segments that stay in registers, the most useful first |
//! | [`colours`] | a register for each connected set of those |
//! | [`walk`] | the place of each operand, and the moves |
//! | [`slots`] | a slot for each web that was stored |
//!
//! Integers and floats never compete, so the middle steps run once for each class.

mod colours;
mod cut;
mod lives;
mod parallel_moves;
mod segments;
mod slots;
mod spilling;
mod walk;
mod webs;

use regalloc2::{Allocation, Edit, Inst, Output, PReg, PRegSet, ProgPoint, RegClass, SpillSlot, VReg};

use self::lives::Lives;
use self::segments::Segments;
use self::webs::Webs;
use super::code::Code;
use crate::rtl::{Id, IdMap, dense_id};

dense_id! {
    /// A virtual register.
    Value;
    BlockNumber;
    SegmentId;
}

impl Value {
    fn of(vreg: VReg) -> Value {
        Value::new(vreg.vreg())
    }
}

/// Registers of one class, a bit for each.
type Mask = u64;

/// The registers of a mask, the lowest first.
fn members(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// How much an instruction in some block matters. Costs are multiples of it.
type Weight = i64;

/// The weight of a block that runs once in each call, and what any block adds for the size of its code.
const ONCE: Weight = 256;
const FOR_SIZE: Weight = 4;
/// Estimates give a loop with many exits few trips, though most are never taken. So weights double with each loop around
/// a block, up to this many.
const DEEPEST_DOUBLING: u32 = 4;
/// Sums of this over all instructions do not overflow.
const HEAVIEST: Weight = 1 << 36;

/// What each costs, for each unit of weight. A store is dearest, since a later load must wait for it.
const COPY: Weight = 2;
const MEMORY_OPERAND: Weight = 2;
const RELOAD: Weight = 4;
const STORE: Weight = 5;

/// The registers that may be allocated: those that a call may overwrite, and the others.
#[derive(Clone, Copy)]
pub(super) struct Allocatable {
    pub(super) volatile: PRegSet,
    pub(super) preserved: PRegSet,
}

/// The problem for one class of registers.
struct Problem<'a> {
    code: &'a Code,
    lives: &'a Lives,
    webs: &'a Webs,
    weights: &'a IdMap<BlockNumber, Weight>,
    class: RegClass,
    volatile: Mask,
    usable: Mask,
}

impl Problem<'_> {
    fn mask_of(&self, set: PRegSet) -> Mask {
        mask_of(set, self.class)
    }

    fn has(&self, value: Value) -> bool {
        super::registers::class_of(self.code.modes[value.index()]) == self.class
    }

    fn register(&self, number: usize) -> Allocation {
        Allocation::reg(PReg::new(number, self.class))
    }

    /// Until [`slots`] has run, each web has a slot with its own number.
    fn slot(&self, value: Value) -> Allocation {
        Allocation::stack(SpillSlot::new(self.webs.of(value).index()))
    }

    /// Slots that no web has, for the duration of one parallel move.
    fn spare_slots(&self) -> [Allocation; 2] {
        [0, 1].map(|index| Allocation::stack(SpillSlot::new(self.code.modes.len() + index)))
    }
}

fn mask_of(set: PRegSet, class: RegClass) -> Mask {
    set.into_iter().filter(|register| register.class() == class).fold(0, |mask, it| mask | 1 << it.hw_enc())
}

/// A move that comes just before an instruction.
#[derive(Clone, Copy)]
struct Move {
    before: Inst,
    from: Allocation,
    to: Allocation,
}

/// `None` if so much is live at once that this would take too long, or if an instruction needs more registers than
/// there are.
pub(super) fn allocate(code: &Code, registers: Allocatable) -> Option<Output> {
    let lives = Lives::new(code)?;
    let mut weights = IdMap::filled(code.blocks.len(), 0);
    for (index, block) in code.blocks.iter().enumerate() {
        let runs = block.frequency * f64::from(1 << block.loop_depth.min(DEEPEST_DOUBLING));
        weights[BlockNumber::new(index)] = ((runs * ONCE as f64) as Weight).min(HEAVIEST) + FOR_SIZE;
    }
    let webs = Webs::new(code, &lives, &weights);
    let mut output = Output::default();
    for inst in &code.insts {
        output.inst_alloc_offsets.push(output.allocs.len() as u32);
        output.allocs.extend(inst.operands.clone().map(|_| Allocation::none()));
    }
    let mut moves = Vec::new();
    for class in [RegClass::Int, RegClass::Float] {
        if code.operands.iter().all(|operand| operand.class() != class) {
            continue;
        }
        let volatile = mask_of(registers.volatile, class);
        let usable = volatile | mask_of(registers.preserved, class);
        let problem = Problem { code, lives: &lives, webs: &webs, weights: &weights, class, volatile, usable };
        let mut segments = Segments::new(&problem);
        spilling::choose(&problem, &mut segments);
        let opened = colours::choose(&problem, &mut segments);
        moves.extend(walk::walk(&problem, &segments, opened, &mut output)?);
    }
    moves.sort_by_key(|each| each.before);
    output.num_spillslots = slots::assign(code, &lives, &webs, &mut output.allocs, &mut moves);
    output
        .edits
        .extend(moves.iter().map(|&Move { before, from, to }| (ProgPoint::before(before), Edit::Move { from, to })));
    Some(output)
}
