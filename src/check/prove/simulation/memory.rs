//! The two memories.
//!
//! The new memory refines the old one, byte for byte, outside the *dirty* cells: those to which only the old version has
//! stored yet. Nothing may see a cell while it is dirty.

use smallvec::SmallVec;

use super::state::{NEW, OLD, Place, State};
use super::value::Value;
use super::{Checker, Proof};
use crate::analysis::memory::{Location, Overlap};
use crate::check::prove::logic::{Node, Term};
use crate::check::prove::memory::as_load;
use crate::check::prove::values::claims_no_more;
use crate::rtl::{Access, ExprId, Inst, InstId, InstKind, Lifetime, Mem, Mode, Object, Op};

/// The most cells that are remembered, and the most that the solver compares with one address.
const MOST_CELLS: usize = 256;
const MOST_COMPARED: usize = 4;

const DISTURBED: &str = "it reads memory that may have been written";
const MISSING: &str = "a store of the original may be seen to be missing";

/// Something that may have changed memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Write {
    Store(Mem),
    /// An old instruction that is no plain store.
    Other(InstId),
}

/// Bytes whose values are among those of a state.
#[derive(Clone)]
pub(super) struct Cell {
    pub(super) address: Value,
    pub(super) mode: Mode,
    /// Whether its loads may reach outside their object.
    pub(super) is_speculative: bool,
    pub(super) history: History,
    /// The new loads of it whose facts an old access has yet to confirm.
    pub(super) claims: SmallVec<[(InstId, Mem); 1]>,
    /// The version that is expected to access it next, as the other has just done so.
    pub(super) awaits: Option<usize>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct History {
    /// The writes that may have changed it since its values were noted, by their numbers.
    pub(super) passed: SmallVec<[usize; 4]>,
    /// The facts of an old access that it has had.
    pub(super) facts: Option<Mem>,
    /// If it is dirty, the facts of the store that made it so.
    pub(super) dirt: Option<Mem>,
    /// Whether it has been accessed, and cannot have been freed since.
    pub(super) exists: bool,
    /// Whether the old version has stored to it since anything that might let another thread in.
    pub(super) is_owned: bool,
}

impl Cell {
    pub(super) fn key(&self) -> (Term, Mode) {
        (self.address.bits, self.mode)
    }

    pub(super) fn place(&self, side: usize) -> Place {
        Place::Cell(side, self.address.bits, self.mode)
    }

    /// Keeps what holds of the cell on either of two paths.
    pub(super) fn meet(&mut self, other: &Cell) {
        self.history.meet(&other.history);
        if self.is_speculative != other.is_speculative {
            self.history.exists = false;
        }
        let more: Vec<_> = other.claims.iter().filter(|claim| !self.claims.contains(claim)).collect();
        self.claims.extend(more.into_iter().copied());
    }
}

impl History {
    fn pass(&mut self, write: usize) {
        if let Err(place) = self.passed.binary_search(&write) {
            self.passed.insert(place, write);
        }
    }

    /// Keeps what holds after either history.
    pub(super) fn meet(&mut self, other: &History) {
        other.passed.iter().for_each(|&write| self.pass(write));
        self.facts = self.facts.filter(|&facts| other.facts == Some(facts));
        self.dirt = match (self.dirt, other.dirt) {
            (Some(ours), Some(theirs)) if ours != theirs => Some(Mem::default()),
            (ours, theirs) => ours.or(theirs),
        };
        self.exists &= other.exists;
        self.is_owned &= other.is_owned;
    }
}

fn location(mem: Mem) -> Location {
    Location { base: None, offset: 0, size: 1, mem }
}

/// How two accesses lie, going by their addresses alone.
#[derive(PartialEq)]
enum Lie {
    Apart,
    Overlapping,
    Unknown,
}

impl Checker<'_> {
    fn lie(&self, cell: &Cell, address: Term, mode: Mode) -> Lie {
        match self.terms.distance(address, cell.address.bits) {
            Some(distance) if distance >= cell.mode.bytes().into() || distance <= -i64::from(mode.bytes()) => {
                Lie::Apart
            }
            Some(_) => Lie::Overlapping,
            None => Lie::Unknown,
        }
    }

