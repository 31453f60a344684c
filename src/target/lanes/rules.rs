//! The `[lanes]` table of a target file.

use smallvec::SmallVec;

use crate::rtl::{Function, Inst, InstKind, Lane, LaneMask, Op, Pick, Swizzle};
use crate::target::error::Fault;
use crate::target::table::Entry;
use crate::target::{Cost, TargetError};

const KEYS: &[&str] =
    &["swizzles", "presubtract", "plain_readers", "one_lane", "inputs", "outputs", "constants", "operations"];
/// What the table of operations calls a copy, with or without a swizzle.
const MOVE: &str = "move";
const ALPHA: u8 = 3;

/// Sets of lanes that one instruction each can write.
pub(crate) type Groups = SmallVec<[LaneMask; 4]>;

/// What a four-lane machine can do.
#[derive(Clone, Debug, Default)]
pub(crate) struct LaneRules {
    /// What the first three lanes of an operand may be, all with one sign. The fourth is free, but
    /// for constants that are in none of these. With no entry, every swizzle is native.
    swizzles: Vec<[Lane; 3]>,
    /// Whether one operand of an instruction may be `1 - x`.
    pub(crate) presubtract: bool,
    /// The opaque instructions that read only temporaries and inputs, as they are.
    plain_readers: Vec<String>,
    /// The operations that compute one value, for all the lanes that they write.
    one_lane: Vec<Op>,
    /// How many input registers there are.
    pub(crate) inputs: u32,
    /// How many output registers there are.
    pub(crate) outputs: u32,
    /// How many constant slots there are.
    pub(crate) constants: u32,
    /// By name in RTL.
    operations: Vec<(&'static str, Operation)>,
}

#[derive(Clone, Debug)]
struct Operation {
    #[cfg_attr(not(feature = "backend"), expect(dead_code, reason = "only listings print it"))]
    mnemonic: String,
    cost: Cost,
}

fn key_of(op: Op) -> &'static str {
    match op {
        Op::Reg(_) | Op::Vector(_) | Op::Load(_) | Op::Swizzle(_) | Op::Extract(_) | Op::Splat | Op::Freeze => MOVE,
        _ => op.name(),
    }
}

fn operation_named(name: &str) -> Result<Op, Fault> {
    let known = Op::PLAIN.iter().map(|op| op.name()).chain([MOVE]);
    Op::from_name(name).ok_or_else(|| Fault::unknown("operation", name, known))
}

fn native_swizzle(word: &str) -> Result<[Lane; 3], Fault> {
    let lanes: Option<Vec<Lane>> = word.chars().map(Lane::from_letter).collect();
    lanes.and_then(|lanes| lanes.try_into().ok()).ok_or_else(|| {
        Fault::new(format!("`{}` is not a swizzle", word.escape_debug()))
            .suggest("write three of x, y, z, w, 0, 1 and h")
    })
}

/// A string of words, each read by `read`.
fn words<T>(entry: &Entry<'_>, read: impl Fn(&str) -> Result<T, Fault>) -> Result<Vec<T>, TargetError> {
    entry.string()?.split_whitespace().map(|word| read(word).map_err(|fault| entry.error(fault))).collect()
}

impl LaneRules {
    /// Takes in the keys of the table; those left out keep their values.
    pub(in crate::target) fn read(&mut self, table: &Entry<'_>) -> Result<(), TargetError> {
        for entry in table.table()? {
            match entry.name {
                "swizzles" => self.swizzles = words(&entry, native_swizzle)?,
                "presubtract" => self.presubtract = entry.boolean()?,
                "plain_readers" => self.plain_readers = words(&entry, |word| Ok(word.to_owned()))?,
                "one_lane" => self.one_lane = words(&entry, operation_named)?,
                "inputs" => self.inputs = entry.number()?,
                "outputs" => self.outputs = entry.number()?,
                "constants" => self.constants = entry.number()?,
                "operations" => entry.table()?.iter().try_for_each(|row| self.read_operation(row))?,
                _ => return Err(entry.unknown_key(KEYS)),
            }
        }
        if self.operations.iter().all(|row| row.0 != MOVE) {
            return Err(table.error(Fault::new("`[lanes.operations]` has no `move`")));
        }
        Ok(())
    }

