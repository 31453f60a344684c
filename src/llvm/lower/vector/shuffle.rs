//! `shufflevector`, one chunk of the result at a time.
//!
//! ```text
//! shufflevector <8 x i32> %v, poison, <0, 2, 4, 6>     =>   even %v0, %v1
//! shufflevector <4 x i32> %a, %b, <3, 5, 0, 7>         =>   blend <-1, 0, -1, 0>, (permute %a, <3, 1, 0, 3>), %b
//! ```

use super::chunks::{times, viewed};
use super::same_type;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::emit::{Emitter, Parts};
use crate::llvm::syntax::Operand;
use crate::llvm::vector::SIMD_BYTES;
use crate::llvm::{Fault, Result};
use crate::rtl::{ExprId, Mode, Op};

/// A chunk and one of its elements, or nothing if any value will do.
type Pick = Option<(ExprId, u32)>;

/// From a place and the number of elements, the element of both operands together that goes there.
type Order = fn(u32, u32) -> u32;

/// The shuffles that RTL has names for.
const NAMED: [(Op, Order); 5] = [
    (Op::ZipLow, |place, count| place % 2 * count + place / 2),
    (Op::ZipHigh, |place, count| place % 2 * count + (count + place) / 2),
    (Op::Even, |place, _| 2 * place),
    (Op::Odd, |place, _| 2 * place + 1),
    (Op::Slide, |place, count| count - 1 + place),
];

impl Lowering<'_, '_> {
    /// The vector whose lanes are those at these places in the sources, which have one type and are laid end to end.
    pub(super) fn shuffle(&mut self, sources: &[Operand], picks: &[Option<u32>]) -> Result<Operand> {
        let vector = self.shape(sources[0].ty)?;
        sources.iter().try_for_each(|source| same_type(source.ty, sources[0].ty))?;
        if picks.iter().flatten().any(|&pick| (pick / vector.count) as usize >= sources.len()) {
            return Err(Fault::new("this picks a lane that the vector does not have"));
        }
        let definition = self.unit.types.checked_vector(picks.len() as u64, vector.element)?;
        let from = if vector.is_mask() { self.mask_mode(sources)? } else { vector.chunk };
        let to = from.and_then(|from| self.unit.types.chunk_of(picks.len() as u32, from.element()));
        let (Some(from), Some(to)) = (from, to) else { return self.shuffle_lanes(sources, picks) };
        let mut chunks = Parts::new();
        for &source in sources {
            chunks.extend(if vector.is_mask() { self.mask_for(source, from)? } else { self.value(source)? });
        }
        let locate = |lane: u32| (chunks[(lane / from.count()) as usize], lane % from.count());
        let picks: Vec<Pick> = picks.iter().map(|pick| pick.map(locate)).collect();
        let mut shuffler = Shuffler { out: &mut self.out, permutes_bytes: self.unit.types.vector_unit.permutes_bytes };
        let parts: Parts = picks.chunks(to.count() as usize).map(|picks| shuffler.gather(to, picks)).collect();
        let ty = self.unit.types.intern(definition);
        self.vector_in(ty, &parts)
    }

    /// As [`Lowering::shuffle`], with a lane for every place.
    pub(super) fn pick_lanes(&mut self, sources: &[Operand], picks: impl Iterator<Item = u32>) -> Result<Operand> {
        self.shuffle(sources, &picks.map(Some).collect::<Vec<_>>())
    }

    fn shuffle_lanes(&mut self, sources: &[Operand], picks: &[Option<u32>]) -> Result<Operand> {
        let mut lanes = Vec::new();
        for &source in sources {
            lanes.extend(self.lanes(source)?);
        }
        let any = picks.iter().flatten().next().copied().unwrap_or(0);
        let picked: Vec<Operand> = picks.iter().map(|pick| lanes[pick.unwrap_or(any) as usize]).collect();
        self.vector_from(&picked)
    }
}

struct Shuffler<'e, 'a> {
    out: &'e mut Emitter<'a>,
    permutes_bytes: bool,
}