    /// The facts of an old access that hold where it is made.
    fn old_facts(&self, state: &State, access: Access) -> Mem {
        let (func, loops) = (self.func(OLD), &self.sides[OLD].analysis.flow.loops);
        let mut mem = func[access.mem];
        mem.group = mem.group.filter(|group| self.alias.domain_holds(func, group.domain, loops.loop_of(state.block)));
        mem
    }

    /// The facts, with what the address adds to them.
    fn locate(&self, address: Term, mut mem: Mem) -> Location {
        if let (Object::Unknown, Some((object, _))) = (mem.object, self.object_at(address)) {
            mem.object = object;
        }
        if let Object::Symbol(symbol) = mem.object {
            mem.read_only |= self.globals[symbol].final_data().is_some_and(|data| data.constant);
        }
        location(mem)
    }

    /// The symbol or slot that an address is a constant away from, and that constant.
    pub(super) fn object_at(&self, address: Term) -> Option<(Object, i64)> {
        let (offset, parts) = self.terms.parts(address);
        let &[(base, 1)] = &parts[..] else { return None };
        match self.terms[base] {
            Node::Apply { op: Op::Symbol(symbol), .. } => Some((self.globals.object_of(symbol), offset)),
            Node::Apply { op: Op::Slot(slot), .. } => Some((Object::Slot(slot), offset)),
            _ => None,
        }
    }

    /// Whether a write cannot have given its value to what an access reads.
    fn misses(&self, state: &State, write: Write, at: &Location) -> bool {
        let (func, loops) = (self.func(OLD), &self.sides[OLD].analysis.flow.loops);
        match write {
            Write::Store(mem) => {
                self.alias.overlap(func, &location(mem), at, loops.loop_of(state.block)) == Overlap::No
            }
            Write::Other(id) => match (&func[id], Lifetime::marked_by(&func[id])) {
                (_, Some(_)) => {
                    matches!(at.mem.object, Object::Symbol(_) | Object::Argument(_) | Object::Allocation(_))
                }
                (inst, None) => !self.alias.may_write(func, inst, at, None),
            },
        }
    }

    /// Notes a write on each cell that it may touch. Type tags do not count yet: they speak only for a later load.
    fn pass(&mut self, state: &mut State, write: Write, is_apart: impl Fn(&Self, &Cell) -> bool) {
        let number = self.writes.insert_full(write, ()).0;
        let mut cells = std::mem::take(&mut state.cells);
        for cell in cells.iter_mut().filter(|cell| !is_apart(self, cell)) {
            let at = self.locate(cell.address.bits, cell.history.facts.unwrap_or_default());
            if !self.misses(state, write, &at.untyped()) {
                cell.history.pass(number);
            }
        }
        self.steps += cells.len() / 4;
        state.cells = cells;
    }

    /// The cell at an address. One that the other version has just accessed may spell that another way.
    fn find(&mut self, state: &State, side: usize, address: Value, mode: Mode) -> Option<usize> {
        let cells = state.cells.iter().enumerate().rev().filter(|(_, cell)| cell.mode == mode);
        let same = cells.clone().find(|(_, cell)| cell.address.bits == address.bits);
        if same.is_some() {
            return same.map(|(index, _)| index);
        }
        let awaited: Vec<_> = cells.filter(|(_, cell)| cell.awaits == Some(side)).collect();
        let recent = awaited.iter().take(MOST_CELLS / 8).rev();
        let likely: Vec<_> = recent.filter(|(_, cell)| self.lie(cell, address.bits, mode) == Lie::Unknown).collect();
        let mut likely = likely.into_iter().take(MOST_COMPARED);
        let found = likely.find(|(_, cell)| match side {
            OLD => self.refines(&state.facts, address, cell.address),
            _ => {
                state.facts.show(&self.terms, !cell.address.poison) && self.refines(&state.facts, cell.address, address)
            }
        });
        found.map(|&(index, _)| index)
    }

