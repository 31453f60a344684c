//! Goes through the blocks in order, and keeps track of what each register holds. It follows the plan lazily: a value is
//! loaded when an instruction needs it, and stays where it is until its register is wanted.
//!
//! A block with one predecessor starts as that one ended. Where paths meet, the plan says where each value is, and moves at
//! the end of each predecessor put it there. A live value that is in no register is always in its slot.

mod instruction;

use regalloc2::{Block, Function as _, Inst, Output};
use smallvec::SmallVec;

use super::lives::{preds, terminator};
use super::parallel_moves::{Transfer, sequence};
use super::segments::{Segment, Segments};
use super::{BlockNumber, Mask, Move, Problem, Value, Weight, members};
use crate::backend::code::Exit;
use crate::rtl::{Id, IdMap};

/// A live value in a register, where a block starts or ends.
#[derive(Clone, Copy)]
struct Held {
    value: Value,
    register: u8,
    is_stored: bool,
}

#[derive(Clone, Copy, Default)]
struct Status {
    /// All the registers that hold it.
    registers: Mask,
    /// While there is any, whether its slot holds it too.
    is_stored: bool,
    /// The index of its stretch in the current block.
    stretch: u32,
    /// The instruction before which it could be stored as soon as it is defined, and the register that holds it then.
    earliest_store: Option<(Inst, u8)>,
    /// The weights of all its stores.
    stores: Weight,
}

struct Walk<'a> {
    problem: &'a Problem<'a>,
    segments: &'a Segments,
    /// The registers that cost no further save.
    opened: Mask,
    clobber_sets: Vec<Mask>,
    block: BlockNumber,
    occupied: Mask,
    holders: [Value; Mask::BITS as usize],
    values: IdMap<Value, Status>,
    /// The stores of values to their own slots. They come before the other moves at their place.
    stores: Vec<(Value, Move)>,
    moves: Vec<Move>,
    transfers: Vec<Transfer>,
}

/// Fills in the places of the class's operands, and returns its moves. Those before one instruction are in order.
pub(super) fn walk(problem: &Problem<'_>, segments: &Segments, opened: Mask, output: &mut Output) -> Option<Vec<Move>> {
    let code = problem.code;
    let mut this = Walk {
        problem,
        segments,
        opened,
        clobber_sets: code.clobber_sets.iter().map(|&set| problem.mask_of(set)).collect(),
        block: BlockNumber(0),
        occupied: 0,
        holders: [Value(0); _],
        values: IdMap::filled(code.num_vregs(), Status::default()),
        stores: Vec::new(),
        moves: Vec::new(),
        transfers: Vec::new(),
    };
    let mut exits: Vec<Vec<Held>> = Vec::with_capacity(code.blocks.len());
    let mut merges = Vec::new();
    for block in (0..code.blocks.len()).map(BlockNumber::new) {
        let own = Block::new(block.index());
        match *code.block_preds(own) {
            [pred] if pred < own && code.block_params(own).is_empty() => this.enter(block, &exits[pred.index()]),
            // The moves of an edge go before a plain jump.
            _ if preds(code, block).any(|pred| code.blocks[pred.index()].exit != Exit::Jump) => return None,
            _ => {
                let entry = this.choose_entry(block, &exits);
                this.enter(block, &entry);
                merges.push((block, entry));
            }
        }
        for inst in code.block_insns(own).iter() {
            let first = output.inst_alloc_offsets[inst.index()] as usize;
            this.instruction(inst, &mut output.allocs[first..])?;
        }
        exits.push(this.leave());
    }
    for (block, entry) in &merges {
        preds(code, *block).for_each(|pred| this.join(pred, &exits[pred.index()], *block, entry));
    }
    Some(this.finish())
}

/// What the registers hold.
impl Walk<'_> {
    fn vacate(&mut self, registers: Mask) {
        for register in members(registers & self.occupied) {
            self.values[self.holders[register]].registers &= !(1 << register);
        }
        self.occupied &= !registers;
    }

    fn occupy(&mut self, register: usize, value: Value) {
        self.vacate(1 << register);
        self.holders[register] = value;
        self.values[value].registers |= 1 << register;
        self.occupied |= 1 << register;
        self.opened |= 1 << register;
    }

    fn restore(&mut self, state: &[Held]) {
        for &Held { value, register, is_stored } in state {
            self.occupy(register.into(), value);
            self.values[value].is_stored = is_stored;
        }
    }

    /// Stores a value that is in a register, unless its slot has it.
    fn store(&mut self, value: Value, before: Inst) {
        let status = &mut self.values[value];
        if let Some(register) = members(status.registers).next()
            && !std::mem::replace(&mut status.is_stored, true)
        {
            // Each store but the first also makes the code longer.
            status.stores += self.problem.weights[self.block] * if status.stores > 0 { 2 } else { 1 };
            let (from, to) = (self.problem.register(register), self.problem.slot(value));
            self.stores.push((value, Move { before, from, to }));
        }
    }

    /// The plan for a value at a point of the current block.
    fn plan(&self, value: Value, point: u32) -> Option<&Segment> {
        Some(&self.segments[self.segments.at(self.values[value].stretch as usize, point)?])
    }
}

