//! Tells from the log of a run whether the alias facts of the called function were true in it.
//! A run of the original that breaks one proves nothing; a pass that adds a false one is wrong.

use super::Program;
use super::input::Input;
use crate::cfg::{Flow, LoopId};
use crate::interp::{Event, Interpreter, Touch};
use crate::rtl::{BlockId, Function, Globals, HashMap, InstId, Mem, MemId, Object, PassingKind, TypeId, TypeTag};

/// How many overlapping accesses each is compared with.
const WINDOW: usize = 64;

/// A fact that was false.
pub(super) struct Broken {
    pub(super) fact: &'static str,
    pub(super) inst: Option<InstId>,
}

/// Accesses that are alike, as far as facts go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    start: u64,
    end: u64,
    is_store: bool,
    /// The facts of a callee hold only for its own call, so they are left out.
    mem: Option<MemId>,
    /// Which execution of its alias domain's loop it was in; 0 for none.
    epoch: u32,
    inst: Option<InstId>,
}

/// Follows which execution of each versioned loop is under way.
struct Epochs<'a> {
    func: &'a Function,
    flow: Option<Flow>,
    block: BlockId,
    count: u32,
    latest: HashMap<u32, (LoopId, u32)>,
}

impl Epochs<'_> {
    fn enter(&mut self, block: BlockId) {
        if let Some(domain) = self.func[block].hints.alias_domain {
            let loops = &self.flow.get_or_insert_with(|| Flow::new(self.func)).loops;
            if let Some(id) = loops.headed_by(block).filter(|&id| !loops.contains(id, self.block)) {
                self.count += 1;
                self.latest.insert(domain, (id, self.count));
            }
        }
        self.block = block;
    }

    fn of(&self, mem: &Mem) -> Option<u32> {
        let &(id, epoch) = self.latest.get(&mem.group?.domain)?;
        self.flow.as_ref()?.loops.contains(id, self.block).then_some(epoch)
    }
}

/// One finished run.
pub(super) struct Audit<'a> {
    pub(super) program: &'a Program<'a>,
    pub(super) func: &'a Function,
    pub(super) input: &'a Input,
    pub(super) interpreter: &'a Interpreter<'a>,
    /// Whether it is a run of the original, in which whatever may be false is reported too.
    pub(super) original: bool,
}