    /// Adds a cell about which nothing is known, and returns its index.
    pub(super) fn add_cell(&mut self, state: &mut State, address: Value, mode: Mode, is_speculative: bool) -> usize {
        if state.cells.len() >= MOST_CELLS
            && let Some(oldest) = state.cells.iter().position(|cell| cell.history.dirt.is_none())
        {
            remove_cell(state, oldest);
        }
        let (history, claims) = (History::default(), SmallVec::new());
        state.cells.push(Cell { address, mode, is_speculative, history, claims, awaits: None });
        self.refresh(state, state.cells.len() - 1);
        state.cells.len() - 1
    }

    /// Gives a clean cell one unknown value in both memories. That is right only if it misses each dirty cell.
    fn refresh(&mut self, state: &mut State, index: usize) {
        let (address, mode) = state.cells[index].key();
        let mut history = History { passed: SmallVec::new(), ..state.cells[index].history.clone() };
        for other in state.cells.iter().filter(|other| other.history.dirt.is_some()) {
            let dirt = match self.lie(other, address, mode) {
                Lie::Apart => continue,
                Lie::Overlapping => Mem::default(),
                Lie::Unknown => self.locate(other.address.bits, other.history.dirt.unwrap_or_default()).mem,
            };
            history.pass(self.writes.insert_full(Write::Store(dirt), ()).0);
        }
        let value = self.constant_at(address, mode).map_or_else(|| self.unknown_value(mode), Value::defined);
        state.values.extend([OLD, NEW].map(|side| (state.cells[index].place(side), value)));
        state.cells[index].history = history;
    }

    /// What a constant datum holds, if it has no address in it.
    fn constant_at(&mut self, address: Term, mode: Mode) -> Option<Term> {
        let (Object::Symbol(symbol), offset) = self.object_at(address)? else { return None };
        let data = self.globals[symbol].final_data().filter(|data| data.constant && data.relocations.is_empty())?;
        let (start, size) = (usize::try_from(offset).ok()?, mode.bytes() as usize);
        if (start + size) as u64 > data.size || !(mode.is_int() || matches!(mode, Mode::F32 | Mode::F64)) {
            return None;
        }
        let bits = (start..start + size).rfold(0, |bits, at| bits << 8 | u64::from(*data.bytes.get(at).unwrap_or(&0)));
        Some(self.terms.constant(mode, bits))
    }

    pub(super) fn load(&mut self, state: &mut State, side: usize, id: InstId, tree: ExprId, at: Value) -> Proof<Value> {
        let func = self.func(side);
        let access = as_load(func, tree).ok_or(self.unproved("it is no load"))?;
        let (mode, is_speculative) = (access.mode, func[access.mem].speculative);
        self.require(!is_speculative || mode.is_simd(), "it loads a scalar from outside an object")?;
        if side == OLD {
            self.fails_if(state, OLD, at.poison);
        }
        self.steps += state.cells.len() / 16;
        let found = self.find(state, side, at, mode);
        let index = found.unwrap_or_else(|| self.add_cell(state, at, mode, is_speculative));
        let cell = &mut state.cells[index];
        self.require(cell.is_speculative == is_speculative, "only one of two loads stays inside its object")?;
        cell.awaits = (cell.awaits != Some(side)).then_some(1 - side);
        if side == OLD {
            self.load_old(state, access, index)?;
        } else {
            // An address that was found to refine another is no poison.
            if cell.address.bits == at.bits {
                self.fails_if(state, NEW, at.poison);
            }
            self.load_new(state, id, access, index)?;
        }
        state.values.get(&state.cells[index].place(side)).copied().ok_or(self.unproved(DISTURBED))
    }

    fn load_old(&mut self, state: &mut State, access: Access, index: usize) -> Proof {
        let facts = self.old_facts(state, access);
        let at = self.locate(state.cells[index].address.bits, facts);
        let is_intact = |this: &Self, state: &State| {
            let mut passed = state.cells[index].history.passed.iter().filter_map(|&write| this.writes.get_index(write));
            passed.all(|(&write, ())| this.misses(state, write, &at))
        };
        if !is_intact(self, state) {
            self.require(state.cells[index].history.dirt.is_none(), MISSING)?;
            self.refresh(state, index);
            self.require(is_intact(self, state), MISSING)?;
        }
        let history = &mut state.cells[index].history;
        *history = History { passed: SmallVec::new(), facts: Some(facts), exists: true, ..*history };
        self.pay(state, index);
        Ok(())
    }

