//! Values as callers and hosts see them.

use std::fmt;

use crate::rtl::{LaneMask, Mode};

/// One scalar, or one lane, in a running function.
#[derive(Clone, Copy, Debug, Default)]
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

/// A value of any mode. Each lane may be poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    mode: Mode,
    poison: LaneMask,
    /// Four lanes lie two to a word. A poison lane is zero.
    words: [u64; 2],
}

impl Value {
    /// The scalar with these low bits.
    pub fn from_bits(mode: Mode, bits: u64) -> Value {
        Value { mode, poison: LaneMask::NONE, words: [bits & mode.mask(), 0] }
    }

    /// An integer, wrapped to its mode.
    pub fn int(mode: Mode, value: i64) -> Value {
        Value::from_bits(mode, value as u64)
    }

    /// A float, rounded to its mode; for `v4f32`, in every lane.
    pub fn float(mode: Mode, value: f64) -> Value {
        let bits = if mode == Mode::F64 { value.to_bits() } else { (value as f32).to_bits().into() };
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
        let mut value = Value::from_bits(mode, 0);
        for lane in 0..mode.lanes() {
            match lane_bits(lane) {
                Some(bits) => value.words[lane as usize / 2] |= (bits & lane_mode(mode).mask()) << (lane % 2 * 32),
                None => value.poison = value.poison | LaneMask::single(lane),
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
        !self.poison.is_empty()
    }

    /// The bits of one lane, zero-extended, unless it is poison or the mode has no such lane.
    pub fn lane(self, lane: u8) -> Option<u64> {
        (lane < self.mode.lanes() && !self.poison.contains(lane))
            .then(|| self.words[lane as usize / 2] >> (lane % 2 * 32) & lane_mode(self.mode).mask())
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
    if mode == Mode::V4F32 { Mode::F32 } else { mode }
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
            (_, Some(value)) if self.mode == Mode::F64 => format!("{value:?}"),
            (_, Some(value)) => format!("{:?}", value as f32),
            (Some(bits), None) => self.mode.wrap(bits as i64).to_string(),
        };
        match self.mode {
            Mode::V4F32 => write!(out, "({})", [0, 1, 2, 3].map(lane).join(", ")),
            _ => out.write_str(&lane(0)),
        }
    }
}
