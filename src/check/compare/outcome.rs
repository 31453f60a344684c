//! What a run ends with, and whether one such end is allowed in place of another.

use std::mem::discriminant;

use super::input::Input;
use crate::interp::{Allocation, Area, Effect, Interpreter, Memory, State, Stop, Trace, Value};
use crate::rtl::{Globals, HashSet, Mode};
use crate::target::FloatRules;

pub(super) type End = Result<Vec<Value>, Stop>;

/// All that can be seen of a finished run of the original.
pub(super) struct Outcome {
    pub(super) end: End,
    pub(super) fuel_used: u64,
    pub(super) doubtful: bool,
    /// Unless the run ended in a way after which nothing can look at it.
    memory: Option<Memory>,
    trace: Trace,
    output: [Vec<u8>; 2],
}

impl Outcome {
    pub(super) fn new(end: End, state: &State) -> Outcome {
        let memory = (matches!(end, Ok(_) | Err(Stop::Trap(_))) && !state.exited).then(|| state.memory.clone());
        let (trace, output) = (state.trace.clone(), state.output.clone());
        Outcome { end, fuel_used: state.fuel_used(), doubtful: state.doubtful, memory, trace, output }
    }
}

/// Whether a run that ends so has a meaning that a pass must keep.
pub(super) fn is_defined(end: &End) -> bool {
    matches!(end, Ok(_) | Err(Stop::Exit(_) | Stop::Abort | Stop::Trap(_)))
}

/// A run of the original and one of another version, from the same input.
pub(super) struct Pair<'a> {
    pub(super) before: &'a Outcome,
    pub(super) end: &'a End,
    pub(super) after: &'a Interpreter<'a>,
    pub(super) globals: &'a Globals,
    pub(super) input: &'a Input,
    pub(super) rules: FloatRules,
}