    fn load_new(&mut self, state: &mut State, id: InstId, access: Access, index: usize) -> Proof {
        let claimed = self.new_facts(state, id, access);
        let history = &state.cells[index].history;
        let is_repeat = history.passed.is_empty() && history.exists;
        if is_repeat && history.facts.is_some_and(|facts| claims_no_more(&facts, &claimed)) {
            return Ok(());
        }
        if !history.passed.is_empty() {
            self.require(history.dirt.is_none(), DISTURBED)?;
            self.refresh(state, index);
        }
        self.owe_load(state, id, index, claimed);
        Ok(())
    }

    /// Makes an old store, and the new one if that is given.
    pub(super) fn store_old(
        &mut self,
        state: &mut State,
        id: InstId,
        [address, value]: [Value; 2],
        twin: Option<(InstId, [Value; 2])>,
    ) -> Proof {
        let (access, _) = self.func(OLD).store_of(&self.func(OLD)[id]).ok_or(self.unproved("it stores nothing"))?;
        let (facts, mode, is_masked) = (self.old_facts(state, access), access.mode, self.is_masked(address.bits));
        self.fails_if(state, OLD, address.poison);
        if let Some((twin, [new_address, new_value])) = twin {
            let (other, _) =
                self.func(NEW).store_of(&self.func(NEW)[twin]).ok_or(self.unproved("it stores nothing"))?;
            let claimed = self.new_facts(state, twin, other);
            self.require(other.mode == mode, "it does not match an effect of the original")?;
            self.demand(state, claims_no_more(&facts, &claimed), "it makes a promise that the original does not");
            let is_same =
                self.refines(&state.facts, address, new_address) && self.refines(&state.facts, value, new_value);
            self.demand(state, is_same, "it stores what the original may not");
        }
        self.require(twin.is_some() || !is_masked, MISSING)?;

        // The old version alone may store where the new memory holds what is known.
        let found = if is_masked { None } else { self.find(state, OLD, address, mode) };
        let (own, address) =
            (found.map(|index| state.cells[index].key()), found.map_or(address, |it| state.cells[it].address));
        let is_own = |cell: &Cell| Some(cell.key()) == own;
        while let Some(index) =
            state.cells.iter().position(|cell| !is_own(cell) && self.lie(cell, address.bits, mode) == Lie::Overlapping)
        {
            self.require(state.cells[index].history.dirt.is_none(), MISSING)?;
            remove_cell(state, index);
        }
        let write = Write::Store(self.locate(address.bits, facts).mem);
        self.pass(state, write, |this, cell| is_own(cell) || this.lie(cell, address.bits, mode) == Lie::Apart);
        if is_masked {
            return Ok(());
        }
        let index = state.cells.iter().position(is_own).unwrap_or_else(|| self.add_cell(state, address, mode, false));
        let is_stale = !state.cells[index].history.passed.is_empty();
        let new_value = match state.values.get(&state.cells[index].place(NEW)) {
            _ if twin.is_some() => value,
            Some(&known) if !is_stale => known,
            _ => self.unknown_value(mode),
        };
        let cell = &mut state.cells[index];
        let dirt = twin.is_none().then_some(facts);
        cell.history = History { passed: SmallVec::new(), facts: Some(facts), dirt, exists: true, is_owned: true };
        (cell.is_speculative, cell.awaits) = (false, None);
        state.values.extend([(cell.place(OLD), value), (cell.place(NEW), new_value)]);
        self.pay(state, index);
        Ok(())
    }

    pub(super) fn is_masked(&self, address: Term) -> bool {
        matches!(self.terms[address], Node::Simd { op: Op::Masked, .. })
    }

