//! The parser of a pattern's shape and notes, such as `sdiv.i32(a:rax, b:rm); result rax`.

use smallvec::SmallVec;

use super::error::Fault;
use super::pattern::{Accepts, Action, ModeSet, Node, Notes, OpKey, Place, Reach, Temporary};
use super::template::RESULTS;
use super::{HardRegister, Target, table};
use crate::rtl::{Cond, MemId, Mode, Op};

/// The most nodes in one shape.
const MOST_NODES: usize = 16;
/// How deeply operations may nest in one shape.
const DEEPEST: usize = 6;

const OPERAND_KINDS: &[(&str, Accepts)] = &[
    ("r", Accepts::Register(Place::Register)),
    ("tied", Accepts::Register(Place::Tied)),
    ("spillable", Accepts::Register(Place::Anywhere)),
    ("slot", Accepts::Slot),
    ("near", Accepts::Symbol(Reach::Near)),
    ("aligned", Accepts::Aligned),
    ("far", Accepts::Symbol(Reach::Far)),
    ("near_tls", Accepts::Symbol(Reach::NearThreadLocal)),
    ("far_tls", Accepts::Symbol(Reach::FarThreadLocal)),
];

const NOTES: &[&str] =
    &["result", "early", "temp", "clobber", "call", "branches", "sets_flags", "keeps_flags", "tests_zero"];

/// What the signature of an opaque instruction says beyond its nodes.
#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    /// How many of the nodes are inputs. The rest are results.
    pub(super) inputs: usize,
    /// The letters that must be in one register.
    pub(super) fixed: Vec<(u8, HardRegister)>,
}

impl Signature {
    pub(super) fn register_of(&self, name: u8) -> Option<HardRegister> {
        self.fixed.iter().find(|fixed| fixed.0 == name).map(|fixed| fixed.1)
    }
}

pub(super) struct ShapeParser<'a> {
    target: &'a Target,
    rest: &'a str,
    nodes: Vec<Node>,
    /// Whether it names a SIMD mode, or an operation or kind of operand that only those have.
    is_simd: bool,
}

impl<'a> ShapeParser<'a> {
    pub(super) fn new(target: &'a Target, shape: &'a str) -> Self {
        ShapeParser { target, rest: shape, nodes: Vec::with_capacity(4), is_simd: false }
    }

    /// A node that states no mode matches SIMD modes only in a shape that is about them.
    pub(super) fn into_nodes(mut self) -> Vec<Node> {
        if !self.is_simd {
            self.nodes.iter_mut().for_each(|node| node.modes = node.modes.and(ModeSet::BASIC));
        }
        self.nodes
    }

    /// The whole shape: one action, or two with `&` between them.
    pub(super) fn actions(&mut self) -> Result<SmallVec<[Action<u8>; 2]>, Fault> {
        let mut actions = SmallVec::new();
        actions.push(self.action()?);
        if self.eat('&') {
            actions.push(self.action()?);
            let is_transfer = |action: &Action<u8>| matches!(action, Action::Value(_) | Action::Store(..));
            if !actions.iter().all(is_transfer) && !matches!(actions[..], [Action::Branch(_), Action::Value(_)]) {
                return Err(Fault::new("only values and stores can be paired, or a branch and then a value"));
            }
        }
        if self.rest.trim().is_empty() { Ok(actions) } else { Err(self.expected("the end of the shape")) }
    }

    /// The operands of an opaque instruction, such as `(a:r, k:small) -> d:r.i32, e:rdx`.
    pub(super) fn signature(&mut self) -> Result<Signature, Fault> {
        let mut signature = Signature::default();
        self.expect('(')?;
        while !self.eat(')') {
            if signature.inputs > 0 {
                self.expect(',')?;
            }
            signature.fixed.extend(self.peek_register());
            let node = self.node(0)?;
            if let Accepts::Op(..) | Accepts::Next | Accepts::Slot | Accepts::Aligned =
                self.nodes[usize::from(node)].accepts
            {
                return Err(Fault::new(
                    "an input of an opaque instruction is a register, a constant, a symbol or a form",
                ));
            }
            signature.inputs += 1;
        }
        for (name, separator) in RESULTS.into_iter().zip(["->", ","]) {
            let Some(rest) = self.rest.trim_ascii_start().strip_prefix(separator) else { break };
            self.rest = rest;
            signature.fixed.extend(self.peek_register());
            self.result(name)?;
        }
        if self.rest.trim().is_empty() { Ok(signature) } else { Err(self.expected("the end of the signature")) }
    }

