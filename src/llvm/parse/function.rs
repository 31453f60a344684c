//! Function headers and bodies.

use std::rc::Rc;

use super::Parser;
use super::attributes::Trailer;
use crate::llvm::attributes::Requests;
use crate::llvm::lexer::{Kind, Token};
use crate::llvm::linkage::Prefix;
use crate::llvm::metadata::Node;
use crate::llvm::syntax::{BasicBlock, Definition, Header, Instruction, Opcode, Parameter, Span, VariableNote};
use crate::llvm::types::Ty;
use crate::llvm::{Fault, Result};
use crate::rtl::{FunctionAttributes, SymbolId, SymbolKind};

impl<'a> Parser<'a> {
    /// Declares the function whose `define` or `declare` is at `offset`. Gives its symbol if it has
    /// a body to translate.
    pub(super) fn declaration(&mut self, offset: u32) -> Result<Option<SymbolId>> {
        self.restart_at(offset);
        let has_body = self.lexer.word() == "define";
        let Some((prefix, header, trailer)) = self.header().map_err(|fault| fault.at(offset))? else { return Ok(None) };
        let defined = has_body && !prefix.defined_elsewhere;
        self.declare(header.symbol, &prefix, &trailer, SymbolKind::Function, defined)
            .map_err(|fault| fault.at(offset))?;
        let mut attributes = FunctionAttributes::default();
        if defined {
            let requests = self.requests(&trailer);
            attributes =
                requests.map_err(|fault| fault.in_function(self.unit.globals[header.symbol].name()))?.code.clone();
            (attributes.one_definition, attributes.discardable) = (prefix.one_definition, prefix.discardable);
            attributes.used = self.unit.facts[header.symbol].is_used;
        } else if has_body
            && self.unit.keeps_builtins
            && let Ok(requests) = self.requests(&trailer)
        {
            attributes = requests.code.clone();
            (attributes.inline_only, attributes.one_definition) = (true, true);
            // The calls that stay reach another body, so nothing may be inferred from this one.
            self.unit.globals[header.symbol].interposable = true;
        }
        let has_code = defined || attributes.inline_only;
        attributes.no_plt = trailer.find("nonlazybind").is_some();
        let symbol = &mut self.unit.globals[header.symbol];
        (symbol.function_align, symbol.attributes) = (trailer.align.unwrap_or(1), attributes);
        self.unit.facts[header.symbol].promises = header.promises;
        Ok(has_code.then_some(header.symbol))
    }

    /// Reads up to the body. An intrinsic is no symbol, and gives nothing.
    fn header(&mut self) -> Result<Option<(Prefix, Header, Trailer<'a>)>> {
        let offset = self.lexer.take().offset;
        while self.lexer.token.kind == Kind::Metadata {
            self.attachment()?;
        }
        let prefix = self.prefix()?;
        let (result_attributes, _) = self.value_attributes()?;
        let result = self.ty()?;
        let name = self.lexer.expect_kind(Kind::Global, "the function's name")?;
        if name.text.starts_with("llvm.") {
            return Ok(None);
        }
        let symbol = self.symbol(name)?;
        let (mut params, mut variadic) = (Vec::new(), false);
        self.lexer.expect(b'(')?;
        self.list(b')', |parser| {
            variadic = parser.lexer.eat_word("...");
            if !variadic {
                let (ty, (attributes, _)) = (parser.ty()?, parser.value_attributes()?);
                let name = (parser.lexer.token.kind == Kind::Local).then(|| parser.lexer.take());
                params.push(Parameter { local: parser.define_local(name, ty, Definition::Parameter)?, ty, attributes });
            }
            Ok(())
        })?;
        let mut trailer = self.function_attributes()?;
        trailer.promises.allocates = result_attributes.no_alias;
        let Trailer { promises, personality, profile, variable: subprogram, .. } = trailer;
        let header = Header {
            symbol,
            offset,
            result,
            result_attributes,
            params,
            variadic,
            personality,
            promises,
            profile,
            subprogram,
        };
        Ok(Some((prefix, header, trailer)))
    }

    /// Reads the function whose `define` is at `offset` into `self.body`.
    pub(in crate::llvm) fn definition(&mut self, offset: u32) -> Result<(Header, Rc<Requests<'a>>)> {
        self.restart_at(offset);
        let (_, header, trailer) =
            self.header()?.ok_or_else(|| Fault::new("an intrinsic cannot have a body").at(offset))?;
        let requests = self.requests(&trailer)?;
        self.keeps_prefetches =
            self.unit.keeps_builtins && self.unit.types.machine.has_prefetch(&requests.code.features);
        let (machine, has_backend) = (self.unit.types.machine.name, self.unit.keeps_builtins);
        self.unit.types.vector_unit = self.unit.processors.vector_unit(machine, &requests.code, has_backend);
        self.lexer.expect(b'{')?;
        self.block()?;
        while !self.lexer.is_at(b'}') {
            self.block()?;
        }
        for (block, label) in self.unit.wanted_labels.remove(&header.symbol).unwrap_or_default() {
            let block = self.use_local(block, Ty::LABEL)?;
            self.body.labels.push((block, label));
        }
        for local in &self.body.locals {
            match local.definition {
                Definition::Missing(offset) if local.is_used => {
                    return Err(Fault::new("this value or block is never defined").at(offset));
                }
                Definition::Parameter | Definition::Instruction(_) if local.ty == Ty::LABEL => {
                    return Err(Fault::new("only a block can have the type `label`").at(offset));
                }
                _ => {}
            }
        }
        self.body.strict_align = requests.code.strict_align;
        Ok((header, requests))
    }