    /// Makes a new store to a dirty cell, if it is one.
    pub(super) fn store_late(&mut self, state: &mut State, id: InstId, [address, value]: [Value; 2]) -> Proof<bool> {
        let (access, _) = self.func(NEW).store_of(&self.func(NEW)[id]).ok_or(self.unproved("it stores nothing"))?;
        let is_target = |cell: &Cell| cell.key() == (address.bits, access.mode) && cell.history.dirt.is_some();
        let Some(index) = state.cells.iter().position(is_target) else { return Ok(false) };
        self.fails_if(state, NEW, address.poison);
        let (claimed, cell) = (self.new_facts(state, id, access), &state.cells[index]);
        let History { ref passed, facts, dirt, exists, is_owned } = cell.history;
        let is_private = dirt.is_some_and(|mem| mem.private && matches!(mem.object, Object::Slot(_)));
        let is_safe = passed.is_empty() && exists && (is_owned || is_private);
        let keeps_facts = facts.or(dirt).is_some_and(|facts| claims_no_more(&facts, &claimed));
        let old = state.values.get(&cell.place(OLD)).copied();
        let is_same = old.is_some_and(|old| self.refines(&state.facts, old, value));
        self.demand(state, is_safe && keeps_facts && is_same, "it stores what the original may not");
        let cell = &mut state.cells[index];
        cell.history.dirt = None;
        state.values.insert(cell.place(NEW), old.unwrap_or(value));
        Ok(true)
    }

    /// Shows that an old instruction, and its match, see no difference between the memories.
    pub(super) fn show_memory(&mut self, state: &mut State, inst: &Inst, is_observed: bool) -> Proof {
        let func = self.func(OLD);
        let is_return = matches!(inst.kind, InstKind::Return(_));
        let may_leave = is_return || is_observed || inst.effects().is_none_or(|effects| !effects.falls_through());
        for index in 0..state.cells.len() {
            let cell = &state.cells[index];
            let Some(dirt) = cell.history.dirt else { continue };
            let at = self.locate(cell.address.bits, dirt).untyped();
            let is_touched = self.alias.may_read(func, inst, &at, None) || self.alias.may_write(func, inst, &at, None);
            let is_local = matches!(at.mem.object, Object::Slot(_)) && (is_return || at.mem.private);
            if is_touched || may_leave && !is_local {
                let [old, new] = [OLD, NEW].map(|side| state.values.get(&cell.place(side)).copied());
                let is_same = old.zip(new).is_some_and(|(old, new)| self.refines(&state.facts, old, new));
                self.demand(state, is_same, MISSING);
                state.cells[index].history.dirt = None;
            }
        }
        Ok(())
    }

    /// Notes that an old instruction and its match may have written, freed or published memory.
    pub(super) fn disturb(&mut self, state: &mut State, id: InstId) {
        self.pass(state, Write::Other(id), |_, _| false);
        let is_mark = Lifetime::marked_by(&self.func(OLD)[id]).is_some();
        for index in 0..state.cells.len() {
            let cell = &state.cells[index];
            let mem = self.locate(cell.address.bits, cell.history.facts.unwrap_or_default()).mem;
            let lasts = mem.read_only || matches!(mem.object, Object::Symbol(_) | Object::Slot(_));
            let history = &mut state.cells[index].history;
            history.exists &= lasts && !is_mark;
            history.is_owned = false;
        }
    }

    /// The groups of a domain say nothing about the next execution of its loop.
    pub(super) fn forget_domain(&mut self, state: &mut State, domain: u32) {
        state.domains.retain(|pair| pair.1 != Some(domain));
        let stripped = |mem: Mem| Mem { group: mem.group.filter(|group| group.domain != domain), ..mem };
        for History { passed, facts, dirt, .. } in state.cells.iter_mut().map(|cell| &mut cell.history) {
            (*facts, *dirt) = (facts.map(stripped), dirt.map(stripped));
            for number in passed.iter_mut() {
                if let Some((&Write::Store(mem), ())) = self.writes.get_index(*number) {
                    *number = self.writes.insert_full(Write::Store(stripped(mem)), ()).0;
                }
            }
            passed.sort_unstable();
            passed.dedup();
        }
    }
}

pub(super) fn remove_cell(state: &mut State, index: usize) {
    let cell = state.cells.remove(index);
    for side in [OLD, NEW] {
        state.values.remove(&cell.place(side));
    }
}
