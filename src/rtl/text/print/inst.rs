//! Prints instructions.

use std::fmt::{self, Display, Formatter, Write};

use super::{Show, flag, passing, separated};
use crate::rtl::text::infer::ADDRESS;
use crate::rtl::text::spelling::{Spelled, effect_words};
use crate::rtl::{
    Atomic, BlockId, Call, ClobberSet, Dest, Effects, ExprId, FrameOp, InlineAssembly, Inst, InstId, InstKind, Mode,
    NameId, Opaque, Origin, Reg, Switch,
};

impl Show<'_> {
    /// An instruction, in a function whose source `file` has been named already.
    pub(super) fn inst(
        &self,
        out: &mut Formatter<'_>,
        inst: &Inst,
        id: Option<InstId>,
        file: Option<NameId>,
    ) -> fmt::Result {
        self.inst_kind(out, &inst.kind, id)?;
        flag(out, inst.precise, "precise")?;
        if inst.clobbers != ClobberSet::EMPTY {
            let mut clobbers = self.func[inst.clobbers].to_vec();
            clobbers.sort_by_key(|&reg| self.func[reg].name());
            out.write_str(" clobbers(")?;
            separated(out, clobbers, |out, reg| self.part(reg).fmt(out))?;
            out.write_char(')')?;
        }
        if self.origins { self.origin(out, inst.origin, file) } else { Ok(()) }
    }

    fn inst_kind(&self, out: &mut Formatter<'_>, kind: &InstKind, id: Option<InstId>) -> fmt::Result {
        match kind {
            InstKind::Set { dest, src } => self.set(out, *dest, *src, id),
            InstKind::Parallel(sets) => {
                out.write_str("parallel ")?;
                separated(out, sets, |out, &(dest, src)| {
                    out.write_char('(')?;
                    self.set(out, dest, src, id)?;
                    out.write_char(')')
                })
            }
            InstKind::Call(call) => self.call(out, call, id),
            InstKind::Opaque(opaque) if let Some(atomic) = opaque.atomic() => self.atomic(out, atomic, opaque, id),
            InstKind::Opaque(opaque) if let Some(text) = &opaque.assembly => self.assembly(out, text, opaque, id),
            InstKind::Opaque(opaque) => self.opaque(out, opaque, id),
            InstKind::Frame(op) => self.frame(out, *op, id),
            InstKind::Jump(target) => write!(out, "jump {}", self.part(*target)),
            InstKind::Branch { condition, targets: [then, otherwise], weights } => {
                self.keyword(out, "branch", *condition, None)?;
                write!(out, ", {}, {}", self.part(*then), self.part(*otherwise))?;
                print_weights(out, weights.as_ref().map_or(&[], |weights| weights))
            }
            InstKind::Switch(switch) => self.switch(out, switch),
            InstKind::Table { index, targets } => {
                self.keyword(out, "table", *index, None)?;
                self.targets(out, targets)
            }
            InstKind::IndirectJump { address, targets } => {
                self.keyword(out, "indirect", *address, Some(ADDRESS))?;
                self.targets(out, targets)
            }
            InstKind::Return(values) => {
                out.write_str(if values.is_empty() { "return" } else { "return " })?;
                let mut modes = self.func.signature.results.iter().map(|result| result.0);
                separated(out, values, |out, &value| self.operand(out, value, modes.next()))
            }
            InstKind::Unreachable => out.write_str("unreachable"),
        }
    }

    fn keyword(&self, out: &mut Formatter<'_>, keyword: &str, tree: ExprId, wanted: Option<Mode>) -> fmt::Result {
        write!(out, "{keyword} ")?;
        self.operand(out, tree, wanted)
    }

    fn set(&self, out: &mut Formatter<'_>, dest: Dest, src: ExprId, id: Option<InstId>) -> fmt::Result {
        let wanted = match dest {
            Dest::Mem { address, mem } => {
                let mode = self.func[src].mode;
                write!(out, "store.{mode} ")?;
                self.memory(out, address, mem)?;
                out.write_str(", ")?;
                return self.operand(out, src, Some(mode));
            }
            Dest::Low(_) => None,
            Dest::Reg(reg) | Dest::Lanes { reg, .. } => Some(self.func[reg].mode()),
        };
        self.dest(out, dest, id)?;
        out.write_str(" = ")?;
        self.expr(out, src, wanted)
    }

    pub(super) fn dest(&self, out: &mut Formatter<'_>, dest: Dest, id: Option<InstId>) -> fmt::Result {
        match dest {
            Dest::Reg(reg) => self.set_register(out, reg, id),
            Dest::Low(reg) => out.write_str("low ").and_then(|()| self.set_register(out, reg, id)),
            Dest::Lanes { reg, mask, saturate } => {
                write!(out, "{}{}.{}", if saturate { "sat " } else { "" }, self.part(reg), mask.letters())
            }
            Dest::Mem { address, mem } => self.memory(out, address, mem),
        }
    }

    /// A register, with its mode if this instruction is the first to set it.
    pub(super) fn set_register(&self, out: &mut Formatter<'_>, reg: Reg, id: Option<InstId>) -> fmt::Result {
        self.part(reg).fmt(out)?;
        if id.is_some() && self.names.is_some_and(|names| names.first_set(reg) == id) {
            write!(out, ":{}", self.func[reg].mode())?;
        }
        Ok(())
    }

    fn results(
        &self,
        out: &mut Formatter<'_>,
        dests: impl ExactSizeIterator<Item = Dest>,
        id: Option<InstId>,
    ) -> fmt::Result {
        let equals = if dests.len() == 0 { "" } else { " = " };
        separated(out, dests, |out, dest| self.dest(out, dest, id))?;
        out.write_str(equals)
    }

    fn call(&self, out: &mut Formatter<'_>, call: &Call, id: Option<InstId>) -> fmt::Result {
        self.results(out, call.results.iter().map(|&reg| Dest::Reg(reg)), id)?;
        self.keyword(out, "call", call.callee, Some(ADDRESS))?;
        let named = call.named_arguments.map_or(usize::MAX, |named| named as usize).min(call.arguments.len());
        let (fixed, extra) = call.arguments.split_at(named);
        let ellipsis = call.named_arguments.map(|_| None);
        out.write_char('(')?;
        separated(out, fixed.iter().map(Some).chain(ellipsis).chain(extra.iter().map(Some)), |out, argument| {
            let Some(argument) = argument else { return out.write_str("...") };
            self.operand(out, argument.value, None)?;
            passing(out, argument.passing)
        })?;
        out.write_char(')')?;
        super::extension(out, call.result_extension)?;
        super::result_formats(out, &call.result_formats)?;
        super::convention(out, call.convention)?;
        super::flag(out, call.no_tail, "no_tail")?;
        super::flag(out, call.must_tail, "must_tail")?;
        super::flag(out, call.no_track, "no_track")?;
        super::flag(out, call.no_inline, "no_inline")?;
        super::flag(out, call.always_inline, "always_inline")?;
        super::flag(out, call.safepoint.is_some(), "safepoint")?;
        if let Some(roots) = call.safepoint.as_ref().filter(|roots| !roots.is_empty()) {
            out.write_char('(')?;
            separated(out, roots, |out, root| {
                self.set_register(out, root.after, id)?;
                out.write_str(" = ")?;
                self.operand(out, root.before, Some(self.func[root.after].mode()))
            })?;
            out.write_char(')')?;
        }
        super::flag(out, call.resumes, "resume")?;
        call.handler.iter().try_for_each(|handler| self.handler(out, handler, id))?;
        print_effects(out, call.effects, Effects::UNKNOWN)
    }

    fn opaque(&self, out: &mut Formatter<'_>, opaque: &Opaque, id: Option<InstId>) -> fmt::Result {
        self.results(out, opaque.outputs.iter().copied(), id)?;
        write!(out, "opaque {}(", Spelled::Word(&opaque.name))?;
        separated(out, &opaque.inputs, |out, &input| self.operand(out, input, None))?;
        write!(out, ") cost {}", opaque.cost)?;
        print_effects(out, opaque.effects, Effects::NONE)
    }

    fn atomic(&self, out: &mut Formatter<'_>, atomic: Atomic, opaque: &Opaque, id: Option<InstId>) -> fmt::Result {
        self.results(out, opaque.outputs.iter().copied(), id)?;
        write!(out, "atomic {} {}", atomic.op.word(), atomic.order.word())?;
        if !atomic.op.is_fence() {
            out.write_char('(')?;
            separated(out, &opaque.inputs, |out, &input| self.operand(out, input, None))?;
            out.write_char(')')?;
        }
        if opaque.cost == atomic.cost() { Ok(()) } else { write!(out, " cost {}", opaque.cost) }
    }

    fn assembly(
        &self,
        out: &mut Formatter<'_>,
        text: &InlineAssembly,
        opaque: &Opaque,
        id: Option<InstId>,
    ) -> fmt::Result {
        self.results(out, opaque.outputs.iter().copied(), id)?;
        out.write_str("asm")?;
        flag(out, text.intel_syntax, "intel_syntax")?;
        flag(out, text.uses_stack, "uses_stack")?;
        write!(out, " {} {}(", Spelled::String(&text.template), Spelled::String(&text.constraints))?;
        separated(out, &opaque.inputs, |out, &input| self.operand(out, input, None))?;
        out.write_char(')')?;
        if opaque.cost != text.cost() {
            write!(out, " cost {}", opaque.cost)?;
        }
        print_effects(out, opaque.effects, InlineAssembly::VOLATILE)
    }

    fn frame(&self, out: &mut Formatter<'_>, op: FrameOp, id: Option<InstId>) -> fmt::Result {
        match op {
            FrameOp::Allocate { dest, size, align } => {
                self.set_register(out, dest, id)?;
                self.keyword(out, " = allocate", size, Some(self.func[dest].mode()))?;
                write!(out, " align {align}")
            }
            FrameOp::Save(dest) => self.set_register(out, dest, id).and_then(|()| out.write_str(" = stack_save")),
            FrameOp::Restore(mark) => self.keyword(out, "stack_restore", mark, Some(ADDRESS)),
            FrameOp::VaStart(list) => self.keyword(out, "va_start", list, Some(ADDRESS)),
        }
    }

    fn switch(&self, out: &mut Formatter<'_>, switch: &Switch) -> fmt::Result {
        self.keyword(out, "switch", switch.value, None)?;
        out.write_str(", [")?;
        switch.cases.iter().try_for_each(|&(value, target)| write!(out, "{value}: {}, ", self.part(target)))?;
        write!(out, "default: {}]", self.part(switch.default))?;
        print_weights(out, &switch.weights)
    }

    fn targets(&self, out: &mut Formatter<'_>, targets: &[BlockId]) -> fmt::Result {
        out.write_str(", [")?;
        separated(out, targets, |out, &target| self.part(target).fmt(out))?;
        out.write_char(']')
    }

    pub(super) fn origin(&self, out: &mut Formatter<'_>, origin: Origin, function_file: Option<NameId>) -> fmt::Result {
        let position = |out: &mut Formatter<'_>, file: Option<NameId>, line: u32, column: u32| {
            out.write_str(" at ")?;
            match file {
                file if file == function_file => {}
                Some(file) => write!(out, "{}:", Spelled::String(&self.globals[file]))?,
                None => out.write_str("unknown:")?,
            }
            write!(out, "{line}:{column}")
        };
        if origin.file.is_some() || origin.line != 0 || origin.column != 0 {
            position(out, origin.file, origin.line, origin.column)?;
        }
        if let calls @ [_, ..] = self.func.inlined_calls(origin) {
            out.write_str(" inlined(")?;
            separated(out, calls, |out, call| {
                write!(out, "{}", Spelled::String(&call.callee))?;
                position(out, call.file, call.line, call.column)
            })?;
            out.write_char(')')?;
        }
        if let Some(subject) = origin.subject {
            write!(out, " subject {}", Spelled::String(&self.globals[subject]))?;
        }
        if origin.tag != 0 { write!(out, " tag {}", origin.tag) } else { Ok(()) }
    }
}

fn print_weights(out: &mut Formatter<'_>, weights: &[u32]) -> fmt::Result {
    if weights.is_empty() {
        return Ok(());
    }
    out.write_str(" weights(")?;
    separated(out, weights, |out, weight| weight.fmt(out))?;
    out.write_char(')')
}

fn print_effects(out: &mut Formatter<'_>, mut effects: Effects, default: Effects) -> fmt::Result {
    if effects == default {
        return Ok(());
    }
    if effects == Effects::NONE {
        return out.write_str(" pure");
    }
    out.write_str(" effects(")?;
    let words = effect_words(&mut effects).into_iter().filter(|(_, field, value)| **field == *value);
    separated(out, words, |out, (word, ..)| out.write_str(word))?;
    out.write_char(')')
}
