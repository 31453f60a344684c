//! The forms of each mnemonic, from the opcode maps in Intel's manual, volume 2.
//!
//! A row has a mnemonic without its size suffix, and its forms with the shortest first. The rows are hashed when the
//! crate is compiled.

mod floats;
mod general;
mod integers;
mod shapes;

use super::form::Form;

type Row = (&'static str, &'static [Form]);

const TABLES: [&[Row]; 3] = [general::ROWS, floats::ROWS, integers::ROWS];
const BUCKETS: usize = 2048;

/// Each row's table and place in it, in the first free bucket from its hash on.
static INDEX: [Option<(u8, u8)>; BUCKETS] = {
    let mut index = [None; BUCKETS];
    let mut table = 0;
    while table < TABLES.len() {
        assert!(TABLES[table].len() <= 256);
        let mut row = 0;
        while row < TABLES[table].len() {
            let mut bucket = hash(TABLES[table][row].0.as_bytes());
            while index[bucket].is_some() {
                bucket = (bucket + 1) % BUCKETS;
            }
            index[bucket] = Some((table as u8, row as u8));
            row += 1;
        }
        table += 1;
    }
    index
};

/// The names of the comparisons of floats, in the order of their immediates. Only the first eight are in SSE.
const PREDICATES: [&str; 32] = [
    "eq", "lt", "le", "unord", "neq", "nlt", "nle", "ord", "eq_uq", "nge", "ngt", "false", "neq_oq", "ge", "gt",
    "true", "eq_os", "lt_oq", "le_oq", "unord_s", "neq_us", "nlt_uq", "nle_uq", "ord_s", "eq_us", "nge_uq", "ngt_uq",
    "false_os", "neq_os", "ge_oq", "gt_oq", "true_us",
];

/// What a mnemonic stands for.
#[derive(Clone, Copy, Default)]
pub(super) struct Found {
    pub(super) forms: &'static [Form],
    /// The mnemonic is that of the row with a `v` in front.
    pub(super) adds_vex: bool,
    /// What `cmov` and `set` add to their opcode.
    pub(super) condition: u8,
    /// The immediate that a name such as `cmpltps` stands for.
    pub(super) predicate: Option<u8>,
}

pub(super) fn find(name: &[u8]) -> Option<Found> {
    if let Some(forms) = row(name) {
        return Some(Found { forms, ..Found::default() });
    }
    let (adds_vex, name) = name.strip_prefix(b"v").map_or((false, name), |rest| (true, rest));
    let found = Found { adds_vex, ..Found::default() };
    match *name {
        _ if adds_vex && let Some(forms) = row(name) => Some(Found { forms, ..found }),
        [b'c', b'm', b'o', b'v', ref name @ ..] => {
            Some(Found { forms: general::CONDITIONAL_MOVE, condition: condition(name)?, ..found })
        }
        [b's', b'e', b't', ref name @ ..] => Some(Found { forms: general::SET, condition: condition(name)?, ..found }),
        [b'c', b'm', b'p', ref name @ .., shape @ (b'p' | b's'), precision @ (b's' | b'd')] => {
            let known = if adds_vex { &PREDICATES[..] } else { &PREDICATES[..8] };
            let predicate = known.iter().position(|known| known.as_bytes() == name)? as u8;
            Some(Found { forms: row(&[b'c', b'm', b'p', shape, precision])?, predicate: Some(predicate), ..found })
        }
        _ => None,
    }
}

/// The number of the condition that follows `j`, `set` or `cmov`. An `n` in front inverts its lowest bit.
pub(super) fn condition(name: &[u8]) -> Option<u8> {
    let (inversion, plain) = name.strip_prefix(b"n").map_or((0, name), |rest| (1, rest));
    let number = match plain {
        b"o" => 0,
        b"b" | b"c" => 2,
        b"ae" => 3,
        b"e" | b"z" => 4,
        b"be" => 6,
        b"a" => 7,
        b"s" => 8,
        b"p" => 10,
        b"pe" if inversion == 0 => 10,
        b"po" if inversion == 0 => 11,
        b"l" => 12,
        b"ge" => 13,
        b"le" => 14,
        b"g" => 15,
        _ => return None,
    };
    Some(number ^ inversion)
}

fn row(name: &[u8]) -> Option<&'static [Form]> {
    let mut bucket = hash(name);
    loop {
        let (table, row) = INDEX[bucket]?;
        let (known, forms) = TABLES[usize::from(table)][usize::from(row)];
        if known.as_bytes() == name {
            return Some(forms);
        }
        bucket = (bucket + 1) % BUCKETS;
    }
}

/// FNV-1a.
const fn hash(mut name: &[u8]) -> usize {
    let mut hash: u32 = 0x811c_9dc5;
    while let [first, rest @ ..] = name {
        (hash, name) = ((hash ^ *first as u32).wrapping_mul(0x0100_0193), rest);
    }
    hash as usize % BUCKETS
}
