//! A function as the interpreter runs it: a flat list of steps over numbered cells. Each lane or element
//! of a register is a cell, and constants are cells too.

use super::Value;
use super::value::{Cell, MOST_CELLS, cell_count};
use crate::rtl::{BlockId, Cond, Effects, Flags, HashMap, IdMap, InstId, MemId, Mode, Op, Passing, SlotId};

/// The index of a cell in its frame.
pub(super) type At = u32;

/// A scalar load or store at the value of `base` plus `offset`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) base: At,
    pub(super) offset: i32,
    pub(super) mode: Mode,
    pub(super) volatile: bool,
    /// It is a later lane of a four-lane access.
    pub(super) continues: bool,
    /// The bytes of its vector that come before it.
    pub(super) within: u8,
    pub(super) mem: MemId,
}

impl Place {
    pub(super) fn lane(self, lane: u8) -> Place {
        Place { continues: lane != 0, ..self.element(lane) }
    }

    pub(super) fn element(self, index: u8) -> Place {
        let within = index * self.mode.bytes() as u8;
        Place { offset: self.offset + i32::from(within), within, ..self }
    }
}

/// Jump targets are positions in the list of steps.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// Counts the instructions up to the next call or the end of the block.
    Charge {
        insts: u32,
        cost: u64,
        block: BlockId,
    },
    Copy {
        to: At,
        from: At,
    },
    /// The commonest operation, without promises or with `nsw` alone.
    Add {
        to: At,
        a: At,
        b: At,
        mode: Mode,
        nsw: bool,
    },
    Eval {
        to: At,
        operands: [At; 3],
        arity: u8,
        op: Op,
        flags: Flags,
        mode: Mode,
        from: Mode,
    },
    Select {
        to: At,
        condition: At,
        arms: [At; 2],
    },
    Freeze {
        to: At,
        from: At,
        mode: Mode,
    },
    Saturate {
        to: At,
        from: At,
    },
    SetLow {
        to: At,
        from: At,
        mode: Mode,
    },
    Load {
        to: At,
        place: Place,
    },
    Store {
        from: At,
        place: Place,
    },
    /// A load that a pass may skip. A run that is to be compared always skips it.
    Poll {
        to: At,
        place: Place,
    },
    /// A speculative load.
    LoadAhead {
        to: At,
        place: Place,
    },
    /// The same for a scalar.
    LoadAround {
        to: At,
        place: Place,
    },
    /// Passes over the next step if this element of a mask is 0.
    SkipUnless(At),
    /// Copies `from`, or poison unless `checked` plus `bias` is below `bound`.
    Require {
        to: At,
        from: At,
        checked: At,
        mode: Mode,
        bias: u8,
        bound: u8,
    },
    Jump(u32),
    Branch {
        cond: Cond,
        mode: Mode,
        a: At,
        b: At,
        targets: [u32; 2],
    },
    /// Looks the value up in `Code::tables`.
    Dispatch {
        value: At,
        table: u32,
        default: Option<u32>,
    },
    Unreachable,
    /// Carries out one of `Code::actions`.
    Act(u32),
}

/// The cells that hold a value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) mode: Mode,
    pub(super) cells: [At; MOST_CELLS],
}

impl Operand {
    pub(super) fn new(mode: Mode, cells: &[At]) -> Operand {
        Operand { mode, cells: std::array::from_fn(|index| cells[index % cells.len()]) }
    }

    pub(super) fn read(&self, cells: &[Cell]) -> Value {
        Value::from_cells(self.mode, |lane| cells[self.cells[lane] as usize])
    }

    pub(super) fn write(&self, cells: &mut [Cell], value: Value) {
        for lane in 0..cell_count(self.mode) {
            cells[self.cells[lane as usize] as usize] = value.cell(lane, self.mode);
        }
    }
}

/// A step that needs more than the cells and memory.
#[derive(Clone, Debug)]
pub(super) enum Action {
    Call {
        callee: At,
        arguments: Vec<Operand>,
        passing: Vec<Passing>,
        results: Vec<Operand>,
        effects: Effects,
        must_tail: bool,
    },
    Opaque {
        name: String,
        inputs: Vec<Operand>,
        outputs: Vec<Operand>,
        effects: Effects,
    },
    Allocate {
        to: At,
        size: At,
        align: u32,
    },
    Save(At),
    Restore(At),
    VaStart(At),
    Return(Vec<Operand>),
    /// Throws again the exception at this address.
    Resume(Operand),
}

/// A decoded function.
#[derive(Debug, Default)]
pub(super) struct Code {
    pub(super) steps: Vec<Step>,
    /// The instruction that each step belongs to.
    pub(super) insts: Vec<InstId>,
    pub(super) actions: Vec<Action>,
    /// Values with their targets, sorted.
    pub(super) tables: Vec<Vec<(u64, u32)>>,
    /// The cells at the start of a call.
    pub(super) cells: Vec<Cell>,
    /// The cells of registers, with the mode of each.
    pub(super) registers: Vec<(At, Mode)>,
    pub(super) params: Vec<Operand>,
    /// For each action that is a safepoint, the cells that hold its roots while it runs.
    pub(super) roots: HashMap<u32, Vec<At>>,
    /// For each step that is a call with a handler, the cells from which the handler's registers are then set.
    pub(super) handlers: HashMap<usize, [At; 3]>,
    /// The cell with the address of each slot, unless the slot is unused.
    pub(super) slots: IdMap<SlotId, Option<At>>,
}

impl Code {
    /// Whether the step before `next` is a call that must not come back.
    pub(super) fn never_returns_before(&self, next: usize) -> bool {
        let Step::Act(action) = self.steps[next - 1] else { return false };
        matches!(self.actions[action as usize], Action::Call { effects, .. } if effects.never_returns)
    }

    /// The cells of the roots of the step before `next`, if that is a safepoint.
    pub(super) fn roots_before(&self, next: usize) -> Option<&[At]> {
        let Step::Act(action) = self.steps[next - 1] else { return None };
        self.roots.get(&action).map(Vec::as_slice)
    }

    /// The results of the call that is the step before `next`.
    pub(super) fn results_before(&self, next: usize) -> &[Operand] {
        let Step::Act(action) = self.steps[next - 1] else { return &[] };
        if let Action::Call { results, .. } = &self.actions[action as usize] { results } else { &[] }
    }
}