    fn block(&mut self) -> Result<()> {
        let name = (self.lexer.token.kind == Kind::Label).then(|| self.lexer.take());
        let label = self.define_local(name, Ty::LABEL, Definition::Block(self.body.blocks.len() as u32))?;
        let mut block = BasicBlock { label, instructions: Span::default(), weights: None, loop_hints: None };
        let first = self.body.instructions.len();
        while !self.statement(&mut block)? {}
        block.instructions = Span::new(first..self.body.instructions.len());
        self.body.blocks.push(block);
        Ok(())
    }

    /// Reads an instruction or a debug record, and tells whether it ends the block.
    pub(super) fn statement(&mut self, block: &mut BasicBlock) -> Result<bool> {
        let token = self.lexer.token;
        let name: Option<Token<'a>> = match token.kind {
            Kind::Local => {
                self.lexer.advance();
                self.lexer.expect(b'=')?;
                Some(token)
            }
            Kind::Hash => {
                self.lexer.advance();
                return self.debug_record(token.text == "dbg_declare").map(|()| false);
            }
            Kind::Word => None,
            _ => return Err(self.lexer.expected("an instruction; a block ends with one such as `br` or `ret`")),
        };
        let is_invoke = self.lexer.word() == "invoke";
        let mut instruction = match self.lexer.word() {
            "invoke" | "call" | "callbr" | "tail" | "notail" | "musttail" => {
                match self.call().map_err(|fault| fault.at(token.offset))? {
                    Some(call) => call,
                    None => return Ok(false),
                }
            }
            _ => self.operation(false)?,
        };
        let targets = if is_invoke { Some(self.invoke_targets(&instruction)?) } else { None };
        while self.lexer.eat(b',') {
            self.annotation(&mut instruction, block)?;
        }
        if instruction.ty != Ty::VOID {
            let definition = Definition::Instruction(self.body.instructions.len() as u32);
            instruction.result = Some(self.define_local(name, instruction.ty, definition)?);
        } else if name.is_some() {
            return Err(Fault::new("this instruction gives no value to name").at(token.offset));
        }
        self.body.instructions.push(instruction);
        self.body.instructions.extend(targets.map(|targets| Instruction { location: instruction.location, ..targets }));
        Ok(is_invoke || instruction.opcode.is_terminator())
    }

    /// An alignment or a piece of metadata after the operands.
    fn annotation(&mut self, instruction: &mut Instruction, block: &mut BasicBlock) -> Result<()> {
        if self.lexer.eat_word("align") {
            let written = self.lexer.alignment()?;
            match &mut instruction.opcode {
                Opcode::Load(access) | Opcode::Store(access) => access.align = written,
                Opcode::Atomic(access) => access.align = Some(written),
                Opcode::Alloca { align, .. } => *align = written,
                _ => {}
            }
            return Ok(());
        }
        let (name, node) = self.attachment()?;
        let ends_block = instruction.opcode.is_terminator();
        match (name, &mut instruction.opcode) {
            ("dbg", _) => instruction.location = node,
            ("tbaa", Opcode::Load(access) | Opcode::Store(access)) => access.type_tag = node,
            ("alias.scope", Opcode::Load(access) | Opcode::Store(access)) => access.scopes.inside = node,
            ("noalias", Opcode::Load(access) | Opcode::Store(access)) => access.scopes.apart_from = node,
            ("invariant.load", Opcode::Load(access)) => access.invariant = true,
            ("prof", _) if ends_block => block.weights = node,
            ("llvm.loop", _) if ends_block => block.loop_hints = node,
            _ => {}
        }
        Ok(())
    }

    /// The bracketed part of `#dbg_value(...)` or `call @llvm.dbg.value(...)`, and the rest of its line.
    pub(super) fn debug_record(&mut self, is_address: bool) -> Result<()> {
        let start = self.lexer.clone();
        if let Some(note) = self.variable_note(is_address) {
            self.body.variables.push(note);
        }
        self.lexer = start;
        self.lexer.skip_statement()
    }

    /// Only a record that ties a whole variable to a known local, with no expression, says anything useful.
    fn variable_note(&mut self, is_address: bool) -> Option<VariableNote> {
        self.lexer.expect(b'(').ok()?;
        self.lexer.eat_word("metadata");
        (self.lexer.token.kind != Kind::Metadata).then_some(())?;
        let ty = self.ty().ok()?;
        let name = self.lexer.expect_kind(Kind::Local, "").ok()?;
        let next_node = |parser: &mut Self| {
            parser.lexer.expect(b',').ok()?;
            parser.lexer.eat_word("metadata");
            Some(parser.lexer.take())
        };
        let variable = Node(next_node(self)?.number()?);
        next_node(self)?;
        (self.lexer.eat(b'(') && self.lexer.eat(b')')).then_some(())?;
        let local = self.local(name.text, name.number(), ty, name.offset).ok()?;
        Some(VariableNote { local, variable, is_address })
    }
}