impl Audit<'_> {
    pub(super) fn broken_fact(&self, log: &[Event]) -> Option<Broken> {
        let func = self.func;
        let mut epochs = Epochs { func, flow: None, block: func.entry(), count: 0, latest: HashMap::default() };
        let mut spans = Vec::new();
        let mut any_claim = false;
        for event in log {
            let touch = match event {
                Event::Block(block) => {
                    epochs.enter(*block);
                    continue;
                }
                Event::Access(touch) => touch,
            };
            let mem = &self.program.functions[touch.function][touch.mem];
            let inst = touch.outermost.then_some(touch.inst);
            if let Some(fact) = self.broken_alone(touch, mem) {
                return Some(Broken { fact, inst });
            }
            any_claim |= mem.read_only || mem.private || mem.group.is_some() || self.original && mem.type_tag.is_some();
            let (start, end) = (touch.address, touch.address + u64::from(touch.mode.bytes()));
            let epoch = epochs.of(mem).unwrap_or(0);
            spans.push(Span { start, end, is_store: touch.is_store, mem: inst.and(Some(touch.mem)), epoch, inst });
        }
        if !any_claim {
            return None;
        }
        if self.original && self.reads_other_type(log) {
            return Some(Broken { fact: "its type", inst: None });
        }
        spans.sort_unstable();
        spans.dedup_by_key(|span| Span { inst: None, ..*span });
        spans.iter().enumerate().find_map(|(index, first)| {
            let overlapping = spans[index..].iter().take(WINDOW).take_while(|second| second.start < first.end);
            overlapping
                .filter(|second| first.is_store || second.is_store)
                .find_map(|second| self.broken_by(first, second).or_else(|| self.broken_by(second, first)))
        })
    }

    /// Whether a load reads what a store of an unrelated type was the last to write.
    fn reads_other_type(&self, log: &[Event]) -> bool {
        let mut written: HashMap<u64, TypeTag> = HashMap::default();
        for event in log {
            let Event::Access(touch) = event else { continue };
            let mut bytes = touch.address..touch.address + u64::from(touch.mode.bytes());
            match (self.program.functions[touch.function][touch.mem].type_tag, touch.is_store) {
                (Some(tag), true) => written.extend(bytes.map(|byte| (byte, tag))),
                (None, true) if !written.is_empty() => bytes.for_each(|byte| _ = written.remove(&byte)),
                (Some(tag), false) if self.may_change_type(touch.address) => {
                    let is_unrelated = |other: &TypeTag| !surely_compatible(self.program.globals, tag, *other);
                    if bytes.any(|byte| written.get(&byte).is_some_and(is_unrelated)) {
                        return true;
                    }
                }
                _ => {}
            }
        }
        false
    }

    /// A store gives allocated memory a new type, but a declared object keeps its own.
    fn may_change_type(&self, address: u64) -> bool {
        self.input.buffer_ranges().any(|buffer| buffer.contains(&address))
    }

    fn broken_alone(&self, touch: &Touch, mem: &Mem) -> Option<&'static str> {
        if !touch.address.wrapping_sub(touch.within.into()).is_multiple_of(mem.align.into()) {
            return Some("its alignment");
        }
        if (mem.read_only || mem.private) && !self.input.mock.hidden.contains(&touch.object) && self.original {
            return Some("that no call writes it");
        }
        let inside = match mem.object {
            Object::Symbol(symbol) => self.interpreter.addresses()[symbol],
            Object::Slot(slot) if touch.outermost => self.interpreter.state.outermost_slots[slot],
            Object::Argument(index) if touch.outermost => {
                let is_copy =
                    matches!(self.func.signature.params[index as usize].passing.kind, PassingKind::ByValue { .. });
                let pointer = if is_copy { return None } else { self.input.arguments.get(index as usize)?.bits()? };
                self.interpreter.memory().object(pointer).map_or(0, |object| object.base)
            }
            _ => return None,
        };
        (inside != touch.object && !self.may_be_in_scratch(touch)).then_some("the object that it is in")
    }

    /// Only the slots of the outermost call have addresses that are still known.
    fn may_be_in_scratch(&self, touch: &Touch) -> bool {
        let (func, addresses) = (self.program.functions[touch.function], &self.interpreter.state.outermost_slots);
        func.slots().any(|slot| func[slot].scratch && (!touch.outermost || addresses[slot] == touch.object))
    }

    /// The claim of `span` that `other` disproves, given that they overlap and one of them writes.
    fn broken_by(&self, span: &Span, other: &Span) -> Option<Broken> {
        let (mem, others) = (self.func[span.mem?], other.mem.map(|mem| self.func[mem]).unwrap_or_default());
        let grouped = if span.epoch != 0 && span.epoch == other.epoch { mem.group.zip(others.group) } else { None };
        let tagged =
            if self.original && !self.may_change_type(span.start) { mem.type_tag.zip(others.type_tag) } else { None };
        let fact = if mem.read_only {
            "that it is read-only"
        } else if mem.private && mem.object != others.object {
            "that it is private"
        } else if grouped.is_some_and(|(own, other)| own.apart_from >> other.index & 1 != 0) {
            "its alias group"
        } else if tagged.is_some_and(|(own, other)| !surely_compatible(self.program.globals, own, other)) {
            "its type"
        } else {
            return None;
        };
        Some(Broken { fact, inst: span.inst })
    }
}

fn surely_compatible(globals: &Globals, first: TypeTag, second: TypeTag) -> bool {
    let generalises = |general: TypeTag, special: TypeTag| {
        let parent = |id: &TypeId| globals[*id].members.first().map(|member| member.1);
        general.base == general.access
            && std::iter::successors(Some(special.access), parent).any(|id| id == general.access)
    };
    first == second || generalises(first, second) || generalises(second, first)
}
