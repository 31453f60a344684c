//! Checks a function's signature, blocks and instructions.

use fixedbitset::FixedBitSet;

use super::{Checked, Place, VerifyErrorKind as Fault, alignment, ensure, exists, symbol_exists};
use crate::rtl::{
    BlockId, Dest, ExprId, FrameOp, Function, Globals, HashSet, Id, IdMap, Inst, InstKind, Mode, Passing, PassingKind,
    Reg, Switch, SymbolId, SymbolKind,
};

pub(super) struct Verifier<'a> {
    pub(super) func: &'a Function,
    pub(super) globals: &'a Globals,
    pub(super) sound_trees: FixedBitSet,
    /// That of the handlers so far.
    pub(super) personality: Option<SymbolId>,
    /// The number of the last instruction that set each register; the parameters are number 1.
    set_by: IdMap<Reg, u32>,
    number: u32,
}

/// Runs a check from inside a visitor, unless an earlier one failed.
fn also(outcome: &mut Checked, check: impl FnOnce() -> Checked) {
    if outcome.is_ok() {
        *outcome = check();
    }
}

fn integer(what: &'static str, mode: Mode) -> Checked {
    ensure(mode.is_int(), Fault::Mode(what, mode))
}

fn same(expected: Mode, found: Mode) -> Checked {
    ensure(expected == found, Fault::Mismatch { expected, found })
}

fn count(what: &'static str, expected: usize, found: usize) -> Checked {
    ensure(expected == found, Fault::Count { what, expected, found })
}

/// Checks how a value travels, given how many values follow it.
fn passing(passing: Passing, mode: Mode, following: usize) -> Checked {
    ensure(mode != Mode::Flags, Fault::Mode("an argument", mode))?;
    match passing.kind {
        PassingKind::Plain => Ok(()),
        PassingKind::ByValue { align, .. } => alignment(align).and(integer("an address", mode)),
        PassingKind::StructReturn => integer("an address", mode),
        PassingKind::Group { parts, align } => {
            alignment(align.into())?;
            ensure((1..=following + 1).contains(&parts.into()), Fault::OutOfRange("the size of the group of arguments"))
        }
    }
}

impl<'a> Verifier<'a> {
    pub(super) fn new(func: &'a Function, globals: &'a Globals) -> Self {
        let sound_trees = FixedBitSet::with_capacity(func.expr_bound());
        Verifier {
            func,
            globals,
            sound_trees,
            personality: None,
            set_by: IdMap::filled(func.reg_bound(), 0),
            number: 1,
        }
    }

    pub(super) fn run(mut self) -> Result<(), (Place, Fault)> {
        let func = self.func;
        self.header().and_then(|()| self.pools()).map_err(|fault| (Place::Symbol(func.symbol), fault))?;
        let mut listed_blocks = FixedBitSet::with_capacity(func.block_bound());
        let mut listed_insts = FixedBitSet::with_capacity(func.inst_bound());
        for &block in func.layout() {
            let at_block = |fault| (Place::Block(block), fault);
            self.block(block).map_err(at_block)?;
            ensure(!listed_blocks.put(block.index()), Fault::ListedTwice).map_err(at_block)?;
            let insts = &func[block].insts;
            for (position, &id) in insts.iter().enumerate() {
                let at_inst = |fault| (Place::Inst(id), fault);
                self.inst_ids(&func[id]).and_then(|()| self.inst(&func[id])).map_err(at_inst)?;
                ensure(!listed_insts.put(id.index()), Fault::ListedTwice).map_err(at_inst)?;
                ensure(position + 1 == insts.len() || !func[id].is_terminator(), Fault::EarlyTerminator)
                    .map_err(at_inst)?;
            }
            ensure(insts.last().is_some_and(|&last| func[last].is_terminator()), Fault::NoTerminator)
                .map_err(at_block)?;
        }
        func.must_tail_calls().try_for_each(|(block, place)| {
            func.check_must_tail(block, place)
                .map_err(|rule| (Place::Inst(func[block].insts[place]), Fault::TailCall(rule)))
        })
    }

