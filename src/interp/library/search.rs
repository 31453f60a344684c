//! `qsort` and `bsearch`, as machines that pause at each comparison, since the function that
//! compares runs on the interpreter's own stack.

use super::{Answer, Call, Reply};
use crate::interp::memory::Area;
use crate::interp::{Cause, Memory, Stop};

/// A sort or a search under way.
pub(in crate::interp) struct Search {
    /// The address of the function that compares.
    pub(in crate::interp) compare: u64,
    /// The result, once it has ended.
    pub(in crate::interp) found: u64,
    base: u64,
    size: u64,
    progress: Progress,
}

enum Progress {
    Halving { key: u64, low: u64, high: u64 },
    Merging(Merge),
}

/// A stable merge sort of the elements' numbers, from the bottom up.
struct Merge {
    /// Sorted runs of `width` elements.
    runs: Vec<u32>,
    merged: Vec<u32>,
    width: usize,
    /// What is left of the two runs that are being merged.
    left: std::ops::Range<usize>,
    right: std::ops::Range<usize>,
}

pub(super) fn qsort(call: &mut Call<'_, '_>) -> Answer {
    let (base, count, size, compare) = (call.bits(0)?, call.bits(1)?, call.bits(2)?, call.bits(3)?);
    let count = if size == 0 { 0 } else { count };
    // This also bounds the count, before anything is allocated for it.
    call.memory_mut().copy(base, base, count.saturating_mul(size))?;
    let merge = Merge { runs: (0..count as u32).collect(), merged: Vec::new(), width: 1, left: 0..0, right: 0..0 };
    Ok(Reply::Search(Box::new(Search { compare, found: 0, base, size, progress: Progress::Merging(merge) })))
}

pub(super) fn bsearch(call: &mut Call<'_, '_>) -> Answer {
    let progress = Progress::Halving { key: call.bits(0)?, low: 0, high: call.bits(2)? };
    let (base, size, compare) = (call.bits(1)?, call.bits(3)?, call.bits(4)?);
    Ok(Reply::Search(Box::new(Search { compare, found: 0, base, size, progress })))
}

impl Search {
    /// Takes the outcome of the last comparison, and gives the next two addresses to compare.
    pub(in crate::interp) fn advance(
        &mut self,
        memory: &mut Memory,
        order: Option<i64>,
    ) -> Result<Option<[u64; 2]>, Stop> {
        let (base, size) = (self.base, self.size);
        let element = |number: u64| base.wrapping_add(number.wrapping_mul(size));
        match &mut self.progress {
            Progress::Halving { key, low, high } => {
                let middle = low.midpoint(*high);
                match order {
                    Some(0) => (self.found, *high) = (element(middle), *low),
                    Some(..0) => *high = middle,
                    Some(_) => *low = middle + 1,
                    None => {}
                }
                Ok((low < high).then(|| [*key, element(low.midpoint(*high))]))
            }
            Progress::Merging(merge) => {
                if let Some(pair) = merge.advance(order) {
                    return Ok(Some(pair.map(|number| element(number.into()))));
                }
                let (mark, total) = (memory.stack_mark(), merge.runs.len() as u64 * size);
                let old = memory.add(Area::Stack, total, 1)?;
                memory.copy(old, base, total)?;
                let mut moves = (0..).zip(&merge.runs);
                let moved: Result<(), Cause> =
                    moves.try_for_each(|(to, &from)| memory.copy(element(to), old + u64::from(from) * size, size));
                memory.release_stack(mark);
                Ok(moved.and(Ok(None))?)
            }
        }
    }
}

impl Merge {
    fn advance(&mut self, order: Option<i64>) -> Option<[u32; 2]> {
        if let Some(order) = order {
            let taken = if order <= 0 { self.left.next() } else { self.right.next() };
            self.merged.extend(taken.map(|index| self.runs[index]));
        }
        let count = self.runs.len();
        while self.left.is_empty() || self.right.is_empty() {
            self.merged.extend(self.left.by_ref().chain(self.right.by_ref()).map(|index| self.runs[index]));
            if self.merged.len() == count {
                self.runs = std::mem::take(&mut self.merged);
                self.width *= 2;
                if self.width >= count {
                    return None;
                }
            }
            let [start, middle, end] = [0, 1, 2].map(|runs| count.min(self.merged.len() + runs * self.width));
            (self.left, self.right) = (start..middle, middle..end);
        }
        Some([self.runs[self.left.start], self.runs[self.right.start]])
    }
}
