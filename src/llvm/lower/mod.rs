//! Lowers one parsed function to RTL, with each register set once but for phis and cells.
//!
//! Blocks are lowered in reverse postorder, so every operand is ready when it is needed. A value is
//! a list of leaves; a cast that changes nothing just shares them.

mod assembly;
mod atomic;
mod bits;
mod call;
mod control;
mod derived;
mod emit;
mod exceptions;
mod expect;
mod float;
mod float_bits;
mod float_formats;
mod frames;
mod integer;
mod intrinsics;
mod memory;
mod operation;
mod scopes;
mod tail_calls;
mod va_arg;
mod vector;
mod wide;

use std::ops::Range;

use smallvec::smallvec;

use super::attributes::Requests;
use super::flow::Flow;
use super::frame::Frame;
use super::lexer::unescape;
use super::provenance::Provenance;
use super::subjects::{Describer, Variables};
use super::syntax::{Body, Header, Instruction, Local, Opcode, Operand, ScopeLists, Span, Value};
use super::types::{Scalar, Ty};
use super::unit::Unit;
use super::{Fault, Result};
use crate::rtl::{ExprId, Function, Id, Inst, Mode, Op, Origin, Reg};

use control::Blocks;
use emit::{Emitter, Parts};
use integer::Int;
use scopes::Scopes;

#[derive(Clone, Copy)]
struct Lowered {
    /// In `Lowering::parts`.
    parts: Span,
    /// A tree that a user may take in place of the last part: a comparison, or a base plus a constant.
    folded: Option<ExprId>,
}

struct Lowering<'l, 'a> {
    unit: &'l mut Unit<'a>,
    header: &'l Header,
    body: &'l Body<'a>,
    flow: &'l Flow,
    frame: Frame,
    provenance: Provenance,
    variables: Variables<'a>,
    has_debug_information: bool,
    blocks: Blocks,
    out: Emitter<'a>,
    pointer: Mode,
    values: Vec<Option<Lowered>>,
    parts: Vec<ExprId>,
    /// The registers that are set more than once. Those of one phi or cell are consecutive.
    phi_regs: Vec<Reg>,
    /// For each phi, as a local, and then each cell: its place in `phi_regs`, once it has one.
    phi_reg_spans: Vec<Option<Span>>,
    scopes: Scopes,
    /// Whether a mark of a lifetime has an address that may be that of any slot.
    has_stray_lifetime: bool,
    /// Where the result goes, if its vectors do not fit in registers.
    result_address: Option<Operand>,
}

/// A value, and a tree that stands for its last part.
type Outcome = (Parts, Option<ExprId>);

pub(super) fn function<'a>(
    unit: &mut Unit<'a>,
    header: &Header,
    requests: &Requests<'a>,
    body: &Body<'a>,
) -> Result<Function> {
    let flow = Flow::new(body);
    let mut out = Emitter::new(Function::new(header.symbol));
    out.func.runs_once = unit.globals[header.symbol].name() == "main";
    out.func.entry_count = header.profile.and_then(|node| unit.metadata.entry_count(node));
    let origin = header.subprogram.and_then(|node| unit.metadata.function_origin(node, &mut unit.globals));
    out.func.origin = origin.unwrap_or_default();
    out.func.reserve(body.instructions.len() * 3 / 2);
    let frame = Frame::plan(body, &flow, &mut unit.types, &mut out.func)?;
    let mut lowering = Lowering {
        blocks: Blocks::new(body, &flow, &mut out),
        pointer: unit.types.machine.pointer,
        values: vec![None; body.locals.len()],
        parts: Vec::with_capacity(body.locals.len()),
        phi_regs: Vec::new(),
        phi_reg_spans: vec![None; body.locals.len() + frame.cells.len()],
        provenance: Provenance::default(),
        scopes: Scopes::default(),
        has_stray_lifetime: false,
        result_address: None,
        variables: Variables::new(body, unit),
        has_debug_information: body.instructions.iter().any(|instruction| instruction.location.is_some()),
        unit,
        header,
        body,
        flow: &flow,
        frame,
        out,
    };
    let params = lowering.signature().map_err(|fault| fault.at(header.offset))?;
    lowering.provenance =
        Provenance::new((header, body), &flow, &lowering.frame, params, requests.null_is_valid, lowering.unit);
    for &block in &flow.order {
        lowering.start_block(block);
        for instruction in body.instructions_of(block) {
            lowering.instruction(block, instruction).map_err(|fault| fault.at(instruction.offset))?;
        }
    }
    let (scopes, has_stray_lifetime) = (std::mem::take(&mut lowering.scopes), lowering.has_stray_lifetime);
    let mut func = lowering.finish();
    scopes.make_groups(&mut func, &unit.metadata);
    if has_stray_lifetime {
        func.remove_lifetimes();
    }
    tail_calls::check(body, &func)?;
    requests.finish_frame(unit, &mut func)?;
    requests.check_function(&func)?;
    Ok(func)
}

