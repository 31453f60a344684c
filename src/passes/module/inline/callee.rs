//! What the inliner knows about a function that is called, and whether a call of it can be inlined at all.

use super::Refusal;
use super::handlers::Throws;
use crate::analysis::Frequencies;
use crate::analysis::memory::separate_in_loop;
use crate::analysis::size::inst_size;
use crate::cfg::{Flow, can_clone};
use crate::dataflow::Chains;
use crate::passes::module::{has_known_body, is_instrumented, suits};
use crate::passes::scalar::const_prop;
use crate::rtl::{
    BlockId, Builtin, ClobberSet, FrameOp, Function, FunctionAttributes, Globals, HashMap, Inst, InstId, InstKind,
    Lifetime, Mem, Object, PassingKind, Reg,
};
use crate::target::Target;

/// A block that runs in less than this share of the calls is cold.
pub(super) const COLD: f64 = 0.01;
/// Cold code costs space, but neither registers nor cache, so this much of it counts as one instruction.
const COLD_DISCOUNT: usize = 4;
/// An argument that is passed by value is copied word by word, so it must not have more bytes than this.
const LARGEST_COPY: u32 = 512;

/// How much code a copy of a function is.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    /// In instructions, with cold ones at a discount.
    pub insts: usize,
    /// Whether a call is left that is not cold.
    pub has_call: bool,
    pub has_loop: bool,
}

pub(super) struct Callee {
    /// Why no call of it can be inlined.
    refusal: Option<Refusal>,
    flow: Flow,
    frequencies: Frequencies,
    pub size: Size,
    /// The bytes of its slots, and of the copies of its arguments.
    pub frame: u64,
    /// Whether it takes stack memory as it goes.
    pub allocates: bool,
    pub throws: Throws,
    /// For each parameter, how many accesses there are to its object.
    pub accesses: Vec<usize>,
    chains: Option<Chains>,
    sizes_given: HashMap<Vec<(Reg, u64)>, Size>,
    /// Its body with its `no_alias` parameters restated for each loop, if that is of any use.
    restated: Option<Function>,
}

impl Callee {
    pub fn new(func: &Function, globals: &Globals, target: &Target) -> Callee {
        let flow = Flow::new(func);
        let copied = func.signature.params.iter().map(|param| match param.passing.kind {
            PassingKind::ByValue { size, .. } => size.into(),
            _ => 0,
        });
        let slots = func.used_slots().into_iter().map(|slot| func[slot].size);
        let mut callee = Callee {
            refusal: check_body(func, globals, target).err(),
            frequencies: Frequencies::new(func, &flow),
            size: Size::default(),
            frame: slots.chain(copied).fold(0, u64::saturating_add),
            allocates: allocates(func),
            throws: Throws::new(func),
            accesses: vec![0; func.signature.params.len()],
            chains: None,
            sizes_given: HashMap::default(),
            restated: restate_no_alias(func, &flow),
            flow,
        };
        callee.size = callee.measure(func, func.all_insts());
        for (_, id) in func.all_insts() {
            func.for_each_access(&func[id], |access| {
                if let Object::Argument(index) = func[access.mem].object {
                    callee.accesses[index as usize] += 1;
                }
            });
        }
        callee
    }

    /// What to copy for a call of `func`.
    pub fn body<'a>(&'a self, func: &'a Function) -> &'a Function {
        self.restated.as_ref().unwrap_or(func)
    }

    fn measure(&self, func: &Function, insts: impl Iterator<Item = (BlockId, InstId)>) -> Size {
        let (mut size, mut cold) = (Size::default(), 0);
        for (block, id) in insts.filter(|&(block, _)| self.flow.cfg.is_reachable(block)) {
            let inst = &func[id];
            if matches!(inst.kind, InstKind::Return(_)) || Lifetime::marked_by(inst).is_some() {
                continue;
            } else if self.frequencies.block(block) < COLD {
                cold += inst_size(func, inst);
                continue;
            }
            size.insts += inst_size(func, inst);
            size.has_call |= matches!(inst.kind, InstKind::Call(_));
            size.has_loop |= self.flow.loops.loop_of(block).is_some();
        }
        Size { insts: size.insts + cold / COLD_DISCOUNT, ..size }
    }

    /// Its size once constants for these parameters have been propagated.
    pub fn size_given(&mut self, func: &Function, given: Vec<(Reg, u64)>) -> Size {
        if let Some(&size) = self.sizes_given.get(&given) {
            return size;
        }
        let chains = self.chains.take().unwrap_or_else(|| Chains::new(func, &self.flow));
        let survivors = const_prop::survivors(func, &self.flow, &chains, &given);
        let size = self.measure(func, survivors.into_iter().filter_map(|id| Some((chains.block_of(id)?, id))));
        self.chains = Some(chains);
        self.sizes_given.insert(given, size);
        size
    }

