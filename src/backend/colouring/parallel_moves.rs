//! Puts in order some moves that should happen at once.

use regalloc2::{Allocation, Inst};

use super::{Mask, Move, Problem, members};

/// From where to where. No place is written twice.
pub(super) type Transfer = (Allocation, Allocation);

fn bit_of(place: Allocation) -> Mask {
    place.as_reg().map_or(0, |register| 1 << register.hw_enc())
}

/// Empties `pending` into `moves`. The registers of `spare` hold nothing that is wanted afterwards, but for what these
/// moves put there.
pub(super) fn sequence(
    problem: &Problem<'_>,
    before: Inst,
    pending: &mut Vec<Transfer>,
    mut spare: Mask,
    moves: &mut Vec<Move>,
) {
    let [for_cycle, for_borrowed] = problem.spare_slots();
    while !pending.is_empty() {
        let free = members(pending.iter().fold(spare, |free, &(from, _)| free & !bit_of(from))).next();
        let is_ready = |&(_, to): &Transfer| pending.iter().all(|other| other.0 != to);
        // Slots go first, while most registers are free to carry their values.
        let ready = pending.iter().position(|it| it.1.is_stack() && is_ready(it));
        let (from, to) = match ready.or_else(|| pending.iter().position(is_ready)) {
            Some(place) => {
                spare &= !bit_of(pending[place].1);
                pending.remove(place)
            }
            None => {
                // Only cycles are left. One value steps aside, and its cycle is finished before the next is opened.
                let (from, aside) = (pending[0].0, free.map_or(for_cycle, |register| problem.register(register)));
                pending[0].0 = aside;
                (from, aside)
            }
        };
        let mut push = |from, to| moves.push(Move { before, from, to });
        if from.is_reg() || to.is_reg() {
            push(from, to);
        } else if let Some(free) = free {
            push(from, problem.register(free));
            push(problem.register(free), to);
        } else {
            let borrowed = problem.register(problem.usable.trailing_zeros() as usize);
            push(borrowed, for_borrowed);
            push(from, borrowed);
            push(borrowed, to);
            push(for_borrowed, borrowed);
        }
    }
}
