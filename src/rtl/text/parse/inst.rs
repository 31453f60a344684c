//! Reads instructions.

use super::Parsed;
use super::cursor::list;
use super::function::Body;
use crate::rtl::text::infer::ADDRESS;
use crate::rtl::text::spelling::effect_words;
use crate::rtl::text::token::{Kind, Token};
use crate::rtl::{
    Argument, BlockId, Call, Dest, Effects, ExprId, FrameOp, Inst, InstKind, Lane, LaneMask, Mode, Opaque, Origin,
    Passing, Reg, Root, Switch,
};

const KEYWORDS: [&str; 15] = [
    "asm",
    "atomic",
    "jump",
    "branch",
    "switch",
    "table",
    "indirect",
    "return",
    "unreachable",
    "parallel",
    "stack_restore",
    "va_start",
    "store",
    "call",
    "opaque",
];
const ATTRIBUTES: [&str; 18] = [
    "precise",
    "safepoint",
    "handler",
    "resume",
    "clobbers",
    "at",
    "subject",
    "inlined",
    "tag",
    "weights",
    "cost",
    "pure",
    "effects",
    "no_tail",
    "must_tail",
    "no_track",
    "no_inline",
    "always_inline",
];
/// The cost of a simple instruction.
const DEFAULT_COST: u32 = 4;

/// A destination whose register may get its mode from the value.
#[derive(Clone, Copy)]
enum Written<'a> {
    Whole(Token<'a>),
    Part(Dest),
}

