//! The boundary values that the operands of a sample take.

use crate::interp::{Value, digest};
use crate::rtl::{Mode, Op};

/// How many values an operand takes. It is prime, so `COUNT` squared trips give any two operands every pair.
pub(super) const COUNT: usize = 13;

/// What an operand is for, where not every value would give a defined result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Any,
    /// A shift count or an index.
    Below(u32),
    SignedDivisor,
    UnsignedDivisor,
    Mask,
    /// Its bits are shown, so they must be no NaN in any mode.
    Bits,
    /// The operand of a library function, whose last bit may differ unless the result is exact.
    PowerOfTwo,
}

impl Role {
    /// That of an operand, if the operation's result has this role.
    pub(super) fn of_operand(self, op: Op, place: usize, [result, operand]: [Mode; 2]) -> Role {
        match (op, place) {
            (Op::Shl | Op::LShr | Op::AShr, 1) => Role::Below(result.element().bits()),
            (Op::Permute, 1) => Role::Below(result.count()),
            (Op::SDiv | Op::SRem, 1) => Role::SignedDivisor,
            (Op::UDiv | Op::URem, 1) => Role::UnsignedDivisor,
            (Op::Blend | Op::MaskBits | Op::Any, 0) | (Op::Masked, 1) => Role::Mask,
            (Op::Bitcast, 0) if result.element().is_float() || operand.element().is_float() => Role::Bits,
            (Op::CopySign, 1) => Role::Bits,
            (Op::Exp2 | Op::Log2, 0) => Role::PowerOfTwo,
            (Op::Trunc | Op::Load(_), _) => self,
            _ => Role::Any,
        }
    }
}

/// The values of one operand.
pub(super) struct Column {
    role: Role,
    values: Vec<u64>,
    /// Which of the sample's operands it is.
    number: usize,
}

impl Column {
    /// `constant` is one that the sample has, whose neighbours are boundaries too.
    pub(super) fn new(element: Mode, role: Role, number: usize, constant: Option<i64>) -> Column {
        let floats = |values: &[f64]| values.iter().filter_map(|&value| Value::float(element, value).bits()).collect();
        let values = match role {
            Role::Below(limit) => {
                (0..COUNT as u64).map(|step| step * u64::from(limit - 1) / (COUNT as u64 - 1)).collect()
            }
            Role::Bits => {
                vec![0, 0x0102_0304_0506_0708, 0x8081_8283_8485_8687, 0x7e7e_7e7e_7e7e_7e7e, 0xfe01_fe02_fe03_fe04]
            }
            Role::PowerOfTwo => floats(&[1.0, 2.0, 4.0, 64.0, f64::INFINITY]),
            _ if element.is_float() => {
                let largest = if element == Mode::F32 { f32::MAX.into() } else { f64::MAX };
                let mut values: Vec<u64> = floats(&[0.0, -0.0, 1.0, -1.5, 0.1, 4e9, -2_147_483_648.0, 1e19, largest]);
                values.extend(floats(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN]));
                // The least that is not zero.
                values.push(1);
                values
            }
            _ => integers(element, role, constant),
        };
        Column { role, values, number }
    }

    /// The bits of one of the `lanes` elements on a trip.
    pub(super) fn bits(&self, trip: usize, lane: usize, lanes: usize) -> u64 {
        if self.role == Role::Mask {
            let is_set = match trip {
                0 => false,
                1 => true,
                2 => lane == 0,
                3 => lane == lanes - 1,
                _ => digest((trip, lane)) & 1 != 0,
            };
            return if is_set { u64::MAX } else { 0 };
        }
        let turn = trip * lanes + lane;
        self.values[(turn + self.number * (turn / COUNT)) % COUNT % self.values.len()]
    }
}

fn integers(mode: Mode, role: Role, constant: Option<i64>) -> Vec<u64> {
    let (least, most, half) = (mode.signed_min(), mode.signed_max(), 1i64 << (mode.bits() / 2));
    // `least + 0x401` is just above a tie when it is rounded to a double as an unsigned number.
    let mut values = vec![0, 1, -1, least, most, least + 0x401, 0x4123_4567_49ab_4d6f, half - 1, half, -half / 2 - 1];
    values
        .extend(constant.map_or([2, -3, most - 1], |middle| [middle.wrapping_sub(1), middle, middle.wrapping_add(1)]));
    values.retain(|&value| match role {
        Role::SignedDivisor => !matches!(mode.wrap(value), 0 | -1),
        Role::UnsignedDivisor => mode.wrap(value) != 0,
        _ => true,
    });
    values.into_iter().map(|value| value as u64).collect()
}
