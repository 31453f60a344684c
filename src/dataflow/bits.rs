//! A bit set that stores only its non-zero words, so that a set per block does not cost
//! blocks × registers.

/// A set of small numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SparseBits {
    /// By rising word number; no word is zero.
    words: Vec<(u32, u64)>,
}

impl SparseBits {
    fn locate(&self, bit: u32) -> (Result<usize, usize>, u64) {
        (self.words.binary_search_by_key(&(bit / 64), |word| word.0), 1 << (bit % 64))
    }

    /// Whether the number is in the set.
    pub fn contains(&self, bit: u32) -> bool {
        let (place, mask) = self.locate(bit);
        place.is_ok_and(|place| self.words[place].1 & mask != 0)
    }

    /// Adds a number.
    pub fn insert(&mut self, bit: u32) {
        match self.locate(bit) {
            (Ok(place), mask) => self.words[place].1 |= mask,
            (Err(place), mask) => self.words.insert(place, (bit / 64, mask)),
        }
    }

    /// Takes a number out.
    pub fn remove(&mut self, bit: u32) {
        if let (Ok(place), mask) = self.locate(bit) {
            self.words[place].1 &= !mask;
            if self.words[place].1 == 0 {
                self.words.remove(place);
            }
        }
    }

    /// Adds all of `other`, and returns whether any was new.
    pub fn union_with(&mut self, other: &SparseBits) -> bool {
        let (known, mut place, mut grew) = (self.words.len(), 0, false);
        for &(number, bits) in &other.words {
            while place < known && self.words[place].0 < number {
                place += 1;
            }
            if place < known && self.words[place].0 == number {
                grew |= bits & !self.words[place].1 != 0;
                self.words[place].1 |= bits;
            } else {
                self.words.push((number, bits));
            }
        }
        let added_words = self.words.len() > known;
        if added_words && known > 0 {
            // Two sorted runs, which the stable sort merges in linear time.
            self.words.sort_by_key(|word| word.0);
        }
        grew || added_words
    }

    /// How many numbers there are.
    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.1.count_ones() as usize).sum()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The numbers, rising.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.words.iter().flat_map(|&(number, bits)| {
            let rests = std::iter::successors(Some(bits), |rest| Some(rest & (rest - 1)).filter(|&rest| rest != 0));
            rests.map(move |rest| number * 64 + rest.trailing_zeros())
        })
    }
}
