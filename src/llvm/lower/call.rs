//! Signatures, calls and returns: how values of LLVM's types cross from one function to another.
//!
//! An `i1` travels as a byte, and an array or a wide integer as a group of scalars that the calling
//! convention keeps together. Vectors have rules of their own, in `vector/passing.rs`.

use smallvec::SmallVec;

use super::Lowering;
use super::emit::Parts;
use super::integer::Int;
use crate::llvm::provenance::Root;
use crate::llvm::syntax::{CallSite, Operand, ValueAttributes};
use crate::llvm::types::{Scalar, Ty, Type};
use crate::llvm::{Fault, Result};
use crate::rtl::{
    Argument, Call, Effects, ExprId, Extension, InstKind, Mode, Object, Param, Passing, PassingKind, Reg, SymbolId,
};

/// A part of a value that is converted by itself.
#[derive(Clone, Copy)]
enum Item {
    Scalar(Scalar),
    Vector(Ty),
}

/// The mode of the registers in which a scalar travels.
fn travel_mode(scalar: Scalar) -> Mode {
    if scalar == Scalar::Int(1) { Mode::I8 } else { scalar.mode() }
}

type Items = SmallVec<[Item; 2]>;

impl Lowering<'_, '_> {
    fn items(&mut self, ty: Ty) -> Result<Items> {
        // This also checks the limits on size and depth.
        let scalars = self.unit.types.scalars(ty)?;
        if self.unit.types.vector(ty).is_some() {
            return Ok(Items::from_slice(&[Item::Vector(ty)]));
        }
        let Some(count) = self.unit.types.member_count(ty) else {
            return Ok(scalars.into_iter().map(|(_, scalar)| Item::Scalar(scalar)).collect());
        };
        let mut items = Items::new();
        for index in 0..count {
            let (_, member) = self.unit.types.member(ty, index)?;
            items.extend(self.items(member)?);
        }
        Ok(items)
    }

    pub(super) fn travel_modes(&mut self, ty: Ty) -> Result<SmallVec<[Mode; 8]>> {
        let mut modes = SmallVec::new();
        for item in self.items(ty)? {
            match item {
                Item::Scalar(scalar) => modes.extend(std::iter::repeat_n(travel_mode(scalar), scalar.parts())),
                Item::Vector(ty) => modes.extend(self.vector_travel_modes(ty)?),
            }
        }
        Ok(modes)
    }

    /// The leaves to hand over for a value.
    pub(super) fn send(&mut self, operand: Operand, extension: Extension) -> Result<Parts> {
        let (mut parts, mut sent) = (self.value(operand)?.into_iter(), Parts::new());
        for item in self.items(operand.ty)? {
            let count = match item {
                Item::Scalar(scalar) => scalar.parts(),
                Item::Vector(ty) => self.unit.types.modes(ty)?.len(),
            };
            let limbs: Parts = parts.by_ref().take(count).collect();
            match item {
                Item::Scalar(scalar @ Scalar::Int(bits)) => {
                    let limbs = self.out.filled(&Int { bits, limbs }, extension == Extension::Sign);
                    sent.extend(limbs.into_iter().map(|limb| self.out.fit(limb, travel_mode(scalar))));
                }
                Item::Scalar(_) => sent.extend(limbs),
                Item::Vector(ty) => sent.extend(self.operand(ty, &limbs).and_then(|vector| self.send_vector(vector))?),
            }
        }
        Ok(sent)
    }

    /// The value that has arrived in these registers.
    pub(super) fn receive(&mut self, ty: Ty, extension: Extension, regs: &[Reg]) -> Result<Parts> {
        let (mut regs, mut parts) = (regs, Parts::new());
        for item in self.items(ty)? {
            let count = match item {
                Item::Scalar(scalar) => scalar.parts(),
                Item::Vector(ty) => self.vector_travel_modes(ty)?.len(),
            };
            let own;
            (own, regs) = regs.split_at(count);
            let mut limbs: Parts = own.iter().map(|&reg| self.out.func.reg(reg)).collect();
            parts.extend(match item {
                Item::Scalar(scalar @ Scalar::Int(bits)) => {
                    limbs[0] = self.out.fit(limbs[0], scalar.mode());
                    if extension == Extension::Zero { limbs } else { self.out.masked(bits, limbs).limbs }
                }
                Item::Scalar(_) => limbs,
                Item::Vector(ty) => self.receive_vector(ty, own)?,
            });
        }
        Ok(parts)
    }

    pub(super) fn arrival_regs(&mut self, ty: Ty) -> Result<SmallVec<[Reg; 4]>> {
        Ok(self.travel_modes(ty)?.into_iter().map(|mode| self.out.new_reg(mode)).collect())
    }

    /// How each of the `count` scalars of an argument is passed.
    fn passings(
        &mut self,
        ty: Ty,
        attributes: &ValueAttributes,
        count: usize,
    ) -> Result<impl Iterator<Item = Passing> + use<>> {
        let mut first = attributes.passing;
        if count > 1 && !matches!(self.unit.types[ty], Type::Struct { .. } | Type::Vector(..)) {
            let parts = u8::try_from(count).map_err(|_| Fault::new("an argument has more than 255 parts"))?;
            let align = self.unit.types.layout(ty)?.align.min(16) as u8;
            first = group(parts, align.max(attributes.stack_align));
        }
        let formats = self.travel_formats(ty)?;
        let format_at = move |index| formats.iter().find(|start| start.0 == index).map(|start| start.1);
        let passings = [first].into_iter().chain(std::iter::repeat(Passing::default())).enumerate();
        Ok(passings.map(move |(index, passing)| Passing { format: format_at(index), ..passing }))
    }