    /// The letter and the register of the next operand, if it is like `a:rax`.
    fn peek_register(&self) -> Option<(u8, HardRegister)> {
        let mut ahead = ShapeParser::new(self.target, self.rest);
        let &[name] = ahead.word().as_bytes() else { return None };
        ahead.expect(':').ok()?;
        let kind = ShapeParser::new(self.target, ahead.rest).word();
        let is_register = matches!(ahead.operand_kind(), Ok(Accepts::Register(Place::Fixed(_))));
        Some((name, self.target.hard_register(kind).filter(|_| is_register)?))
    }

    fn result(&mut self, name: u8) -> Result<(), Fault> {
        let is_named = self.word().as_bytes() == [name] && self.eat(':');
        let Some(accepts @ Accepts::Register(Place::Register | Place::Fixed(_))) =
            is_named.then(|| self.operand_kind()).transpose()?
        else {
            return Err(Fault::new(
                "the results are `d` and then `e`, each of kind `r` or in a register that it names",
            ));
        };
        let modes = self.modes()?;
        self.nodes.push(Node { accepts, modes, name });
        Ok(())
    }

    fn action(&mut self) -> Result<Action<u8>, Fault> {
        let start = self.rest;
        let make: fn(u8) -> Action<u8> = match self.word() {
            "store" => return self.operands(2, 0).map(|[address, value, _]| Action::Store(address, value)),
            "branch" => Action::Branch,
            "table" => Action::Table,
            "goto" => Action::Goto,
            _ => {
                self.rest = start;
                return self.node(0).map(Action::Value);
            }
        };
        Ok(make(self.operands(1, 0)?[0]))
    }

    fn operands(&mut self, count: usize, depth: usize) -> Result<[u8; 3], Fault> {
        let mut operands = [0; 3];
        for (index, operand) in operands.iter_mut().enumerate().take(count) {
            self.expect(if index == 0 { '(' } else { ',' })?;
            *operand = self.node(depth)?;
        }
        self.expect(')').map(|()| operands)
    }

    fn node(&mut self, depth: usize) -> Result<u8, Fault> {
        if depth > DEEPEST || self.nodes.len() >= MOST_NODES {
            return Err(Fault::new(format!("a shape has at most {MOST_NODES} nodes, {DEEPEST} deep")));
        }
        let word = self.word();
        let leaf = |accepts, name| Node { accepts, modes: ModeSet::ALL, name };
        let node = match word.as_bytes() {
            [] => return Err(self.expected("an operation or an operand")),
            b"next" => leaf(Accepts::Next, 0),
            [b'-' | b'0'..=b'9', ..] => {
                leaf(Accepts::Literal(word.parse().map_err(|_| Fault::new(format!("`{word}` is not a number")))?), 0)
            }
            &[name] if self.eat(':') => {
                self.check_new_name(name)?;
                let accepts = self.operand_kind()?;
                Node { accepts, modes: self.modes()?, name }
            }
            &[name] if self.nodes.iter().any(|node| node.name == name) => leaf(Accepts::Same, name),
            [_] => return Err(Fault::new(format!("operand `{word}` has no kind")).suggest(format!("write `{word}:r`"))),
            _ => {
                let op = operation(word)?;
                self.is_simd |= op.is_simd_only();
                let modes = self.modes()?;
                Node { accepts: Accepts::Op(OpKey::of(op), self.operands(op.arity(), depth + 1)?), modes, name: 0 }
            }
        };
        self.nodes.push(node);
        Ok(self.nodes.len() as u8 - 1)
    }

    fn check_new_name(&self, name: u8) -> Result<(), Fault> {
        if RESULTS.contains(&name) || self.nodes.iter().any(|node| node.name == name) {
            let fault = Fault::new(format!("the name `{}` is taken", char::from(name)));
            return Err(fault.suggest("`d` and `e` are the results, and each operand needs its own letter"));
        }
        Ok(())
    }

    fn operand_kind(&mut self) -> Result<Accepts, Fault> {
        let (word, grammar) = (self.word(), &self.target.grammar);
        let forms = grammar.forms.iter().map(|form| form.name.as_str());
        let immediates = grammar.immediates.iter().map(|set| set.0.as_str());
        if word.is_empty() {
            return Err(self.expected("a kind of operand"));
        }
        let found = (OPERAND_KINDS.iter().find(|kind| kind.0 == word).map(|kind| kind.1))
            .or_else(|| forms.clone().position(|name| name == word).map(|form| Accepts::Form(form as u16)))
            .or_else(|| immediates.clone().position(|name| name == word).map(|set| Accepts::Immediate(set as u16)))
            .or_else(|| self.target.hard_register(word).map(|hard| Accepts::Register(Place::Fixed(hard.index as u16))))
            .or((word == "constant").then_some(Accepts::Elements));
        self.is_simd |= matches!(found, Some(Accepts::Elements));
        found.ok_or_else(|| {
            let registers = self.target.classes.iter().flat_map(|class| class.register_names());
            let known = OPERAND_KINDS.iter().map(|kind| kind.0).chain(forms).chain(immediates).chain(registers);
            Fault::unknown("form, immediate or register", word, known)
        })
    }

