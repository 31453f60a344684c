//! Reads a function: its signature, slots, registers and blocks.

use std::borrow::Cow;

use super::cursor::{list, suggest};
use super::expr::Node;
use super::{Parsed, Parser};
use crate::rtl::text::infer::ADDRESS;
use crate::rtl::text::spelling::is_number;
use crate::rtl::text::token::{Kind, Token};
use crate::rtl::{
    BlockId, CallingConvention, Extension, FloatFormat, Function, HashMap, IdMap, InstId, Mode, NameId, Param, Passing,
    PassingKind, Reg, ResultFormats, SlotId, UnrollHint, VectorHint,
};

const DEFAULT_SLOT_ALIGN: u32 = 16;

/// Where the blocks and instructions of a function are in the text.
#[derive(Default)]
pub(super) struct Offsets {
    pub(super) blocks: IdMap<BlockId, u32>,
    pub(super) insts: IdMap<InstId, u32>,
}

/// The state of reading one function.
pub(super) struct Body<'p, 'a> {
    pub(super) outer: &'p mut Parser<'a>,
    pub(super) func: Function,
    /// The trees of the current instruction, before their modes are settled.
    pub(super) nodes: Vec<Node<'a>>,
    /// How deep the parser is in the current tree.
    pub(super) depth: usize,
    /// The source file of positions that name none.
    pub(super) file: Option<NameId>,
    /// By spelling, sigil included.
    regs: HashMap<&'a str, Reg>,
    blocks: HashMap<Cow<'a, str>, BlockId>,
    slots: HashMap<&'a str, SlotId>,
    offsets: Offsets,
}

impl Parser<'_> {
    pub(super) fn function(&mut self) -> Parsed<(Function, Offsets)> {
        let mut body = Body {
            func: Function::new(self.new_symbol()?),
            outer: self,
            nodes: Vec::new(),
            depth: 0,
            file: None,
            regs: HashMap::default(),
            blocks: HashMap::default(),
            slots: HashMap::default(),
            offsets: Offsets::default(),
        };
        body.look_ahead()?;
        body.header()?;
        body.lines()?;
        Ok((body.func, body.offsets))
    }
}