impl<'l, 'a> Lowering<'l, 'a> {
    fn instruction(&mut self, block: usize, instruction: &'l Instruction) -> Result<()> {
        self.out.origin = self.origin(instruction);
        self.out.name = instruction.result.map_or("", |result| self.name(result));
        if instruction.opcode.is_terminator() {
            return self.terminator(block, instruction);
        }
        let first = self.out.func[self.out.block].insts.len();
        let (parts, folded) = self.operation(instruction)?;
        if let Opcode::Load(access) | Opcode::Store(access) = instruction.opcode
            && access.scopes != ScopeLists::default()
        {
            let made = &self.out.func[self.out.block].insts[first..];
            self.scopes.accesses.extend(made.iter().map(|&inst| (inst, access.scopes)));
        }
        match instruction.result {
            Some(result) => self.define(result, &parts, folded),
            None => Ok(()),
        }
    }

    fn origin(&mut self, instruction: &Instruction) -> Origin {
        let unit = &mut *self.unit;
        let Some(node) = instruction.location else {
            let lines = if self.has_debug_information { None } else { unit.lines.as_ref() };
            return lines.map_or_else(Origin::default, |lines| lines.origin(instruction.offset));
        };
        let subject = Describer { body: self.body, variables: &self.variables, unit }.subject(instruction);
        let subject = subject.map(|text| unit.globals.intern_name(&text));
        Origin { subject, ..unit.metadata.origin(node, &mut unit.globals, &mut self.out.func) }
    }

