//! Proves a claim for all inputs. For each two accesses that the new order might swap, the solver shows that they share no
//! byte, from their addresses and from the tests that lead to them.

use super::region::{Region, Site};
use super::symbols::{Symbols, View};
use crate::cfg::LoopId;
use crate::check::prove::logic::{Term, Terms};
use crate::passes::claim::Turn;
use crate::rtl::Globals;

/// In groups no wider than this, each distance is tried by itself, which makes a product with a stride linear.
const WIDEST_ENUMERATED: u64 = 32;

pub(super) fn holds(region: &Region<'_>, globals: &Globals) -> bool {
    let mut prover = Prover { region, terms: Terms::new(), steps: 0 };
    for (place, earlier) in region.sites.iter().enumerate() {
        if earlier.access.is_store && earlier.turns.is_none() {
            return false;
        }
        for (later_place, later) in region.sites.iter().enumerate() {
            let (Some([_, latest]), Some([earliest, _])) = (earlier.turns, later.turns) else { continue };
            let is_repeated = region.claim.repeats && earlier.access.is_store != later.access.is_store;
            let pair =
                Pair { earlier, later, turns: [latest, earliest], is_in_order: place < later_place, is_repeated };
            let may_swap = pair.is_swapped() && pair.is_in_order || !region.roots.is_empty();
            if may_swap && region.may_depend(earlier, later) && !prover.keeps(&pair) {
                let [earlier, later] = [earlier, later].map(|site| region.func.show(globals, site.inst));
                log::debug!("a claim is not proved: `{later}` may pass `{earlier}`");
                return false;
            }
        }
    }
    true
}

/// Two accesses, as the original makes first one and then the other.
struct Pair<'a> {
    earlier: &'a Site,
    later: &'a Site,
    /// The latest turn of the earlier, and the earliest of the later.
    turns: [Turn; 2],
    /// Whether the earlier also comes first in the code.
    is_in_order: bool,
    /// Whether they must not meet in any order.
    is_repeated: bool,
}

impl Pair<'_> {
    fn is_swapped(&self) -> bool {
        self.turns[1] < self.turns[0]
    }

    /// Whether the later may run first, whatever their trips.
    fn is_unordered(&self) -> bool {
        self.is_repeated || self.is_swapped() && self.turns[1] == Turn::First
    }
}

struct Prover<'a> {
    region: &'a Region<'a>,
    terms: Terms,
    steps: usize,
}

impl Prover<'_> {
    /// The later access is either on a later trip of one loop around both, the *carrier*, or on the same trip of all.
    fn keeps(&mut self, pair: &Pair<'_>) -> bool {
        let [around, others] = [pair.earlier, pair.later].map(|site| self.region.loops_around(site.block));
        let common: Vec<LoopId> = around.iter().zip(&others).take_while(|(a, b)| a == b).map(|(&id, _)| id).collect();
        let width = self.region.claim.width;
        (!pair.is_in_order || self.is_safe(pair, &common, None, None))
            && common.iter().enumerate().all(|(level, &carrier)| {
                let can_enumerate = level == 0 && (2..=WIDEST_ENUMERATED).contains(&width) && !pair.is_unordered();
                self.is_safe(pair, &common, Some(carrier), None)
                    || can_enumerate && (1..width).all(|trips| self.is_safe(pair, &common, Some(carrier), Some(trips)))
            })
    }

    /// Whether the two never meet out of order, when they are `distance` trips of `carrier` apart, or any number.
    fn is_safe(&mut self, pair: &Pair<'_>, common: &[LoopId], carrier: Option<LoopId>, distance: Option<u64>) -> bool {
        if self.steps + self.terms.work() > self.region.most_steps() {
            return false;
        }
        let mut symbols = Symbols::new(self.region, &mut self.terms);
        let later = carrier.map_or(View::FIRST, |carrier| symbols.later_view(carrier, distance));
        let is_reversed = reversal(self.region, &mut symbols, pair, common, carrier, later);
        if is_reversed == Term::FALSE {
            return true;
        }
        symbols.assume(is_reversed);
        let is_safe = symbols.are_apart([(pair.earlier, View::FIRST), (pair.later, later)]);
        self.steps += symbols.steps();
        is_safe
    }
}

/// A condition that holds, at least, whenever the new order has the later access first.
fn reversal(
    region: &Region<'_>,
    symbols: &mut Symbols<'_>,
    pair: &Pair<'_>,
    common: &[LoopId],
    carrier: Option<LoopId>,
    later: View,
) -> Term {
    let roots = [pair.earlier, pair.later].map(|site| region.root_of(site.block));
    let by_turns = Term::FALSE.negated_if(pair.is_swapped());
    if pair.is_unordered() {
        return Term::TRUE;
    } else if pair.turns[0] == Turn::First {
        return Term::FALSE;
    } else if roots[0] != roots[1] {
        let ([Some(first), Some(second)], false) = (roots, pair.is_swapped()) else { return Term::TRUE };
        let (trip, later_trip) = (symbols.trip(first, View::FIRST), symbols.trip(second, later));
        return symbols.terms.less(true, later_trip, trip);
    }
    let has_fringe = |site: &Site| {
        region.loops_around(site.block).into_iter().any(|id| region.shared(id).is_some_and(|it| it.fringe.is_some()))
    };
    let Some(carrier) = carrier else { return by_turns };
    if Some(carrier) != roots[0] {
        // They are in one lane.
        return if region.shared(carrier).is_some() { Term::FALSE } else { by_turns };
    }
    let mut within_group = by_turns;
    for &id in common.iter().rev().filter(|&&id| region.shared(id).is_some()) {
        let (trip, later_trip) = (symbols.trip(id, View::FIRST), symbols.trip(id, later));
        let (is_less, is_more) =
            (symbols.terms.less(true, later_trip, trip), symbols.terms.less(true, trip, later_trip));
        within_group = if within_group == Term::TRUE {
            !is_more
        } else {
            let is_tied = symbols.terms.all(&[!is_more, within_group]);
            symbols.terms.any(&[is_less, is_tied])
        };
    }
    if has_fringe(pair.earlier) || has_fringe(pair.later) {
        within_group = Term::TRUE;
    }
    let is_near = symbols.is_within(carrier, later, region.claim.width);
    symbols.terms.all(&[is_near, within_group])
}