impl Pair<'_> {
    /// The first way in which the second run does what the first rules out.
    pub(super) fn difference(&self) -> Option<String> {
        let ending =
            || (!self.ends_alike()).then(|| contrast(self.describe(&self.before.end), self.describe(self.end)));
        if !is_defined(self.end) {
            return ending();
        }
        self.in_output().or_else(|| self.in_effects()).or_else(ending).or_else(|| self.in_memory())
    }

    /// Poison may become anything, and one NaN another.
    fn allows(&self, before: Value, after: Value) -> bool {
        let alike = |lane| match before.as_float(lane).zip(after.as_float(lane)) {
            Some((old, new)) => old.is_nan() && new.is_nan() || self.rules.ignore_signed_zero && old == new,
            None => false,
        };
        let kept = |lane| before.lane(lane).is_none_or(|bits| after.lane(lane) == Some(bits)) || alike(lane);
        before.mode() == after.mode() && (0..crate::interp::cell_count(before.mode())).all(kept)
    }

    fn ends_alike(&self) -> bool {
        match (&self.before.end, self.end) {
            (Ok(old), Ok(new)) => {
                old.len() == new.len() && old.iter().zip(new).all(|(&old, &new)| self.allows(old, new))
            }
            (Err(Stop::Trap(old)), Err(Stop::Trap(new))) => discriminant(&old.cause) == discriminant(&new.cause),
            (old, new) => old == new,
        }
    }

    fn describe(&self, end: &End) -> String {
        match end {
            Ok(values) if values.is_empty() => "it returns".to_owned(),
            Ok(values) => {
                format!(
                    "it returns {}",
                    values.iter().map(|&value| self.input.describe(value)).collect::<Vec<_>>().join(", ")
                )
            }
            Err(Stop::OutOfFuel) => "it does not end".to_owned(),
            Err(stop) => stop.to_string(),
        }
    }

    fn in_output(&self) -> Option<String> {
        let (old, new) = self.before.output.iter().zip(&self.after.state.output).find(|(old, new)| old != new)?;
        let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let start = old[..same].iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
        let number = old[..start].iter().filter(|&&byte| byte == b'\n').count() + 1;
        let line = |text: &[u8]| {
            let shown =
                text[start.max(same.saturating_sub(60))..].split(|&byte| byte == b'\n').next().unwrap_or_default();
            format!("\"{}\"", shown[..shown.len().min(120)].escape_ascii())
        };
        Some(contrast(format!("line {number} of the output is {}", line(old)), line(new)))
    }

    fn in_effects(&self) -> Option<String> {
        let (old, new) = (&self.before.trace, self.after.trace());
        let alike = |pair: &(&Effect, &Effect)| match *pair {
            (Effect::Store { address, value: old }, Effect::Store { address: other, value: new }) => {
                address == other && self.allows(*old, *new)
            }
            (old, new) => old == new,
        };
        let same = old.effects.iter().zip(&new.effects).take_while(alike).count();
        let effect = |trace: &Trace| trace.effects.get(same).map_or("missing".to_owned(), Effect::to_string);
        if same < old.effects.len().max(new.effects.len()) {
            return Some(contrast(format!("effect {} is {}", same + 1, effect(old)), effect(new)));
        }
        (old.count != new.count).then(|| contrast(format!("there are {} effects", old.count), new.count.to_string()))
    }

    /// Compares data, buffers, and the heap objects that they or the results lead to.
    fn in_memory(&self) -> Option<String> {
        let memory = self.before.memory.as_ref()?;
        let mut objects: Vec<&Allocation> =
            [Area::Data, Area::Buffer].iter().flat_map(|&area| memory.objects(area)).collect();
        // These cannot change, and the pools among them differ from version to version.
        objects.retain(|object| !object.constant);
        let heap = memory.objects(Area::Heap);
        let mut pointers: Vec<u64> = self.before.end.iter().flatten().filter_map(|value| value.bits()).collect();
        let mut seen = HashSet::default();
        loop {
            let in_heap = |object: &&Allocation| heap.binary_search_by_key(&object.base, |each| each.base).is_ok();
            let reached = pointers.drain(..).filter_map(|pointer| memory.object(pointer)).filter(in_heap);
            objects.extend(reached.filter(|object| seen.insert(object.base)));
            let object = objects.pop()?;
            if let Some(difference) = self.in_object(memory, object) {
                return Some(difference);
            }
            if !heap.is_empty() {
                pointers.extend(object.bytes.as_chunks().0.iter().map(|&word| u64::from(u32::from_le_bytes(word))));
            }
        }
    }

    fn in_object(&self, memory: &Memory, old: &Allocation) -> Option<String> {
        let new = self.after.memory().object(old.base);
        if new.is_some_and(|new| new.bytes == old.bytes && !new.poison.contains(&true)) {
            return None;
        }
        let byte = |object: &Allocation, at: usize| {
            object.bytes.get(at).copied().filter(|_| object.poison.get(at) != Some(&true))
        };
        let at = (0..old.bytes.len())
            .find(|&at| byte(old, at).is_some_and(|kept| new.and_then(|new| byte(new, at)) != Some(kept)))?;
        let (mode, at) = if at | 3 < old.bytes.len() { (Mode::I32, at & !3) } else { (Mode::I8, at) };
        let address = old.base + at as u64;
        let symbol = self.globals.symbols().find(|&symbol| self.after.addresses()[symbol] == old.base);
        let place = symbol.map(|symbol| format!("@{}+{at}", self.globals[symbol].name().escape_debug()));
        let place = place.or_else(|| self.input.describe_address(address)).unwrap_or_else(|| format!("{address:#x}"));
        let value =
            |memory: &Memory| memory.load(address, mode).map_or("nothing".to_owned(), |value| value.to_string());
        Some(contrast(format!("the {mode} at {place} ends as {}", value(memory)), value(self.after.memory())))
    }
}

fn contrast(before: String, after: String) -> String {
    format!("before, {before}; after, {after}")
}