impl<'a> Body<'_, 'a> {
    pub(super) fn inst(&mut self) -> Parsed<Inst> {
        self.nodes.clear();
        let (line, column) = self.outer.cursor.line_and_column();
        let mut inst = Inst::from(self.inst_kind()?);
        if self.outer.own_file.is_some() {
            inst.origin = Origin { file: self.outer.own_file, line, column, ..inst.origin };
        }
        while !self.outer.cursor.at_end_of_line() {
            self.attribute(&mut inst)?;
        }
        Ok(inst)
    }

    fn inst_kind(&mut self) -> Parsed<InstKind> {
        let token = self.outer.cursor.peek();
        if self.at_store() {
            return self.store().map(|(dest, src)| InstKind::Set { dest, src });
        }
        if token.kind == Kind::Register || matches!(token.text, "low" | "sat") {
            return self.assignment();
        }
        if !KEYWORDS.contains(&token.text) {
            return Err(self.outer.cursor.unknown("an instruction", KEYWORDS));
        }
        Ok(match self.outer.cursor.next().text {
            "jump" => InstKind::Jump(self.block()?),
            "branch" => {
                let condition = self.tree(None)?;
                InstKind::Branch { condition, targets: [self.next_block()?, self.next_block()?], weights: None }
            }
            "switch" => self.switch()?,
            "table" => InstKind::Table { index: self.tree(None)?, targets: self.targets()? },
            "indirect" => InstKind::IndirectJump { address: self.tree(Some(ADDRESS))?, targets: self.targets()? },
            "return" => self.return_values()?,
            "unreachable" => InstKind::Unreachable,
            "parallel" => self.parallel()?,
            "stack_restore" => InstKind::Frame(FrameOp::Restore(self.tree(Some(ADDRESS))?)),
            "va_start" => InstKind::Frame(FrameOp::VaStart(self.tree(Some(ADDRESS))?)),
            "asm" => self.assembly(&[])?,
            "atomic" => self.atomic(&[])?,
            "call" => self.call(Vec::new())?,
            _ => self.opaque(Vec::new())?,
        })
    }

    fn at_store(&self) -> bool {
        self.outer.cursor.peek().text.split('.').next() == Some("store")
    }

    fn store(&mut self) -> Parsed<(Dest, ExprId)> {
        let token = self.outer.cursor.next();
        let unknown = || self.outer.cursor.error_about(token, "may end only in a mode, as in `store.i32`");
        let mode = token.text.split_once('.').map(|(_, mode)| Mode::from_name(mode).ok_or_else(unknown)).transpose()?;
        let (address, mem) = self.memory()?;
        let address = self.settle(address, Some(ADDRESS))?;
        self.outer.cursor.expect(",")?;
        let src = self.tree(mode)?;
        match self.func[src].mode {
            found if mode.is_some_and(|mode| mode != found) => {
                Err(self.outer.cursor.error_about(token, &format!("is given a value of mode {found}")))
            }
            _ => Ok((Dest::Mem { address, mem }, src)),
        }
    }

    fn dest(&mut self) -> Parsed<Written<'a>> {
        if self.outer.cursor.eat("low") {
            return Ok(Written::Part(Dest::Low(self.reg()?)));
        }
        let saturate = self.outer.cursor.eat("sat");
        let token = self.reg_token()?;
        let mask = match self.outer.cursor.peek().kind {
            Kind::Lanes => self.write_mask()?,
            _ if saturate => LaneMask::ALL,
            _ => return Ok(Written::Whole(token)),
        };
        Ok(Written::Part(Dest::Lanes { reg: self.declare_reg(token, Mode::V4F32)?, mask, saturate }))
    }

    fn write_mask(&mut self) -> Parsed<LaneMask> {
        let token = self.outer.cursor.next();
        let later = |mask: LaneMask, letter| {
            let lane = LaneMask::single(Lane::from_letter(letter)?.source()?);
            (lane.bits() > mask.bits()).then_some(mask | lane)
        };
        (token.text[1..].chars().try_fold(LaneMask::NONE, later))
            .ok_or_else(|| self.outer.cursor.error_about(token, "is no write mask, which is some of `xyzw` in order"))
    }

    fn assignment(&mut self) -> Parsed<InstKind> {
        let first = self.outer.cursor.peek();
        let mut dests = vec![self.dest()?];
        while self.outer.cursor.eat(",") {
            dests.push(self.dest()?);
        }
        self.outer.cursor.expect("=")?;
        let keyword = self.outer.cursor.peek().text;
        if matches!(keyword, "call" | "asm" | "atomic" | "opaque" | "allocate" | "stack_save") {
            self.outer.cursor.next();
        }
        match (keyword, &dests[..]) {
            ("opaque", _) => {
                let known = |&dest: &Written<'a>| match dest {
                    Written::Whole(token) => self.known_reg(token).map(Dest::Reg),
                    Written::Part(dest) => Ok(dest),
                };
                self.opaque(dests.iter().map(known).collect::<Parsed<_>>()?)
            }
            ("asm", _) => {
                let results = self.whole_registers(&dests, first, "assembly")?;
                self.assembly(&results)
            }
            ("atomic", _) => {
                let results = self.whole_registers(&dests, first, "an atomic operation")?;
                self.atomic(&results)
            }
            ("call", _) => {
                let results = self.whole_registers(&dests, first, "a call")?;
                self.call(results)
            }
            ("allocate", &[Written::Whole(token)]) => {
                let dest = self.reg_or(token, ADDRESS)?;
                let size = self.tree(Some(self.func[dest].mode()))?;
                Ok(InstKind::Frame(FrameOp::Allocate { dest, size, align: self.outer.cursor.keyed("align")? }))
            }
            ("stack_save", &[Written::Whole(token)]) => {
                Ok(InstKind::Frame(FrameOp::Save(self.reg_or(token, ADDRESS)?)))
            }
            ("allocate" | "stack_save", _) => {
                Err(self.outer.cursor.error_at(first.offset, format!("`{keyword}` sets one whole register")))
            }
            (_, &[dest]) => self.value_for(dest).map(|(dest, src)| InstKind::Set { dest, src }),
            _ => Err(self.outer.cursor.expected("`call` or `opaque` after several destinations")),
        }
    }

    fn whole_registers(&self, dests: &[Written<'a>], first: Token<'a>, setter: &str) -> Parsed<Vec<Reg>> {
        let whole = |&dest: &Written<'a>| match dest {
            Written::Whole(token) => self.known_reg(token),
            Written::Part(_) => {
                Err(self.outer.cursor.error_at(first.offset, format!("{setter} sets only whole registers")))
            }
        };
        dests.iter().map(whole).collect()
    }

    /// The register that a token names, which gets this mode if it has none yet.
    pub(super) fn reg_or(&mut self, token: Token<'a>, mode: Mode) -> Parsed<Reg> {
        self.find_reg(token).map_or_else(|| self.declare_reg(token, mode), Ok)
    }

    fn value_for(&mut self, dest: Written<'a>) -> Parsed<(Dest, ExprId)> {
        match dest {
            Written::Whole(token) => {
                let src = self.tree(self.find_reg(token).map(|reg| self.func[reg].mode()))?;
                Ok((Dest::Reg(self.reg_or(token, self.func[src].mode)?), src))
            }
            Written::Part(dest @ Dest::Lanes { .. }) => Ok((dest, self.tree(Some(Mode::V4F32))?)),
            Written::Part(dest) => Ok((dest, self.tree(None)?)),
        }
    }

    fn parallel(&mut self) -> Parsed<InstKind> {
        let mut sets = Vec::new();
        while sets.is_empty() || self.outer.cursor.eat(",") {
            self.outer.cursor.expect("(")?;
            sets.push(if self.at_store() {
                self.store()?
            } else {
                let dest = self.dest()?;
                self.outer.cursor.expect("=")?;
                self.value_for(dest)?
            });
            self.outer.cursor.expect(")")?;
        }
        Ok(InstKind::Parallel(sets.into()))
    }

    fn call(&mut self, results: Vec<Reg>) -> Parsed<InstKind> {
        let mut call = Call::new(self.tree(Some(ADDRESS))?, &[], &results, Effects::UNKNOWN);
        self.outer.cursor.expect("(")?;
        list!(self.outer.cursor, ")", {
            if call.named_arguments.is_none() && self.outer.cursor.eat("...") {
                call.named_arguments = Some(call.arguments.len() as u32);
            } else {
                let mut argument = Argument { value: self.tree(None)?, passing: Passing::default() };
                while self.passing_attribute(&mut argument.passing)? {}
                call.arguments.push(argument);
            }
        });
        call.result_extension = self.extension();
        call.result_formats = self.result_formats()?;
        call.convention = self.convention();
        Ok(InstKind::Call(Box::new(call)))
    }

    fn opaque(&mut self, outputs: Vec<Dest>) -> Parsed<InstKind> {
        let name = self.outer.cursor.name("an opcode")?.into_owned();
        self.outer.cursor.expect("(")?;
        let inputs = list!(self.outer.cursor, ")", self.tree(None)?);
        Ok(InstKind::Opaque(Box::new(Opaque {
            name,
            inputs,
            outputs,
            effects: Effects::NONE,
            cost: DEFAULT_COST,
            assembly: None,
        })))
    }

    fn next_block(&mut self) -> Parsed<BlockId> {
        self.outer.cursor.expect(",")?;
        self.block()
    }

    fn targets(&mut self) -> Parsed<Box<[BlockId]>> {
        self.outer.cursor.expect(",")?;
        self.outer.cursor.expect("[")?;
        Ok(list!(self.outer.cursor, "]", self.block()?).into())
    }

    fn switch(&mut self) -> Parsed<InstKind> {
        let start = self.outer.cursor.peek().offset;
        let value = self.tree(None)?;
        let mode = Some(self.func[value].mode).filter(|mode| mode.is_int()).unwrap_or(Mode::I64);
        let (mut cases, mut default) = (Vec::new(), None);
        self.outer.cursor.expect(",")?;
        self.outer.cursor.expect("[")?;
        list!(self.outer.cursor, "]", {
            let is_default = default.is_none() && self.outer.cursor.eat("default");
            let case = if is_default { None } else { Some(self.outer.cursor.integer(mode)?) };
            self.outer.cursor.expect(":")?;
            match case {
                Some(case) => cases.push((case, self.block()?)),
                None => default = Some(self.block()?),
            }
        });
        let default = default.ok_or_else(|| self.outer.cursor.error_at(start, "this switch has no `default`"))?;
        Ok(InstKind::Switch(Box::new(Switch::new(value, cases, default))))
    }

    fn return_values(&mut self) -> Parsed<InstKind> {
        let mut values = Vec::new();
        if !self.outer.cursor.at_end_of_line() && !ATTRIBUTES.contains(&self.outer.cursor.peek().text) {
            while values.is_empty() || self.outer.cursor.eat(",") {
                values.push(self.tree(self.func.signature.results.get(values.len()).map(|result| result.0))?);
            }
        }
        Ok(InstKind::Return(values.into()))
    }

    fn attribute(&mut self, inst: &mut Inst) -> Parsed<()> {
        let token = self.outer.cursor.peek();
        if !ATTRIBUTES.contains(&token.text) {
            return Err(self.outer.cursor.unknown("an attribute or the end of the line", ATTRIBUTES));
        }
        match (self.outer.cursor.next().text, &mut inst.kind) {
            ("precise", _) => inst.precise = true,
            ("clobbers", _) => {
                self.outer.cursor.expect("(")?;
                let regs = list!(self.outer.cursor, ")", self.reg()?);
                inst.clobbers = self.func.clobber_set(&regs);
            }
            ("at", _) => self.position(&mut inst.origin)?,
            ("subject", _) => inst.origin.subject = Some(self.interned_string()?),
            ("inlined", _) => inst.origin = self.inlined_calls(inst.origin)?,
            ("tag", _) => inst.origin.tag = self.outer.cursor.unsigned()?,
            ("weights", InstKind::Switch(switch)) => switch.weights = self.weights()?,
            ("weights", InstKind::Branch { weights, .. }) => {
                let two = self.weights()?.try_into();
                *weights = Some(two.map_err(|_| self.outer.cursor.error_at(token.offset, "a branch has two weights"))?);
            }
            ("no_tail", InstKind::Call(call)) => call.no_tail = true,
            ("must_tail", InstKind::Call(call)) => call.must_tail = true,
            ("no_track", InstKind::Call(call)) => call.no_track = true,
            ("no_inline", InstKind::Call(call)) => call.no_inline = true,
            ("always_inline", InstKind::Call(call)) => call.always_inline = true,
            ("safepoint", InstKind::Call(call)) => call.safepoint = Some(self.roots()?),
            ("handler", InstKind::Call(call)) => call.handler = Some(Box::new(self.handler()?)),
            ("resume", InstKind::Call(call)) => call.resumes = true,
            ("cost", InstKind::Opaque(opaque)) => opaque.cost = self.outer.cursor.unsigned()?,
            ("pure" | "effects", InstKind::Call(call)) => call.effects = self.effects(token)?,
            ("pure" | "effects", InstKind::Opaque(opaque)) => opaque.effects = self.effects(token)?,
            _ => return Err(self.outer.cursor.error_about(token, "does not apply to this instruction")),
        }
        Ok(())
    }

    /// `(%after = BEFORE, ...)`, or nothing.
    fn roots(&mut self) -> Parsed<Vec<Root>> {
        if !self.outer.cursor.eat("(") {
            return Ok(Vec::new());
        }
        Ok(list!(self.outer.cursor, ")", {
            let token = self.reg_token()?;
            self.outer.cursor.expect("=")?;
            let before = self.tree(self.find_reg(token).map(|reg| self.func[reg].mode()))?;
            Root::new(before, self.reg_or(token, self.func[before].mode)?)
        }))
    }

    fn weights(&mut self) -> Parsed<Vec<u32>> {
        let cursor = &mut self.outer.cursor;
        cursor.expect("(")?;
        Ok(list!(cursor, ")", cursor.unsigned::<u32>()?))
    }

    fn effects(&mut self, keyword: Token<'_>) -> Parsed<Effects> {
        let cursor = &mut self.outer.cursor;
        let mut effects = Effects::NONE;
        if keyword.text == "effects" {
            cursor.expect("(")?;
            let mut words = effect_words(&mut effects);
            list!(
                cursor,
                ")",
                match words.iter_mut().find(|word| cursor.eat(word.0)) {
                    Some((_, field, value)) => **field = *value,
                    None => return Err(cursor.unknown("an effect", words.iter().map(|word| word.0))),
                }
            );
        }
        Ok(effects)
    }

    /// `("callee" at 12:5, ...)`.
    fn inlined_calls(&mut self, origin: Origin) -> Parsed<Origin> {
        self.outer.cursor.expect("(")?;
        let calls = list!(self.outer.cursor, ")", {
            let (callee, mut call) = (self.outer.cursor.string()?, Origin::default());
            self.outer.cursor.expect("at")?;
            self.position(&mut call)?;
            crate::rtl::InlinedCall::new(&callee, call)
        });
        Ok(self.func.with_inlined_calls(origin, calls))
    }

    /// `12:5`, `"file.c":12:5` or `unknown:12:5`; the column may be left out.
    pub(super) fn position(&mut self, origin: &mut Origin) -> Parsed<()> {
        origin.file = self.file;
        if self.outer.cursor.peek().kind != Kind::Integer {
            origin.file = if self.outer.cursor.eat("unknown") { None } else { Some(self.interned_string()?) };
            self.outer.cursor.expect(":")?;
        }
        origin.line = self.outer.cursor.unsigned()?;
        origin.column = if self.outer.cursor.eat(":") { self.outer.cursor.unsigned()? } else { 0 };
        Ok(())
    }
}