    /// What to call the registers of a local; empty for nothing.
    fn name(&self, local: Local) -> &'a str {
        self.variables.name(local).unwrap_or(self.body.info(local).name)
    }

    fn define(&mut self, local: Local, parts: &[ExprId], folded: Option<ExprId>) -> Result<()> {
        self.check_type(self.body.info(local).ty, parts)?;
        let start = self.parts.len();
        self.parts.extend_from_slice(parts);
        self.values[local.index()] = Some(Lowered { parts: Span::new(start..self.parts.len()), folded });
        Ok(())
    }

    /// Everything else trusts that the registers of a value have the modes of its type.
    #[inline]
    fn check_type(&mut self, ty: Ty, parts: &[ExprId]) -> Result<()> {
        let fits = match parts {
            &[only] if self.unit.types.member_count(ty).is_none() => {
                let scalar = self.unit.types.scalar(ty)?;
                scalar.parts() == 1 && scalar.mode() == self.out.mode(only)
            }
            _ => self.unit.types.modes(ty)?.into_iter().eq(parts.iter().map(|&part| self.out.mode(part))),
        };
        if fits { Ok(()) } else { Err(Fault::new("this operation does not give a value of this type")) }
    }

    /// The registers that carry a phi or a cell, which are made on first use.
    fn phi_regs_of(&mut self, index: usize, ty: Ty, named_after: Local) -> Result<Range<usize>> {
        if let Some(span) = self.phi_reg_spans[index] {
            return Ok(span.range());
        }
        let (start, name) = (self.phi_regs.len(), self.out.name);
        self.out.name = self.name(named_after);
        for mode in self.unit.types.modes(ty)? {
            self.phi_regs.push(self.out.new_reg(mode));
        }
        self.out.name = name;
        self.phi_reg_spans[index] = Some(Span::new(start..self.phi_regs.len()));
        Ok(start..self.phi_regs.len())
    }

    /// Copies of what some phi registers hold now.
    fn read_phi_regs(&mut self, phi_regs: Range<usize>) -> Parts {
        self.phi_regs[phi_regs].iter().map(|&phi_reg| self.out.assign(self.out.func.reg(phi_reg))).collect()
    }

    fn write_phi_regs(&mut self, phi_regs: Range<usize>, value: Operand) -> Result<()> {
        for (part, &phi_reg) in self.value(value)?.into_iter().zip(&self.phi_regs[phi_regs]) {
            self.out.push(Inst::set(phi_reg, part));
        }
        Ok(())
    }

    #[inline]
    fn lowered(&self, local: Local) -> Result<Lowered> {
        self.values[local.index()].ok_or_else(|| Fault::new("a value is used on a path that does not define it"))
    }

    /// The leaves that hold an operand.
    #[inline]
    fn value(&mut self, operand: Operand) -> Result<Parts> {
        match operand.value {
            Value::Local(local) => Ok(Parts::from_slice(&self.parts[self.lowered(local)?.parts.range()])),
            Value::Leaves(leaves) => Ok(Parts::from_slice(&self.parts[leaves.range()])),
            _ => self.constant(operand),
        }
    }

    fn constant(&mut self, operand: Operand) -> Result<Parts> {
        let (body, types, out) = (self.body, &mut self.unit.types, &mut self.out);
        Ok(match operand.value {
            Value::Int(_) | Value::Wide(_) => {
                out.int_from(types.scalar(operand.ty)?.bits(), |index| body.limb(operand.value, index).unwrap_or(0))
                    .limbs
            }
            Value::Float(bits) => smallvec![out.func.constant(types.scalar(operand.ty)?.mode(), bits)],
            Value::Address(symbol, offset) => {
                let base = out.func.symbol_address(self.pointer, symbol);
                smallvec![out.with_int(Op::Add, base, offset)]
            }
            Value::Bytes(text) => {
                types.scalars(operand.ty)?;
                let bytes = unescape(&self.unit.text[text.range()]);
                bytes.iter().map(|&byte| out.func.int(Mode::I8, byte.into())).collect()
            }
            Value::Aggregate(members) if types.vector(operand.ty).is_some() => {
                let vector = self.vector_from(&body.operands[members.range()])?;
                self.value(vector)?
            }
            Value::Aggregate(members) => {
                types.scalars(operand.ty)?;
                let mut parts = Parts::new();
                for &member in &body.operands[members.range()] {
                    parts.extend(self.value(member)?);
                }
                parts
            }
            Value::Expression(index) => {
                let (parts, _) = self.operation(&body.constants[index as usize])?;
                self.check_type(operand.ty, &parts)?;
                parts
            }
            Value::Zero | Value::Local(_) | Value::Leaves(_) => {
                types.modes(operand.ty)?.into_iter().map(|mode| out.func.constant(mode, 0)).collect()
            }
        })
    }

    #[inline]
    fn int_bits(&self, ty: Ty) -> Result<u32> {
        match self.unit.types.scalar(ty)? {
            Scalar::Int(bits) => Ok(bits),
            Scalar::Float(_) | Scalar::Simd(_) => Err(Fault::new("this needs an integer, not a float")),
        }
    }

    #[inline]
    fn int(&mut self, operand: Operand) -> Result<Int> {
        Ok(Int { bits: self.int_bits(operand.ty)?, limbs: self.value(operand)? })
    }

    /// Integers that must all have one type.
    fn ints<const N: usize>(&mut self, operands: &[Operand]) -> Result<[Int; N]> {
        let mut ints = std::array::from_fn(|_| Int { bits: 0, limbs: Parts::new() });
        for (int, &operand) in ints.iter_mut().zip(operands) {
            if operand.ty != operands[0].ty {
                return Err(Fault::new("these operands must have one type"));
            }
            *int = self.int(operand)?;
        }
        Ok(ints)
    }

    /// An integer or a pointer, zero-extended or truncated to the mode of addresses.
    fn word(&mut self, operand: Operand) -> Result<ExprId> {
        let value = self.int(operand)?;
        Ok(self.out.fit(value.low(), self.pointer))
    }

    /// The tree that an operand's producer offers in place of its register.
    #[inline]
    fn folded(&self, operand: Operand) -> Option<ExprId> {
        self.values[operand.as_local()?.index()]?.folded
    }

    /// An `i1` for a branch or a select: the comparison itself, where there is one.
    fn condition(&mut self, operand: Operand) -> Result<ExprId> {
        self.folded(operand).map_or_else(|| Ok(self.value(operand)?[0]), Ok)
    }

    /// The outcome of an instruction that gives a condition.
    fn truth_outcome(&mut self, condition: ExprId) -> Outcome {
        (smallvec![self.out.leaf(condition)], Some(condition))
    }
}
