//! Values as callers and hosts see them.

use std::fmt;

use crate::rtl::Mode;

/// The most cells in one value.
pub(super) const MOST_CELLS: usize = Mode::WIDEST as usize;

/// One scalar, lane or element in a running function.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cell {
    pub(super) bits: u64,
    pub(super) poison: bool,
}

impl Cell {
    pub(super) const POISON: Cell = Cell { bits: 0, poison: true };

    #[inline]
    pub(super) fn of(bits: u64) -> Cell {
        Cell { bits, poison: false }
    }
}

/// A value of any mode. Each lane may be poison. The elements of a SIMD value count as its lanes here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    mode: Mode,
    /// A bit for each lane.
    poison: u32,
    /// The lanes, packed from the lowest bit up. A poison lane is zero.
    words: [u64; MOST_CELLS / 8],
}

impl Value {
    /// The scalar with these low bits; for a SIMD mode, in every element.
    pub fn from_bits(mode: Mode, bits: u64) -> Value {
        if mode.is_simd() {
            return Value::from_lanes(mode, |_| Some(bits));
        }
        Value { mode, poison: 0, words: [bits & mode.mask(), 0, 0, 0] }
    }

    /// An integer, wrapped to its mode.
    pub fn int(mode: Mode, value: i64) -> Value {
        Value::from_bits(mode, value as u64)
    }

    /// A float, rounded to its mode; for `v4f32` or a SIMD mode, in every lane.
    pub fn float(mode: Mode, value: f64) -> Value {
        let bits = if mode.element() == Mode::F64 { value.to_bits() } else { (value as f32).to_bits().into() };
        Value::from_lanes(mode, |_| Some(bits))
    }

    /// A four-lane value.
    pub fn vector(lanes: [f32; 4]) -> Value {
        Value::from_lanes(Mode::V4F32, |lane| Some(lanes[lane as usize].to_bits().into()))
    }

    /// Poison in every lane.
    pub fn poison(mode: Mode) -> Value {
        Value::from_lanes(mode, |_| None)
    }

    /// The value with the bits that `lane_bits` gives for each lane, and poison where it gives none.
    pub fn from_lanes(mode: Mode, mut lane_bits: impl FnMut(u8) -> Option<u64>) -> Value {
        let mut value = Value { mode, poison: 0, words: Default::default() };
        for lane in 0..cell_count(mode) {
            let offset = usize::from(lane) * lane_mode(mode).bits() as usize;
            match lane_bits(lane) {
                Some(bits) => value.words[offset / 64] |= (bits & lane_mode(mode).mask()) << (offset % 64),
                None => value.poison |= 1 << lane,
            }
        }
        value
    }

    /// Its mode.
    pub fn mode(self) -> Mode {
        self.mode
    }

    /// Whether any lane is poison.
    pub fn is_poison(self) -> bool {
        self.poison != 0
    }

    /// The bits of one lane, zero-extended, unless it is poison or the mode has no such lane.
    pub fn lane(self, lane: u8) -> Option<u64> {
        if lane >= cell_count(self.mode) || self.poison >> lane & 1 != 0 {
            return None;
        }
        let offset = usize::from(lane) * lane_mode(self.mode).bits() as usize;
        Some(self.words[offset / 64] >> (offset % 64) & lane_mode(self.mode).mask())
    }

    /// The bits of a scalar, zero-extended, unless it is poison.
    pub fn bits(self) -> Option<u64> {
        self.lane(0)
    }

    /// The signed value of an integer that is not poison.
    pub fn as_int(self) -> Option<i64> {
        self.bits().filter(|_| self.mode.is_int()).map(|bits| self.mode.wrap(bits as i64))
    }

    /// The value of a float, or of one of four lanes, that is not poison.
    pub fn as_float(self, lane: u8) -> Option<f64> {
        self.lane(lane).and_then(|bits| float_value(lane_mode(self.mode), bits))
    }

    pub(super) fn from_cells(mode: Mode, cell: impl Fn(usize) -> Cell) -> Value {
        Value::from_lanes(mode, |lane| Some(cell(lane as usize)).filter(|cell| !cell.poison).map(|cell| cell.bits))
    }

    /// One lane, cut down to a lane of `mode`.
    pub(super) fn cell(self, lane: u8, mode: Mode) -> Cell {
        self.lane(lane).map_or(Cell::POISON, |bits| Cell::of(bits & lane_mode(mode).mask()))
    }
}

/// The mode of each lane of a value.
#[inline]
pub(super) fn lane_mode(mode: Mode) -> Mode {
    if mode == Mode::V4F32 { Mode::F32 } else { mode.element() }
}

/// How many lanes or elements a value has.
#[inline]
pub(crate) fn cell_count(mode: Mode) -> u8 {
    mode.lanes().max(mode.count() as u8)
}

/// The number that these bits stand for, if the mode is a scalar float's.
pub(super) fn float_value(mode: Mode, bits: u64) -> Option<f64> {
    match mode {
        Mode::F32 => Some(f32::from_bits(bits as u32).into()),
        Mode::F64 => Some(f64::from_bits(bits)),
        _ => None,
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lane = |lane| match (self.lane(lane), self.as_float(lane)) {
            (None, _) => "poison".to_owned(),
            (_, Some(value)) if self.mode.element() == Mode::F64 => format!("{value:?}"),
            (_, Some(value)) => format!("{:?}", value as f32),
            (Some(bits), None) => self.mode.element().wrap(bits as i64).to_string(),
        };
        match cell_count(self.mode) {
            1 => out.write_str(&lane(0)),
            count => write!(out, "({})", (0..count).map(lane).collect::<Vec<_>>().join(", ")),
        }
    }
}