    /// Makes the function's signature and defines its parameters. Gives those that are pointers.
    pub(super) fn signature(&mut self) -> Result<Vec<Root>> {
        let (header, mut roots) = (self.header, Vec::new());
        let result = self.take_result_address()?;
        for param in &header.params {
            let attributes = &param.attributes;
            let ValueAttributes { no_alias, read_only, dereferenceable, .. } = *attributes;
            if param.ty == Ty::POINTER {
                let object = Object::Argument(self.out.func.signature.params.len() as u32);
                roots.push(Root {
                    pointer: param.local,
                    object,
                    exclusive: no_alias,
                    read_only: no_alias && read_only,
                });
            }
            self.out.name = self.name(param.local);
            let regs = self.arrival_regs(param.ty)?;
            let params = regs.iter().zip(self.passings(param.ty, attributes, regs.len())?);
            self.out.func.signature.params.extend(params.map(|(&reg, passing)| Param {
                reg,
                passing,
                no_alias,
                dereferenceable,
            }));
            let parts = self.receive(param.ty, attributes.passing.extension, &regs)?;
            self.define(param.local, &parts, None)?;
        }
        let extension = header.result_attributes.passing.extension;
        self.out.func.signature.results =
            self.travel_modes(result)?.into_iter().map(|mode| (mode, extension)).collect();
        self.out.func.signature.result_formats = self.travel_formats(result)?.to_vec();
        self.out.func.signature.convention = header.result_attributes.convention;
        self.out.func.signature.variadic = header.variadic;
        Ok(roots)
    }

    pub(super) fn leave(&mut self, value: Option<Operand>) -> Result<()> {
        if value.map_or(Ty::VOID, |value| value.ty) != self.header.result {
            return Err(Fault::new("this does not have the function's result type"));
        }
        let extension = self.header.result_attributes.passing.extension;
        let results = self.store_result(value)?.map_or(Ok(Parts::new()), |value| self.send(value, extension))?;
        self.out.push(InstKind::Return(results[..].into()));
        Ok(())
    }

    pub(super) fn call(&mut self, site: &CallSite, ty: Ty, operands: &[Operand]) -> Result<Parts> {
        let callee = self.word(operands[operands.len() - 1])?;
        let mut call = Call::new(callee, &[], &[], site.promises.effects());
        let buffer = self.pass_result_address(&mut call, site, ty)?;
        let mut named = call.arguments.len() as u32;
        for (index, (&operand, attributes)) in
            (0..).zip(operands.iter().zip(&self.body.argument_attributes[site.arguments.range()]))
        {
            let values = self.send(operand, attributes.passing.extension)?;
            let passings = self.passings(operand.ty, attributes, values.len())?;
            call.arguments.extend(values.into_iter().zip(passings).map(|(value, passing)| Argument { value, passing }));
            if site.named_arguments.is_some_and(|count| index < count) {
                named = call.arguments.len() as u32;
            }
            // The callee's attributes do not speak of the copy that is made for it.
            if matches!(attributes.passing.kind, PassingKind::ByValue { .. }) {
                (call.effects.reads_memory, call.effects.may_fail) = (true, true);
            }
        }
        (call.no_tail, call.no_track) = (site.no_tail, site.no_track);
        if site.must_tail {
            (call.must_tail, call.effects) =
                (true, Effects { returns_twice: call.effects.returns_twice, ..Effects::UNKNOWN });
        }
        (call.no_inline, call.always_inline) = (site.no_inline, site.always_inline);
        call.named_arguments = site.named_arguments.map(|_| named);
        let returned = if buffer.is_some() { Ty::VOID } else { ty };
        let results = self.arrival_regs(returned)?;
        (call.results, call.result_extension) = (results.to_vec(), site.result.passing.extension);
        call.convention = site.result.convention;
        call.result_formats = self.travel_formats(returned)?.to_vec();
        self.push_call(site, call)?;
        match buffer {
            Some(buffer) => self.load_result(ty, buffer),
            None => self.receive(ty, site.result.passing.extension, &results),
        }
    }

    /// Calls a function of the C library or the compiler's support library. An argument of two
    /// leaves is a 128-bit integer.
    pub(super) fn library_call(
        &mut self,
        name: &str,
        arguments: &[&[ExprId]],
        results: &[Mode],
        effects: Effects,
    ) -> Parts {
        let symbol = self.unit.library_function(name);
        self.call_symbol(symbol, arguments, results, effects)
    }

    pub(super) fn call_symbol(
        &mut self,
        symbol: SymbolId,
        arguments: &[&[ExprId]],
        results: &[Mode],
        effects: Effects,
    ) -> Parts {
        let mut call = Call::new(self.out.func.symbol_address(self.pointer, symbol), &[], &[], effects);
        for limbs in arguments {
            call.arguments.extend(limbs.iter().enumerate().map(|(index, &value)| {
                let passing = match self.out.mode(value) {
                    Mode::I32 if self.pointer != Mode::I32 => {
                        Passing { extension: Extension::Sign, ..Passing::default() }
                    }
                    _ if index == 0 && limbs.len() == 2 => group(2, 16),
                    _ => Passing::default(),
                };
                Argument { value, passing }
            }));
        }
        call.results = results.iter().map(|&mode| self.out.new_reg(mode)).collect();
        if results == [Mode::I32] && self.pointer != Mode::I32 {
            call.result_extension = Extension::Sign;
        }
        let parts = call.results.iter().map(|&reg| self.out.func.reg(reg)).collect();
        self.out.push(InstKind::Call(Box::new(call)));
        parts
    }
}

fn group(parts: u8, align: u8) -> Passing {
    Passing { kind: PassingKind::Group { parts, align }, ..Passing::default() }
}
