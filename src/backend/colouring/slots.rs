//! Gives each web that is ever in memory a spill slot. Webs that are never live together share one, and those that are
//! named most often get the first slots, whose offsets are short.

use std::cmp::Reverse;

use regalloc2::{Allocation, SpillSlot};

use super::lives::{Lives, early, points_of, preds, terminator};
use super::webs::{Ranges, Webs};
use super::{Move, Value};
use crate::backend::code::Code;
use crate::backend::registers::WORD;
use crate::rtl::{Id, IdLists, IdMap};

/// A web tries this many of the first slots, and as many of the last, before it takes a new one.
const MOST_TRIES: usize = 16;

/// Replaces the numbers of webs with those of slots, and returns how many there are.
pub(super) fn assign(
    code: &Code,
    lives: &Lives,
    webs: &Webs,
    operands: &mut [Allocation],
    moves: &mut [Move],
) -> usize {
    let places = operands.iter_mut().chain(moves.iter_mut().flat_map(|each| [&mut each.from, &mut each.to]));
    let places: Vec<&mut Allocation> = places.filter(|place| place.is_stack()).collect();
    if places.is_empty() {
        return 0;
    }
    let count = code.modes.len();
    let (mut mentions, mut spilled) = (IdMap::filled(count, 0u32), Vec::new());
    for web in places.iter().map(|place| Value::new(place.index())) {
        spilled.extend((mentions[web] == 0).then_some(web));
        mentions[web] += 1;
    }
    spilled.sort_by_key(|&web| Reverse(mentions[web]));
    let values = (0..count).map(Value::new).map(|value| (webs.of(value), value));
    let values = IdLists::group(count, values.filter(|&(web, _)| mentions[web] > 0));

    // The size of each slot, and where it is in use.
    let mut slots: Vec<(u64, Ranges)> = Vec::new();
    let mut numbers = IdMap::filled(count, 0);
    for web in spilled {
        let life = if web.index() < count { life_of(code, lives, &values[web]) } else { vec![(0, u32::MAX)] };
        let size = values[web].iter().map(|value| u64::from(code.modes[value.index()].bytes())).fold(WORD, u64::max);
        let mut tries =
            (0..slots.len().min(MOST_TRIES)).chain(slots.len().saturating_sub(MOST_TRIES).max(MOST_TRIES)..slots.len());
        let shared = tries.find(|&slot| slots[slot].0 == size && !life.iter().any(|&it| slots[slot].1.overlaps(it)));
        numbers[web] = shared.unwrap_or_else(|| {
            slots.push((size, Ranges::default()));
            slots.len() - 1
        });
        slots[numbers[web]].1.extend(life.into_iter());
    }
    for place in places {
        *place = Allocation::stack(SpillSlot::new(numbers[Value::new(place.index())]));
    }
    slots.len()
}

/// Disjoint ranges. A parameter's slot is written before the jumps to its block, so these count too.
fn life_of(code: &Code, lives: &Lives, values: &[Value]) -> Vec<(u32, u32)> {
    let mut ranges = Vec::new();
    for &value in values {
        ranges.extend(lives.of(value).iter().map(|stretch| (stretch.start, stretch.end)));
        if let Some(definition) = lives.definitions[value].filter(|definition| definition.parameter.is_some()) {
            let jump = |pred| (early(terminator(code, pred)), points_of(code, pred).end);
            ranges.extend(preds(code, definition.block).map(jump));
        }
    }
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next.0 <= kept.1;
        if touches {
            kept.1 = kept.1.max(next.1);
        }
        touches
    });
    ranges
}
