//! Shows that the new version adds no error and no false fact about memory.
//!
//! What the old version has done cannot have failed. What the new one does first is a *debt*: it is paid when the old one
//! does something that would fail too, and is due before the next effect that can be observed.

use super::memory::Cell;
use super::state::{NEW, OLD, State};
use super::{Checker, Proof, Unproved};
use crate::check::prove::logic::Term;
use crate::check::prove::require;
use crate::check::prove::values::claims_no_more;
use crate::rtl::{HashMap, HashSet, InstId, Mem, Mode, Object};

/// Far less than a page, so that no page which the program has made unreadable lies between two accesses.
const WIDEST_GAP: u64 = 256;

const MAY_FAIL: &str = "it may fail where the original does not";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Debt {
    /// The new version has failed if this holds.
    Unless(Term, Option<InstId>),
    Load(Load),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Load {
    inst: InstId,
    address: Term,
    mode: Mode,
    facts: Mem,
}

/// The facts of a load that has moved are right if an old access to the same bytes states them.
#[derive(Default)]
pub(super) struct Claims {
    pub(super) made: Vec<InstId>,
    pub(super) confirmed: Vec<InstId>,
    /// How many bytes can always be read at each parameter, and its alignment.
    pub(super) readable: HashMap<Term, (u64, u32)>,
}

impl Claims {
    pub(super) fn mark(&self) -> [usize; 2] {
        [self.made.len(), self.confirmed.len()]
    }

    pub(super) fn go_back_to(&mut self, [made, confirmed]: [usize; 2]) {
        self.made.truncate(made);
        self.confirmed.truncate(confirmed);
    }

    pub(super) fn check(&self) -> Proof {
        let confirmed: HashSet<InstId> = self.confirmed.iter().copied().collect();
        let open = self.made.iter().copied().find(|inst| !confirmed.contains(inst));
        require(open.is_none(), "it makes a load that the original does not", open)
    }
}

impl Checker<'_> {
    pub(super) fn fails_if(&mut self, state: &mut State, side: usize, condition: Term) {
        if side == OLD {
            return state.facts.assume(&self.terms, !condition);
        }
        for cause in self.terms.disjuncts(condition) {
            let is_owed = |debt: &Debt| matches!(*debt, Debt::Unless(known, _) if known == cause);
            if !state.facts.show(&self.terms, !cause) && !state.debts.iter().any(is_owed) {
                state.debts.push(Debt::Unless(cause, self.current));
            }
        }
    }

    /// Drops the debts that the facts pay.
    pub(super) fn pay_by_facts(&mut self, state: &mut State) {
        let State { debts, facts, .. } = state;
        debts.retain(|debt| match *debt {
            Debt::Unless(cause, _) if facts.entail(&mut self.terms, !cause) => {
                facts.assume(&self.terms, !cause);
                false
            }
            _ => true,
        });
    }

    /// Every debt is due.
    pub(super) fn settle(&mut self, state: &mut State) {
        self.pay_by_facts(state);
        for debt in std::mem::take(&mut state.debts) {
            let inst = match debt {
                Debt::Unless(_, inst) => inst,
                Debt::Load(load) => Some(load.inst),
            };
            self.doubt(state, Unproved { why: MAY_FAIL, inst });
        }
    }

    /// Whether a load is safe, given that the old version has accessed a cell.
    fn is_covered_by(&self, load: &Load, cell: &Cell) -> bool {
        let Some(distance) = self.terms.distance(load.address, cell.address.bits) else { return false };
        let facts = cell.history.facts.unwrap_or_default();
        let is_inside = match cell.is_speculative || self.is_masked(load.address) {
            true => (distance, load.mode) == (0, cell.mode) && load.facts.speculative == cell.is_speculative,
            false => (0..=i64::from(cell.mode.bytes()) - i64::from(load.mode.bytes())).contains(&distance),
        };
        let is_aligned = facts.align >= load.facts.align && distance % i64::from(load.facts.align) == 0;
        // A group holds only for the accesses that its loop makes.
        let is_grouped = load.facts.group.is_none_or(|group| facts.group == Some(group));
        cell.history.exists && is_inside && is_aligned && is_grouped
    }

    /// Whether the old version has accessed an argument's object on both sides of a load. An object has no holes.
    fn is_enclosed(&self, load: &Load, cells: &[Cell]) -> bool {
        let (Object::Argument(_), None) = (load.facts.object, load.facts.group) else { return false };
        let neighbours = || {
            cells.iter().filter(|cell| cell.history.exists && !cell.is_speculative).filter_map(|cell| {
                let facts = cell.history.facts.filter(|facts| facts.object == load.facts.object)?;
                let distance = self.terms.distance(load.address, cell.address.bits)?;
                (distance.unsigned_abs() <= WIDEST_GAP).then_some((distance, cell.mode, facts.align))
            })
        };
        let (size, align) = (i64::from(load.mode.bytes()), load.facts.align);
        !self.is_masked(load.address)
            && neighbours()
                .any(|(distance, _, known)| distance >= 0 && known >= align && distance % i64::from(align) == 0)
            && neighbours().any(|(distance, mode, _)| distance + size <= mode.bytes().into())
    }

    /// Whether a load lies in an object of known size.
    fn is_always_safe(&self, load: &Load) -> bool {
        let (offset, parts) = self.terms.parts(load.address);
        let extent = match (self.object_at(load.address), &parts[..]) {
            (Some((Object::Slot(slot), _)), _) => Some((self.func(NEW)[slot].size, self.func(NEW)[slot].align)),
            (Some((Object::Symbol(id), _)), _) => self.globals[id].final_data().map(|data| (data.size, data.align)),
            (_, &[(base, 1)]) => self.claims.readable.get(&base).copied(),
            _ => None,
        };
        let (Some((size, align)), Ok(offset)) = (extent, u64::try_from(offset)) else { return false };
        let is_aligned = align >= load.facts.align && offset % u64::from(load.facts.align) == 0;
        offset + u64::from(load.mode.bytes()) <= size && is_aligned && load.facts.group.is_none()
    }

    /// Notes a new load of a cell, which the old version has not just made.
    pub(super) fn owe_load(&mut self, state: &mut State, inst: InstId, index: usize, facts: Mem) {
        let (address, mode) = state.cells[index].key();
        let load = Load { inst, address, mode, facts };
        let is_covered = state.cells.iter().any(|cell| self.is_covered_by(&load, cell));
        if !is_covered && !self.is_always_safe(&load) && !self.is_enclosed(&load, &state.cells) {
            state.debts.push(Debt::Load(load));
        }
        self.claims.made.push(inst);
        state.cells[index].claims.push((inst, facts));
    }

    /// Notes that the old version has just accessed a cell.
    pub(super) fn pay(&mut self, state: &mut State, index: usize) {
        let cell = &mut state.cells[index];
        let facts = cell.history.facts.unwrap_or_default();
        for (inst, claimed) in std::mem::take(&mut cell.claims) {
            match claims_no_more(&Mem { align: claimed.align, ..facts }, &claimed) {
                true => self.claims.confirmed.push(inst),
                false => cell.claims.push((inst, claimed)),
            }
        }
        let is_paid =
            |load: &Load| self.is_covered_by(load, &state.cells[index]) || self.is_enclosed(load, &state.cells);
        state.debts.retain(|debt| !matches!(debt, Debt::Load(load) if is_paid(load)));
    }
}