/// Edges.
impl Walk<'_> {
    fn enter(&mut self, block: BlockNumber, state: &[Held]) {
        let lives = self.problem.lives;
        self.block = block;
        self.restore(state);
        let mut live = 0;
        for &(value, stretch) in &lives.live_in[block] {
            let status = &mut self.values[value];
            status.stretch = stretch;
            live |= status.registers;
            if lives.parameter_of(value, block).is_some() {
                let first = self.problem.code.block_insns(Block::new(block.index())).first();
                status.earliest_store = members(status.registers).next().map(|register| (first, register as u8));
            }
        }
        self.vacate(!live);
    }

    fn leave(&mut self) -> Vec<Held> {
        let held = |register: usize| {
            let value = self.holders[register];
            Held { value, register: register as u8, is_stored: self.values[value].is_stored }
        };
        let state = members(self.occupied).map(held).collect();
        self.vacate(Mask::MAX);
        state
    }

    /// Where values are when a block with several predecessors starts. `exits` has the ends of the earlier blocks.
    fn choose_entry(&mut self, block: BlockNumber, exits: &[Vec<Held>]) -> Vec<Held> {
        #[derive(Clone, Copy)]
        struct Arrival {
            value: Value,
            planned: Option<u8>,
            /// The registers that hold it on every edge, and on some.
            always: Mask,
            ever: Mask,
            is_stored: bool,
        }
        let Problem { code, lives, webs, .. } = *self.problem;
        let starts_cycle = preds(code, block).any(|pred| pred >= block);
        let arrival = |&(value, stretch): &(Value, u32)| Arrival {
            value,
            planned: self.segments[self.segments.first_of(stretch)].register,
            always: if starts_cycle { 0 } else { Mask::MAX },
            ever: 0,
            is_stored: !starts_cycle || lives.parameter_of(value, block).is_none(),
        };
        let mut arrivals: SmallVec<[Arrival; 16]> =
            lives.live_in[block].iter().filter(|entry| self.problem.has(entry.0)).map(arrival).collect();
        for pred in preds(code, block).filter(|&pred| pred < block) {
            self.restore(&exits[pred.index()]);
            for arrival in &mut arrivals {
                let source = lives.source(code, arrival.value, block, pred);
                let Status { registers, is_stored, .. } = self.values[source];
                arrival.always &= registers;
                arrival.ever |= registers;
                arrival.is_stored &= (is_stored || registers == 0) && webs.of(source) == webs.of(arrival.value);
            }
            self.vacate(Mask::MAX);
        }

        // A value that no edge brings in a register can wait for its next use, unless that may be in a loop.
        arrivals.retain(|arrival| starts_cycle || arrival.ever != 0 || !arrival.is_stored);
        let mut promised: Mask = 0;
        for arrival in &mut arrivals {
            // Empty segments of two values may have the same register.
            arrival.planned = arrival.planned.filter(|register| promised & 1 << register == 0);
            promised |= arrival.planned.map_or(0, |register| 1 << register);
        }
        let mut entry = Vec::new();
        for Arrival { value, planned, always, is_stored, .. } in arrivals {
            let in_place = planned.filter(|register| always & 1 << register != 0);
            let as_it_comes = members(always & !promised).next().map(|register| register as u8);
            if let Some(register) = in_place.or(as_it_comes).or(planned) {
                promised |= 1 << register;
                entry.push(Held { value, register, is_stored });
            }
        }
        entry
    }

    /// Adds the moves that take the state at the end of `pred` to that at the start of `block`.
    fn join(&mut self, pred: BlockNumber, exit: &[Held], block: BlockNumber, entry: &[Held]) {
        let (problem, jump) = (self.problem, terminator(self.problem.code, pred));
        self.block = pred;
        self.restore(exit);
        let (mut spare, mut entry) = (self.opened, entry.iter().peekable());
        for &(value, _) in problem.lives.live_in[block].iter().filter(|entry| problem.has(entry.0)) {
            let source = problem.lives.source(problem.code, value, block, pred);
            let registers = self.values[source].registers;
            let from = members(registers).next().map_or(problem.slot(source), |it| problem.register(it));
            let held = entry.next_if(|held| held.value == value);
            match held {
                Some(held) if registers & 1 << held.register != 0 => spare &= !(1 << held.register),
                Some(held) => self.transfers.push((from, problem.register(held.register.into()))),
                None => {}
            }
            if held.is_none_or(|held| held.is_stored) {
                if problem.slot(source) == problem.slot(value) {
                    self.store(source, jump);
                } else {
                    self.transfers.push((from, problem.slot(value)));
                }
            }
        }
        sequence(problem, jump, &mut self.transfers, spare, &mut self.moves);
        self.vacate(Mask::MAX);
    }

    /// Stores a value once, where it is defined, if its other stores would run as often.
    fn finish(mut self) -> Vec<Move> {
        let problem = self.problem;
        let (mut all, mut is_done) = (Vec::new(), IdMap::filled(self.stores.len(), false));
        for (value, store) in std::mem::take(&mut self.stores) {
            let Status { earliest_store, stores, .. } = self.values[value];
            let at_definition = problem.lives.definitions[value].map_or(0, |it| problem.weights[it.block]);
            match earliest_store {
                Some((before, register)) if at_definition <= stores => {
                    if !std::mem::replace(&mut is_done[value], true) {
                        all.push(Move { before, from: problem.register(register.into()), ..store });
                    }
                }
                _ => all.push(store),
            }
        }
        all.append(&mut self.moves);
        all
    }
}