    fn header(&mut self) -> Checked {
        let func = self.func;
        symbol_exists(self.globals, func.symbol)?;
        func.origin.file.map_or(Ok(()), |file| exists(file, self.globals.name_count(), "string"))?;
        ensure(self.globals[func.symbol].kind == SymbolKind::Function, Fault::SymbolKind("a function"))?;
        let params = &func.signature.params;
        for (index, param) in params.iter().enumerate() {
            exists(param.reg, func.reg_bound(), "register")?;
            self.set_once(param.reg)?;
            passing(param.passing, func[param.reg].mode(), params.len() - index - 1)?;
        }
        super::float_formats::signature(func)?;
        for &reg in &func.references {
            exists(reg, func.reg_bound(), "register")?;
            integer("a reference", func[reg].mode())?;
        }
        for slot in func.slots() {
            alignment(func[slot].align)?;
            ensure(func[slot].size <= i64::MAX as u64, Fault::OutOfRange("the size of a slot"))?;
        }
        ensure(!func.layout().is_empty(), Fault::NoBlock)
    }

    fn block(&self, id: BlockId) -> Checked {
        ensure(self.func.has_block(id), Fault::Foreign("block"))?;
        let block = &self.func[id];
        ensure(block.insts.iter().all(|&inst| self.func.has_inst(inst)), Fault::Foreign("instruction"))?;
        block.label.map_or(Ok(()), |label| {
            symbol_exists(self.globals, label)?;
            ensure(self.globals[label].kind == SymbolKind::Label, Fault::SymbolKind("a label"))
        })
    }

    /// Checks what must hold for the instruction to be looked at, or printed, at all.
    fn inst_ids(&self, inst: &Inst) -> Checked {
        let func = self.func;
        exists(inst.clobbers, func.clobber_sets.values.len(), "set of clobbers")?;
        func[inst.clobbers].iter().try_for_each(|&reg| exists(reg, func.reg_bound(), "register"))?;
        let inlined = self.func.inlined_calls(inst.origin).iter().map(|call| call.file);
        for name in [inst.origin.file, inst.origin.subject].into_iter().chain(inlined).flatten() {
            exists(name, self.globals.name_count(), "string")?;
        }
        let mut outcome = inst.handler().map_or(Ok(()), |handler| self.handler_ids(handler));
        inst.for_each_tree(|tree| also(&mut outcome, || self.tree_ids(tree)));
        inst.for_each_target(|target| also(&mut outcome, || ensure(func.has_block(target), Fault::Foreign("block"))));
        inst.for_each_dest(|dest| {
            also(&mut outcome, || match dest {
                Dest::Mem { address, mem } => self.tree_ids(address).and(self.mem_ids(mem)),
                Dest::Reg(reg) | Dest::Low(reg) | Dest::Lanes { reg, .. } => exists(reg, func.reg_bound(), "register"),
            });
        });
        outcome
    }

    fn set_once(&mut self, reg: Reg) -> Checked {
        ensure(std::mem::replace(&mut self.set_by[reg], self.number) != self.number, Fault::SetTwice)
    }

    fn inst(&mut self, inst: &Inst) -> Checked {
        let func = self.func;
        self.number += 1;
        let mut outcome = ensure(func[inst.clobbers].iter().all(|&reg| func[reg].is_hard()), Fault::ClobberedPseudo);
        inst.for_each_tree(|tree| also(&mut outcome, || self.tree(tree)));
        inst.for_each_dest(|dest| also(&mut outcome, || self.dest(dest)));
        if func.has_simd() && !matches!(inst.kind, InstKind::Set { .. } | InstKind::Parallel(_)) {
            inst.for_each_tree(|tree| also(&mut outcome, || self.unmasked(tree)));
        }
        inst.for_each_target(|target| also(&mut outcome, || ensure(target != func.entry(), Fault::EdgeToEntry)));
        if let InstKind::Call(call) = &inst.kind {
            also(&mut outcome, || self.exceptions(call));
        }
        outcome.and_then(|()| self.inst_kind(&inst.kind))
    }

    fn dest(&mut self, dest: Dest) -> Checked {
        match dest {
            Dest::Mem { address, mem } => return integer("an address", self.func[address].mode).and(self.mem(mem)),
            Dest::Reg(_) => {}
            Dest::Low(reg) => integer("a register that is written in part", self.func[reg].mode())?,
            Dest::Lanes { reg, mask, .. } => {
                same(Mode::V4F32, self.func[reg].mode())?;
                ensure(!mask.is_empty(), Fault::Empty("the write mask"))?;
            }
        }
        dest.reg().map_or(Ok(()), |reg| self.set_once(reg))
    }