/// The chunks that are picked from, each once.
fn sources_of(picks: &[Pick]) -> Parts {
    let mut sources = Parts::new();
    for &(source, _) in picks.iter().flatten() {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

/// Whether each element is the one that `expected` gives for its place.
fn follows(picks: &[Pick], expected: impl Fn(u32) -> (ExprId, u32)) -> bool {
    (0..).zip(picks).all(|(place, pick)| pick.is_none_or(|pick| pick == expected(place)))
}

/// One named shuffle that does it all, with its operands.
fn named(picks: &[Pick]) -> Option<(Op, [ExprId; 2])> {
    let (count, sources) = (picks.len() as u32, sources_of(picks));
    let (&first, &last) = (sources.first()?, sources.last()?);
    let mut candidates = NAMED.into_iter().flat_map(|shuffle| [(shuffle, [first, last]), (shuffle, [last, first])]);
    let ((op, _), operands) = candidates.find(|&((_, element_at), operands)| {
        follows(picks, |place| {
            (operands[(element_at(place, count) / count) as usize], element_at(place, count) % count)
        })
    })?;
    Some((op, operands))
}

impl Shuffler<'_, '_> {
    /// The chunk with these elements, which come from chunks of one mode.
    fn gather(&mut self, mode: Mode, picks: &[Pick]) -> ExprId {
        let Some(&(source, index)) = picks.iter().flatten().next() else { return self.out.func.constant(mode, 0) };
        let from = self.out.mode(source);
        if from == mode && follows(picks, |place| (source, place)) {
            source
        } else if follows(picks, |_| (source, index)) {
            let element = self.out.element(source, index);
            self.out.join(&vec![element; picks.len()])
        } else if from.count() < mode.count() {
            let (low, high) = picks.split_at(picks.len() / 2);
            let halves = [low, high].map(|picks| self.gather(times(mode, mode.count() / 2), picks));
            self.out.join(&halves)
        } else if from.count() > mode.count() {
            self.gather_from_longer(mode, from, picks)
        } else if let Some((op, operands)) = named(picks) {
            self.out.simd(op, mode, &operands)
        } else {
            let ways = [Self::in_pairs, Self::by_deinterleaving, Self::by_interleaving];
            ways.into_iter().find_map(|way| way(self, mode, picks)).unwrap_or_else(|| self.by_blending(mode, picks))
        }
    }

    fn gather_from_longer(&mut self, mode: Mode, from: Mode, picks: &[Pick]) -> ExprId {
        let (half, sources) = (from.count() / 2, sources_of(picks));
        let uses = |source: ExprId, is_high: bool| {
            picks.iter().flatten().any(|&(picked, index)| picked == source && (index >= half) == is_high)
        };
        // Shuffles within 16 bytes are the cheap ones.
        let is_one_wide_source = sources.len() == 1 && from.bytes() > SIMD_BYTES;
        if !is_one_wide_source && sources.iter().any(|&source| uses(source, false) && uses(source, true)) {
            let mut padded = picks.to_vec();
            padded.resize(from.count() as usize, None);
            let whole = self.gather(from, &padded);
            return self.out.regroup(&[whole], mode.count())[0];
        }
        let halves: Vec<[ExprId; 2]> =
            sources.iter().map(|&source| [false, true].map(|is_high| self.out.half(source, is_high))).collect();
        let picks = remapped(picks, |source, index| (halves[source][(index / half) as usize], index % half));
        self.gather(mode, &picks)
    }

    /// Moves elements of twice the width, if all go in aligned pairs and are too narrow for every machine to move.
    fn in_pairs(&mut self, mode: Mode, picks: &[Pick]) -> Option<ExprId> {
        let wide = viewed(mode, 2 * mode.element().bits()).filter(|wide| wide.is_simd())?;
        let sources = sources_of(picks);
        let mut pairs = Vec::new();
        for pair in picks.chunks(2) {
            let start = pair.iter().flatten().next().map(|&(source, index)| (source, index & !1));
            if start.is_some_and(|(source, index)| !follows(pair, |place| (source, index + place))) {
                return None;
            }
            pairs.push(start);
        }
        if mode.element().bytes() >= 4 && named(&remapped(&pairs, |at, index| (sources[at], index / 2))).is_none() {
            return None;
        }
        let view = |source: ExprId| {
            // Poison in one element must not reach its neighbour.
            let frozen = self.out.freeze(source);
            self.out.reinterpret(frozen, wide)
        };
        let views: Parts = sources.into_iter().map(view).collect();
        let moved = self.gather(wide, &remapped(&pairs, |source, index| (views[source], index / 2)));
        Some(self.out.reinterpret(moved, mode))
    }

    /// If only even elements or only odd ones are wanted, two sources can be packed into one first.
    fn by_deinterleaving(&mut self, mode: Mode, picks: &[Pick]) -> Option<ExprId> {
        let (sources, parity) = (sources_of(picks), picks.iter().flatten().next()?.1 % 2);
        let is_worth_it = sources.len() > 2 || !self.can_permute(mode);
        if !is_worth_it || picks.iter().flatten().any(|&(_, index)| index % 2 != parity) {
            return None;
        }
        let op = if parity == 0 { Op::Even } else { Op::Odd };
        let packed: Parts =
            sources.chunks(2).map(|pair| self.out.simd(op, mode, &[pair[0], pair[pair.len() - 1]])).collect();
        let picks =
            remapped(picks, |source, index| (packed[source / 2], (source as u32 % 2 * mode.count() + index) / 2));
        Some(self.gather(mode, &picks))
    }

    /// Four sources that take turns are zipped in two rounds.
    fn by_interleaving(&mut self, mode: Mode, picks: &[Pick]) -> Option<ExprId> {
        if sources_of(picks).len() <= 2 {
            return None;
        }
        [(Op::ZipLow, 0), (Op::ZipHigh, picks.len() / 2)].into_iter().find_map(|(zip, start)| {
            let [first, second] = [0, 1].map(|side| {
                let mut operand = vec![None; picks.len()];
                operand[start..].iter_mut().zip(picks[side..].iter().step_by(2)).for_each(|(to, from)| *to = *from);
                named(&operand)
            });
            let operands = [first?, second?].map(|(op, operands)| self.out.simd(op, mode, &operands));
            Some(self.out.simd(zip, mode, &operands))
        })
    }

    fn can_permute(&self, mode: Mode) -> bool {
        self.permutes_bytes || mode.element().bytes() >= 4
    }

    /// Puts the elements of each source in their places, and blends the results.
    fn by_blending(&mut self, mode: Mode, picks: &[Pick]) -> ExprId {
        let is_in_place = (0..).zip(picks).all(|(place, pick)| pick.is_none_or(|(_, index)| index == place));
        if !is_in_place && !self.can_permute(mode) {
            let any = self.out.func.constant(mode.element(), 0);
            let elements: Parts =
                picks.iter().map(|pick| pick.map_or(any, |(source, index)| self.out.element(source, index))).collect();
            return self.out.join(&elements);
        }
        let mut blended = None;
        for source in sources_of(picks) {
            let own: Vec<Option<u32>> =
                picks.iter().map(|pick| pick.filter(|pick| pick.0 == source).map(|pick| pick.1)).collect();
            let placed = self.permute(source, &own);
            let mask: Vec<u64> = own.iter().map(|index| if index.is_some() { u64::MAX } else { 0 }).collect();
            let mask = self.out.func.elements(mode.as_integers(), &mask);
            blended = Some(blended.map_or(placed, |earlier| self.out.simd(Op::Blend, mode, &[mask, placed, earlier])));
        }
        blended.expect("some element is picked")
    }

    fn permute(&mut self, source: ExprId, indices: &[Option<u32>]) -> ExprId {
        let mode = self.out.mode(source);
        let order: Vec<u64> = (0..).zip(indices).map(|(place, index)| index.unwrap_or(place).into()).collect();
        if let Some(bits) = self.out.func.as_elements(source) {
            let bits: Vec<u64> = order.iter().map(|&index| bits[index as usize]).collect();
            return self.out.func.elements(mode, &bits);
        }
        if order.iter().copied().eq(0..order.len() as u64) {
            return source;
        }
        let order = self.out.func.elements(mode.as_integers(), &order);
        self.out.simd(Op::Permute, mode, &[source, order])
    }
}

/// The picks from other chunks. `place` gets the position of the old chunk among [`sources_of`], and the element.
fn remapped(picks: &[Pick], place: impl Fn(usize, u32) -> (ExprId, u32)) -> Vec<Pick> {
    let sources = sources_of(picks);
    let position = |source: ExprId| sources.iter().take_while(|&&other| other != source).count();
    picks.iter().map(|pick| pick.map(|(source, index)| place(position(source), index))).collect()
}