    fn read_operation(&mut self, row: &Entry<'_>) -> Result<(), TargetError> {
        let key =
            if row.name == MOVE { MOVE } else { operation_named(row.name).map_err(|fault| row.error(fault))?.name() };
        let [mnemonic, cost] = &row.items()?.collect::<Vec<_>>()[..] else {
            return Err(row.error(Fault::new("expected `[\"MNEMONIC\", [speed, size]]`")));
        };
        let mnemonic = mnemonic.string()?.replace(char::is_control, " ");
        self.operations.retain(|other| other.0 != key);
        self.operations.push((key, Operation { mnemonic, cost: cost.cost()? }));
        Ok(())
    }

    fn operation(&self, op: Op) -> Option<&Operation> {
        let key = key_of(op);
        self.operations.iter().find(|row| row.0 == key).map(|row| &row.1)
    }

    /// What a listing calls the instruction whose value has this operation at its root.
    #[cfg(feature = "backend")]
    pub(crate) fn mnemonic(&self, op: Op) -> Option<&str> {
        self.operation(op).map(|operation| operation.mnemonic.as_str())
    }

    pub(super) fn cost(&self, op: Op) -> Cost {
        self.operation(op).map_or(Cost::SIMPLE, |operation| operation.cost)
    }

    /// The operation of an instruction on lanes, if the machine does not have it.
    pub(crate) fn lacks(&self, func: &Function, inst: &Inst) -> Option<Op> {
        let InstKind::Set { src, .. } = inst.kind else { return None };
        Some(func[src].op).filter(|&op| self.operation(op).is_none())
    }

    pub(super) fn is_plain_reader(&self, opcode: &str) -> bool {
        self.plain_readers.iter().any(|name| name == opcode)
    }

    pub(super) fn is_one_lane(&self, op: Op) -> bool {
        self.one_lane.contains(&op)
    }

    /// Whether an operand can have this constant in a lane without a constant slot.
    pub(crate) fn is_inline(&self, lane: Lane) -> bool {
        self.swizzles.is_empty() || self.swizzles.iter().any(|native| native.contains(&lane))
    }

    /// Whether one instruction can read the `wanted` lanes through this swizzle.
    pub(crate) fn is_native(&self, swizzle: Swizzle, wanted: LaneMask) -> bool {
        let colour = wanted & LaneMask::XYZ;
        let is_uniform = |mask: LaneMask| (mask & colour).is_empty() || mask & colour == colour;
        let agrees =
            |native: &[Lane; 3]| colour.iter().all(|lane| native[lane as usize] == swizzle.lanes[lane as usize]);
        let alpha = swizzle.pick(ALPHA).lane;
        self.swizzles.is_empty()
            || (is_uniform(swizzle.negate)
                && is_uniform(swizzle.absolute)
                && self.swizzles.iter().any(agrees)
                && (!wanted.contains(ALPHA) || alpha.source().is_some() || self.is_inline(alpha)))
    }

    /// The constant lane with this value, if the machine has it.
    pub(crate) fn inline_pick(&self, value: f32) -> Option<Pick> {
        Pick::of_value(value).filter(|pick| self.is_inline(pick.lane))
    }
}

/// Divides lanes into few sets that each pass a test. A lane by itself is taken to pass.
pub(super) fn group_lanes(lanes: LaneMask, go_together: impl Fn(LaneMask) -> bool) -> Groups {
    let mut groups = Groups::new();
    for lane in lanes.iter().map(LaneMask::single) {
        match groups.iter_mut().find(|group| go_together(**group | lane)) {
            Some(group) => *group = *group | lane,
            None => groups.push(lane),
        }
    }
    groups
}