fn starts_block(tokens: &[Token<'_>]) -> bool {
    matches!(tokens, [name, colon, ..] if matches!(name.kind, Kind::Word | Kind::String) && colon.text == ":")
}

impl<'a> Body<'_, 'a> {
    /// Makes the blocks, and the registers whose mode is written somewhere, so that both may be
    /// used above their definition.
    fn look_ahead(&mut self) -> Parsed<()> {
        let mut brackets = 0usize;
        let mut at_line_start = false;
        for index in 0.. {
            let rest = &self.outer.cursor.rest()[index..];
            let token = rest[0];
            if token.kind == Kind::End || (at_line_start && brackets == 0 && token.text == "}") {
                break;
            }
            let written_mode = match rest {
                _ if token.kind != Kind::Register => None,
                [_, colon, mode, ..] if colon.text == ":" => Mode::from_name(mode.text),
                [_, lanes, after, ..] if lanes.kind == Kind::Lanes && self.is_lane_dest(index, after) => {
                    Some(Mode::V4F32)
                }
                _ => None,
            };
            if at_line_start && brackets == 0 && starts_block(rest) {
                self.define_block(token)?;
            } else if let Some(mode) = written_mode {
                self.declare_reg(token, mode)?;
            }
            match token.text {
                "[" | "(" => brackets += 1,
                "]" | ")" => brackets = brackets.saturating_sub(1),
                _ => {}
            }
            at_line_start = token.kind == Kind::Newline;
        }
        Ok(())
    }

    /// Whether the register and lanes at `index` are written, which shows that it has four lanes.
    fn is_lane_dest(&self, index: usize, after: &Token<'_>) -> bool {
        // Among several results, only more registers, lanes, modes and commas come before the `=`.
        const LONGEST_RESULT_LIST: usize = 256;
        let rest = self.outer.cursor.rest()[index..].iter().take(LONGEST_RESULT_LIST);
        let mut before_equals = rest.take_while(|token| !matches!(token.text, "\n" | "(" | ")" | "[" | "]"));
        after.text == "=" || (after.text == "," && before_equals.any(|token| token.text == "="))
    }

    fn define_block(&mut self, token: Token<'a>) -> Parsed<()> {
        let name = self.outer.cursor.name_of(token)?;
        let block = self.func.new_block();
        self.func[block].name = Some(name.as_ref().into());
        self.offsets.blocks[block] = token.offset;
        match self.blocks.insert(name, block) {
            Some(_) => Err(self.outer.cursor.error_about(token, "names two blocks")),
            None => Ok(()),
        }
    }

    /// The register that a token names, which must have this mode if it exists already.
    pub(super) fn declare_reg(&mut self, token: Token<'a>, mode: Mode) -> Parsed<Reg> {
        let reg = match self.find_reg(token) {
            Some(reg) => reg,
            None if token.text.starts_with('$') => self.func.hard_reg(mode, &self.outer.cursor.name_of(token)?),
            None if is_number(&token.text[1..]) => self.func.new_reg(mode),
            None => self.func.named_reg(mode, &self.outer.cursor.name_of(token)?),
        };
        self.regs.insert(token.text, reg);
        match self.func[reg].mode() {
            known if known == mode => Ok(reg),
            known => Err(self.outer.cursor.error_about(token, &format!("has mode {known} elsewhere, and {mode} here"))),
        }
    }

    pub(super) fn find_reg(&self, token: Token<'a>) -> Option<Reg> {
        self.regs.get(token.text).copied()
    }

    /// A register's token. Its mode, if written, was noted by [`Body::look_ahead`].
    pub(super) fn reg_token(&mut self) -> Parsed<Token<'a>> {
        let cursor = &mut self.outer.cursor;
        let token = cursor.take(Kind::Register, "a register")?;
        if cursor.eat(":") {
            cursor.mode()?;
        }
        Ok(token)
    }

    /// The register that a token names, whose mode must be known by now.
    pub(super) fn known_reg(&self, token: Token<'a>) -> Parsed<Reg> {
        self.find_reg(token).ok_or_else(|| {
            let error = self.outer.cursor.error_about(token, "has no known mode here");
            suggest(
                error.with_help("set it above, or write its mode, as in `%x:i32`"),
                token.text,
                self.regs.keys().copied().filter(|name| name.len() > 3),
            )
        })
    }

    pub(super) fn reg(&mut self) -> Parsed<Reg> {
        let token = self.reg_token()?;
        self.known_reg(token)
    }

    pub(super) fn block(&mut self) -> Parsed<BlockId> {
        let token = self.outer.cursor.peek();
        let name = self.outer.cursor.name("a block")?;
        self.blocks.get(name.as_ref()).copied().ok_or_else(|| {
            let error = self.outer.cursor.error_about(token, "is no block of this function");
            suggest(error, &name, self.blocks.keys().map(Cow::as_ref))
        })
    }

    pub(super) fn slot(&mut self) -> Parsed<SlotId> {
        let token = self.outer.cursor.take(Kind::Slot, "a slot")?;
        self.slots.get(token.text).copied().ok_or_else(|| self.outer.cursor.error_about(token, "is not declared above"))
    }

    fn header(&mut self) -> Parsed<()> {
        self.outer.cursor.expect("(")?;
        list!(self.outer.cursor, ")", {
            if self.func.signature.variadic {
                return Err(self.outer.cursor.expected("`)` after `...`"));
            }
            self.func.signature.variadic = self.outer.cursor.eat("...");
            if !self.func.signature.variadic {
                self.param()?;
            }
        });
        let mut separator = "->";
        while self.outer.cursor.eat(std::mem::replace(&mut separator, ",")) {
            let result = (self.outer.cursor.mode()?, self.extension());
            self.func.signature.results.push(result);
        }
        self.func.signature.result_formats = self.result_formats()?;
        self.func.signature.convention = self.convention();
        loop {
            if self.outer.cursor.eat("selected") {
                self.func.selected = true;
            } else if self.outer.cursor.eat("runs_once") {
                self.func.runs_once = true;
            } else if self.outer.cursor.eat("entry_count") {
                self.func.entry_count = Some(self.outer.cursor.unsigned()?);
            } else if self.outer.cursor.eat("file") {
                self.file = Some(self.interned_string()?);
            } else if self.outer.cursor.eat("at") {
                let mut origin = self.func.origin;
                self.position(&mut origin)?;
                self.func.origin = origin;
            } else if !self.outer.symbol_attribute(self.func.symbol)? {
                self.outer.cursor.expect("{")?;
                return self.outer.cursor.end_of_line();
            }
        }
    }

    fn param(&mut self) -> Parsed<()> {
        let mut param = Param::new(self.reg()?);
        loop {
            if self.outer.cursor.eat("no_alias") {
                param.no_alias = true;
            } else if self.outer.cursor.eat("dereferenceable") {
                param.dereferenceable = self.outer.cursor.unsigned()?;
            } else if !self.passing_attribute(&mut param.passing)? {
                self.func.signature.params.push(param);
                return Ok(());
            }
        }
    }

    pub(super) fn extension(&mut self) -> Extension {
        let words = [("signext", Extension::Sign), ("zeroext", Extension::Zero)];
        words.into_iter().find(|(word, _)| self.outer.cursor.eat(word)).map_or(Extension::None, |found| found.1)
    }

    /// Takes one attribute of a parameter or an argument, if one is next.
    pub(super) fn passing_attribute(&mut self, passing: &mut Passing) -> Parsed<bool> {
        let cursor = &mut self.outer.cursor;
        match cursor.peek().text {
            "signext" | "zeroext" => passing.extension = self.extension(),
            "by_value" => {
                passing.kind = PassingKind::ByValue { size: cursor.keyed("by_value")?, align: cursor.keyed("align")? }
            }
            "group" => {
                passing.kind = PassingKind::Group { parts: cursor.keyed("group")?, align: cursor.keyed("align")? }
            }
            word if let Some(&(format, _)) = FloatFormat::WORDS.iter().find(|known| known.1 == word) => {
                cursor.next();
                passing.format = Some(format);
            }
            _ if cursor.eat("struct_return") => passing.kind = PassingKind::StructReturn,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn convention(&mut self) -> CallingConvention {
        if self.outer.cursor.eat("preserve_none") { CallingConvention::PreserveNone } else { CallingConvention::C }
    }

    /// Any number of `result INDEX FORMAT`.
    pub(super) fn result_formats(&mut self) -> Parsed<ResultFormats> {
        let (cursor, mut formats) = (&mut self.outer.cursor, Vec::new());
        while cursor.eat("result") {
            let index = cursor.unsigned()?;
            let Some((format, _)) = FloatFormat::WORDS.into_iter().find(|known| cursor.eat(known.1)) else {
                return Err(cursor.unknown("a format of floats", FloatFormat::WORDS.map(|known| known.1)));
            };
            formats.push((index, format));
        }
        Ok(formats)
    }

    pub(super) fn interned_string(&mut self) -> Parsed<NameId> {
        let string = self.outer.cursor.string()?;
        Ok(self.outer.globals.intern_name(&string))
    }

    fn lines(&mut self) -> Parsed<()> {
        let mut current = None;
        loop {
            let token = self.outer.cursor.skip_newlines();
            if starts_block(self.outer.cursor.rest()) {
                current = Some(self.block_header()?);
            } else if self.outer.cursor.eat("}") {
                return Ok(());
            } else if token.kind == Kind::End {
                return Err(self.outer.cursor.expected("the `}` that ends the function"));
            } else if self.outer.cursor.eat("slot") {
                self.slot_declaration()?;
            } else if self.outer.cursor.eat("references") {
                self.references()?;
            } else if self.outer.cursor.eat("regs") {
                self.reg()?;
                while self.outer.cursor.eat(",") {
                    self.reg()?;
                }
            } else {
                let block = *current.get_or_insert_with(|| self.unnamed_entry(token));
                let inst = self.inst()?;
                let id = self.func.push(block, inst);
                self.offsets.insts[id] = token.offset;
            }
            self.outer.cursor.end_of_line()?;
        }
    }

    /// A reference whose mode is written nowhere is an address.
    fn references(&mut self) -> Parsed<()> {
        loop {
            let token = self.reg_token()?;
            let reg = self.find_reg(token).map_or_else(|| self.declare_reg(token, ADDRESS), Ok)?;
            self.func.references.push(reg);
            if !self.outer.cursor.eat(",") {
                return Ok(());
            }
        }
    }

    /// The block for instructions above the first block name.
    fn unnamed_entry(&mut self, first: Token<'_>) -> BlockId {
        let entry = self.func.new_block();
        let mut layout = self.func.layout().to_vec();
        layout.rotate_right(1);
        self.func.set_layout(layout);
        self.offsets.blocks[entry] = first.offset;
        entry
    }

    fn slot_declaration(&mut self) -> Parsed<()> {
        let cursor = &mut self.outer.cursor;
        let token = cursor.take(Kind::Slot, "a slot such as `#buffer`")?;
        let size = cursor.keyed("size")?;
        let align = if cursor.eat("align") { cursor.unsigned()? } else { DEFAULT_SLOT_ALIGN };
        let slot = self.func.new_slot(size, align);
        self.func[slot].array = cursor.eat("array");
        self.func[slot].scratch = cursor.eat("scratch");
        match self.slots.insert(token.text, slot) {
            Some(_) => Err(cursor.error_about(token, "is declared twice")),
            None => Ok(()),
        }
    }

    fn block_header(&mut self) -> Parsed<BlockId> {
        const ATTRIBUTES: [&str; 8] = [
            "label",
            "unroll",
            "no_runtime_unroll",
            "vectorize",
            "must_progress",
            "secondary",
            "peeled",
            "alias_domain",
        ];
        let id = self.block()?;
        self.outer.cursor.expect(":")?;
        let block = &mut self.func[id];
        while !self.outer.cursor.at_end_of_line() {
            let cursor = &mut self.outer.cursor;
            if !ATTRIBUTES.contains(&cursor.peek().text) {
                return Err(cursor.unknown("an attribute of the block, or the end of the line", ATTRIBUTES));
            }
            match cursor.next().text {
                "label" => block.label = Some(self.outer.symbol()?),
                "unroll" if cursor.eat("disable") => block.hints.unroll = UnrollHint::Disable,
                "unroll" if cursor.eat("enable") => block.hints.unroll = UnrollHint::Enable,
                "unroll" if cursor.eat("full") => block.hints.unroll = UnrollHint::Full,
                "unroll" => block.hints.unroll = UnrollHint::Count(cursor.unsigned()?),
                "vectorize" if cursor.eat("disable") => block.hints.vectorize = VectorHint::Disable,
                "vectorize" if cursor.eat("enable") => block.hints.vectorize = VectorHint::Enable,
                "vectorize" => block.hints.vectorize = VectorHint::Width(cursor.unsigned()?),
                "no_runtime_unroll" => block.hints.no_runtime_unroll = true,
                "must_progress" => block.hints.must_progress = true,
                "secondary" => block.hints.secondary = true,
                "peeled" => block.hints.peeled = true,
                _ => block.hints.alias_domain = Some(cursor.unsigned()?),
            }
        }
        Ok(id)
    }
}