    fn set(&self, dest: Dest, src: ExprId) -> Checked {
        let mode = self.func[src].mode;
        self.unmasked(src)?;
        match dest {
            Dest::Reg(reg) | Dest::Lanes { reg, .. } => same(self.func[reg].mode(), mode),
            Dest::Low(reg) => ensure(mode < self.func[reg].mode(), Fault::Mode("the low part of this register", mode)),
            Dest::Mem { address, .. } => {
                ensure(mode != Mode::Flags, Fault::Mode("a stored value", mode))?;
                self.masked_address(address, mode)
            }
        }
    }

    fn inst_kind(&self, kind: &InstKind) -> Checked {
        let func = self.func;
        match kind {
            InstKind::Set { dest, src } => self.set(*dest, *src),
            InstKind::Parallel(sets) => {
                ensure(!sets.is_empty(), Fault::Empty("the parallel set"))?;
                ensure(sets.iter().filter(|set| set.0.reg().is_none()).count() <= 1, Fault::TooManyStores)?;
                sets.iter().try_for_each(|&(dest, src)| self.set(dest, src))
            }
            InstKind::Call(call) => {
                integer("an address", func[call.callee].mode)?;
                ensure(call.safepoint.is_none() || call.effects.may_collect(), Fault::NarrowSafepoint)?;
                for root in call.safepoint.iter().flatten() {
                    integer("a reference", func[root.after].mode())?;
                    same(func[root.after].mode(), func[root.before].mode)?;
                }
                super::float_formats::call(func, call)?;
                let arguments = call.arguments.len();
                let named_exist = call.named_arguments.is_none_or(|named| named as usize <= arguments);
                ensure(named_exist, Fault::OutOfRange("the number of named arguments"))?;
                (call.arguments.iter().enumerate()).try_for_each(|(index, argument)| {
                    passing(argument.passing, func[argument.value].mode, arguments - index - 1)
                })
            }
            InstKind::Opaque(opaque) if let Some(atomic) = opaque.atomic() => {
                let (inputs, outputs) = atomic.op.arity();
                count("operands", inputs, opaque.inputs.len())?;
                count("results", outputs, opaque.outputs.len())?;
                atomic.check(func, opaque).map_err(Fault::Malformed)
            }
            InstKind::Opaque(opaque) if let Some(assembly) = &opaque.assembly => {
                assembly.check(func, opaque).map_err(Fault::Malformed)
            }
            InstKind::Opaque(opaque) => {
                ensure(opaque.outputs.iter().all(|dest| dest.reg().is_some()), Fault::TooManyStores)
            }
            InstKind::Frame(FrameOp::Allocate { dest, size, align }) => {
                integer("an address", func[*dest].mode())?;
                same(func[*dest].mode(), func[*size].mode).and(alignment(*align))
            }
            InstKind::Frame(FrameOp::Save(dest)) => integer("an address", func[*dest].mode()),
            InstKind::Frame(FrameOp::Restore(address) | FrameOp::VaStart(address)) => {
                integer("an address", func[*address].mode)
            }
            InstKind::Branch { condition, .. } => integer("a condition", func[*condition].mode),
            InstKind::Switch(switch) => self.switch(switch),
            InstKind::Table { index, targets } => {
                integer("an index", func[*index].mode).and(ensure(!targets.is_empty(), Fault::Empty("the jump table")))
            }
            InstKind::IndirectJump { address, targets } => {
                integer("an address", func[*address].mode)?;
                ensure(targets.iter().all(|&target| func[target].label.is_some()), Fault::NoLabel)
            }
            InstKind::Return(values) => {
                let results = &func.signature.results;
                count("results", results.len(), values.len())?;
                values.iter().zip(results).try_for_each(|(&value, result)| same(result.0, func[value].mode))
            }
            InstKind::Jump(_) | InstKind::Unreachable => Ok(()),
        }
    }

    fn switch(&self, switch: &Switch) -> Checked {
        let mode = self.func[switch.value].mode;
        integer("the value of a switch", mode)?;
        if !switch.weights.is_empty() {
            count("weights", switch.cases.len() + 1, switch.weights.len())?;
        }
        let mut seen = HashSet::default();
        switch
            .cases
            .iter()
            .try_for_each(|&(case, _)| ensure(mode.wrap(case) == case && seen.insert(case), Fault::Case(case)))
    }
}