    /// The modes that are in each of the sets after the dots.
    fn modes(&mut self) -> Result<ModeSet, Fault> {
        let mut modes = ModeSet::ALL;
        while self.eat('.') {
            let (word, sets) = (self.word(), &self.target.grammar.mode_sets);
            modes = modes.and(match sets.iter().find(|set| set.0 == word) {
                Some(set) => set.1,
                None => ModeSet::from_iter([table::mode_named(word)?]),
            });
            self.is_simd |= modes.and(ModeSet::BASIC) != modes;
        }
        Ok(modes)
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_ascii_start();
        let is_inside = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        let (word, rest) = rest.split_at(rest.bytes().take_while(is_inside).count());
        self.rest = rest;
        word
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.trim_ascii_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), Fault> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn expected(&self, what: &str) -> Fault {
        match self.rest.trim() {
            "" => Fault::new(format!("expected {what} at the end of the shape")),
            rest => Fault::new(format!("expected {what} before `{}`", rest.escape_debug())),
        }
    }

    /// The notes that follow the shape, with `;` between them.
    pub(super) fn notes(&self, text: &str) -> Result<Notes, Fault> {
        let mut notes = Notes::default();
        for note in text.split(';').map(str::trim).filter(|note| !note.is_empty()) {
            match note.split_once(' ').unwrap_or((note, "")) {
                ("result", register) => {
                    let result = if notes.result.is_none() { &mut notes.result } else { &mut notes.second_result };
                    *result = Some(self.target.register_named(register)?.index as u16);
                }
                ("clobber", register) => notes.clobbers.push(self.target.register_named(register)?),
                ("temp", temporary) => notes.temporaries.push(self.temporary(temporary)?),
                ("early", "") => notes.early = true,
                ("call", "") => notes.call = true,
                ("branches", "") => notes.branches = true,
                ("sets_flags", "") => notes.sets_flags = true,
                ("keeps_flags", "") => notes.keeps_flags = true,
                ("tests_zero", "") => notes.tests_zero = true,
                _ => return Err(Fault::unknown("note", note, NOTES.iter().copied())),
            }
        }
        Ok(notes)
    }

    /// `t:i64` for any register, `t:a` for one of the mode of `a`, or `t:rdx` for that register.
    fn temporary(&self, text: &str) -> Result<Temporary, Fault> {
        let Some((&[name], kind)) = text.split_once(':').map(|(name, kind)| (name.as_bytes(), kind)) else {
            return Err(Fault::new("a temporary is a letter and a mode or a register").suggest("write `temp t:i64`"));
        };
        self.check_new_name(name)?;
        if let Some(mode) = Mode::from_name(kind) {
            return Ok(Temporary { name, mode, like: None, place: Place::Register });
        }
        if let (&[like], None) = (kind.as_bytes(), self.target.hard_register(kind))
            && (like == RESULTS[0] || self.nodes.iter().any(|node| node.name == like))
        {
            return Ok(Temporary { name, mode: self.target.pointer_mode, like: Some(like), place: Place::Register });
        }
        let hard = self.target.register_named(kind)?;
        let mode = self.target.classes[hard.class]
            .modes
            .iter()
            .copied()
            .rfind(|mode| !mode.is_simd())
            .unwrap_or(self.target.pointer_mode);
        Ok(Temporary { name, mode, like: None, place: Place::Fixed(hard.index as u16) })
    }
}

pub(super) fn is_builtin_kind(name: &str) -> bool {
    OPERAND_KINDS.iter().any(|kind| kind.0 == name)
}

/// The operation that a target file means by this name.
pub(super) fn operation(name: &str) -> Result<Op, Fault> {
    let carriers = [Op::Load(MemId::new(0)), Op::Test(Cond::Eq)];
    Op::from_name(name).or_else(|| carriers.into_iter().find(|op| op.name() == name)).ok_or_else(|| {
        let known = Op::PLAIN.iter().chain(&carriers).map(|op| op.name());
        Fault::unknown("operation", name, known.chain(Cond::ALL.iter().map(|cond| cond.name())))
    })
}