    /// Checks that inlining a call of `func` would keep its meaning, and all that the two functions' attributes ask for.
    pub fn check_call(&self, func: &Function, caller: &Function, id: InstId, globals: &Globals) -> Result<(), Refusal> {
        self.refusal.map_or(Ok(()), Err)?;
        let Inst { kind: InstKind::Call(call), clobbers: ClobberSet::EMPTY, precise: false, .. } = &caller[id] else {
            return Err(("special-call", "the call is precise, or clobbers registers"));
        };
        let (own, callers) = (&globals[func.symbol], &globals[caller.symbol]);
        let is_forced = call.always_inline || own.attributes.always_inline;
        let loses_protector = own.attributes.stack_protector.is_some() && callers.attributes.stack_protector.is_none();
        if call.no_inline {
            Err(("no-inline", "the call is marked `no_inline`"))
        } else if call.effects.returns_twice || caller.selected {
            Err(("special-call", "the call may return twice, or has been selected"))
        } else if !suits(caller, call, func) {
            Err(("mismatch", "the call does not suit the callee's signature"))
        } else if call.must_tail
            && func.has_must_tail()
            && (self.allocates || func.signature.results.len() != call.results.len())
        {
            Err(("needs-frame", "the callee's own `must_tail` calls would no longer end the function"))
        } else if !can_host(&callers.attributes, &own.attributes) {
            Err(("attributes", "the callee is compiled for another processor, or under other rules"))
        } else if loses_protector && (self.frame > 0 || self.allocates) {
            Err(("attributes", "the callee's slots would lose their stack protector"))
        } else if own.section.is_some() && own.section != callers.section && !is_forced {
            Err(("attributes", "the callee asks for another section"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn allocates(func: &Function) -> bool {
    func.all_insts().any(|(_, id)| matches!(func[id].kind, InstKind::Frame(FrameOp::Allocate { .. })))
}

fn check_body(func: &Function, globals: &Globals, target: &Target) -> Result<(), Refusal> {
    let attributes = &globals[func.symbol].attributes;
    let any = |test: &dyn Fn(&Inst) -> bool| func.all_insts().any(|(_, id)| test(&func[id]));
    let knows_frame = |inst: &Inst| match &inst.kind {
        InstKind::Opaque(opaque) => Builtin::named(&opaque.name).is_some_and(Builtin::knows_frame),
        kind => matches!(kind, InstKind::Frame(FrameOp::VaStart(_))),
    };
    let is_large =
        |kind| matches!(kind, PassingKind::ByValue { size, .. } if size > LARGEST_COPY || !target.has_slots());
    if attributes.no_inline {
        Err(("no-inline", "the callee is marked `no_inline`"))
    } else if !has_known_body(func, globals) {
        Err(("replaceable", "another definition may replace the callee"))
    } else if is_instrumented(attributes) || attributes.align_stack.is_some() {
        Err(("attributes", "the callee's attributes ask for an entry of its own"))
    } else if func.signature.variadic || func.has_hard_regs() || func.selected || any(&knows_frame) {
        Err(("needs-frame", "the callee uses variable arguments, hard registers or its return address"))
    } else if can_clone(func, func.layout()).is_err() {
        Err(("not-copied", "the callee has a label that cannot be copied, or calls a function that returns twice"))
    } else if any(&|inst| func.direct_callee(inst) == Some(func.symbol)) {
        Err(("recursive", "the callee calls itself"))
    } else if func.signature.params.iter().any(|param| is_large(param.passing.kind)) {
        Err(("too-large", "an argument is too large to copy"))
    } else {
        Ok(())
    }
}

/// Whether code that was written under the callee's attributes may be compiled under the caller's.
fn can_host(caller: &FunctionAttributes, callee: &FunctionAttributes) -> bool {
    let has_processor = callee.cpu.is_none() || callee.cpu == caller.cpu;
    let has_features = callee.features.iter().all(|(name, is_on)| caller.features.get(name) == Some(is_on));
    // These say how each instruction may be compiled. The others are about the entry and the frame, which go.
    let as_hosted = FunctionAttributes {
        no_implicit_float: callee.no_implicit_float,
        no_jump_tables: callee.no_jump_tables || caller.no_jump_tables,
        no_builtins: callee.no_builtins || caller.no_builtins,
        no_red_zone: callee.no_red_zone || caller.no_red_zone,
        strict_align: callee.strict_align,
        reserved_registers: callee.reserved_registers.clone(),
        probe_stack: callee.probe_stack.or(caller.probe_stack),
        ..caller.clone()
    };
    has_processor && has_features && as_hosted == *caller
}

/// What an access is to the promises of `no_alias` parameters.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Through such a parameter. If it is private, no access of unknown object is through that parameter.
    Restricted {
        index: u32,
        is_private: bool,
    },
    OtherObject,
    Unknown,
}

/// A `no_alias` parameter promises nothing beyond one call, and so the promise must be restated for the loops inside.
fn restate_no_alias(func: &Function, Flow { loops, .. }: &Flow) -> Option<Function> {
    let params = &func.signature.params;
    if loops.is_empty() || !params.iter().any(|param| param.no_alias) {
        return None;
    }
    let class_of = |_, mem: &Mem| match mem.object {
        Object::Argument(index) if params[index as usize].no_alias => {
            Some(Class::Restricted { index, is_private: mem.private })
        }
        Object::Unknown => Some(Class::Unknown),
        _ => Some(Class::OtherObject),
    };
    let are_apart = |first, second| match (first, second) {
        (Class::Restricted { index, .. }, Class::Restricted { index: other, .. }) => index != other,
        (Class::Restricted { is_private, .. }, Class::Unknown) => is_private,
        (Class::Restricted { .. }, Class::OtherObject) => true,
        _ => false,
    };
    let mut restated = func.clone();
    for id in loops.all().filter(|&id| loops.parent(id).is_none()) {
        separate_in_loop(&mut restated, loops, id, class_of, are_apart);
    }
    Some(restated)
}
