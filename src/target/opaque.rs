//! Patterns that give opaque instructions their code:
//!
//! ```toml
//! [opaque]
//! crc = [["(a:tied.i32, b:rm.wide) -> d:r.i32", 12, 5, "crc32{b.s} {b}, {d}"]]
//! ```

use super::error::Fault;
use super::matcher::{Bindings, Matcher, Price, View};
use super::pattern::{Accepts, Grammar, Node, Place, Rule, RuleId};
use super::shape::{ShapeParser, Signature};
use super::table::Entry;
use super::template::RESULTS;
use super::{Cost, HardRegister, Target, TargetError};
use crate::rtl::{Dest, Expr, ExprId, Function, Globals, Mode, Opaque, Symbol, SymbolId};

/// How the names of our own opaque instructions start.
const RESERVED_PREFIX: &str = "loophoist.";
const MOST_PATTERNS: usize = 20_000;

/// The nodes of its rule are the inputs and then the results. The rule has no actions, and is in no form.
#[derive(Clone, Debug)]
pub(super) struct OpaquePattern {
    name: Box<str>,
    signature: Signature,
    pub(super) rule: Rule,
}

/// The inputs of an opaque instruction. `select` leaves constants and addresses among them as they are.
struct Inputs<'a> {
    func: &'a Function,
    globals: &'a Globals,
}

impl View for Inputs<'_> {
    const SPLITS: bool = true;

    fn expr(&self, id: ExprId) -> &Expr {
        &self.func[id]
    }

    fn symbol(&self, id: SymbolId) -> Option<&Symbol> {
        Some(&self.globals[id])
    }

    fn register_price(&self, id: ExprId, _: Place) -> Option<Price> {
        let price = if self.func.as_reg(id).is_some() { 0 } else { Cost::SIMPLE.price() };
        self.func[id].is_leaf().then_some(price)
    }
}

impl Grammar {
    /// The patterns of one opaque instruction. They are numbered after all other rules.
    fn opaque_patterns(&self, name: &str) -> impl Iterator<Item = (RuleId, &OpaquePattern)> {
        let first = self.opaque.partition_point(|pattern| *pattern.name < *name);
        let own = self.opaque[first..].iter().take_while(move |pattern| *pattern.name == *name);
        (self.rules.len() + first..).map(RuleId::new).zip(own)
    }
}

/// Opaque instructions.
impl Target {
    /// The same target with one more pattern for the opaque instruction of this name, as a line of a target file's
    /// `[opaque]` table would give. Our backend then has code for it.
    ///
    /// ```
    /// use loophoist::target::Target;
    ///
    /// let target = Target::builtin("x86_64")?
    ///     .with_opaque("crc", "(a:tied.i32, b:rm.i32) -> d:r.i32", "crc32l {b}, {d}")?
    ///     .with_opaque("ticks", "() -> d:rax.i32, e:rdx.i32", "rdtsc")?;
    /// # Ok::<(), loophoist::target::TargetError>(())
    /// ```
    pub fn with_opaque(mut self, name: &str, signature: &str, template: &str) -> Result<Target, TargetError> {
        let added = self.add_opaque(name, signature, Cost::SIMPLE, template);
        added.map_err(|fault| TargetError { key: format!("opaque.{name}"), ..fault.in_file(&self.name) })?;
        self.cpus.iter_mut().for_each(|cpu| _ = cpu.loaded.take());
        Ok(self)
    }

    /// Reads the patterns of one name, which replace those that the extended file has for it.
    pub(super) fn read_opaque(&mut self, list: &Entry<'_>) -> Result<(), TargetError> {
        self.grammar.opaque.retain(|pattern| *pattern.name != *list.name);
        for line in list.items()? {
            let fields: Vec<Entry<'_>> = line.items()?.collect();
            let (signature, speed, size, template) = match &fields[..] {
                [signature, speed, size] if self.abi.is_none() => (signature, speed, size, ""),
                [signature, speed, size, template] => (signature, speed, size, template.string()?),
                _ => return Err(line.error(Fault::new("expected `[signature, speed, size, template]`"))),
            };
            let cost = Cost { speed: speed.number()?, size: size.number()? };
            self.add_opaque(list.name, signature.string()?, cost, template).map_err(|fault| line.error(fault))?;
        }
        Ok(())
    }

    fn add_opaque(&mut self, name: &str, text: &str, cost: Cost, template: &str) -> Result<(), Fault> {
        if name.starts_with(RESERVED_PREFIX) {
            return Err(Fault::new(format!("names that start with `{RESERVED_PREFIX}` are built in")));
        } else if self.grammar.opaque.len() == MOST_PATTERNS {
            return Err(Fault::new(format!("more than {MOST_PATTERNS} patterns")));
        }
        let (shape, notes) = text.split_once(';').unwrap_or((text, ""));
        let mut parser = ShapeParser::new(self, shape);
        let signature = parser.signature()?;
        let mut notes = parser.notes(notes)?;
        if notes.result.is_some() {
            return Err(Fault::new("the note `result` is not for signatures").suggest("write `-> d:REGISTER`"));
        } else if notes.call || notes.tests_zero {
            return Err(Fault::new("an opaque instruction cannot have the notes `call` and `tests_zero`"));
        }
        [notes.result, notes.second_result] =
            RESULTS.map(|name| signature.register_of(name).map(|hard| hard.index as u16));
        let mut rule = Rule {
            shape: shape.trim().into(),
            form: 0,
            nodes: parser.into_nodes(),
            actions: Default::default(),
            cost,
            notes,
            setup: Vec::new(),
            text: Vec::new(),
        };
        rule.text = self.grammar.parse_template(&rule, template)?;
        let pattern = OpaquePattern { name: name.into(), signature, rule };
        pattern.check_tie()?;
        self.check_registers(&pattern)?;
        let end = self.grammar.opaque.partition_point(|known| *known.name <= *name);
        self.grammar.opaque.insert(end, pattern);
        Ok(())
    }

    /// Refuses what no allocation could meet: two values in one register at once, or one in a reserved register.
    fn check_registers(&self, pattern: &OpaquePattern) -> Result<(), Fault> {
        let notes = &pattern.rule.notes;
        let (mut before, mut after) = (Vec::new(), notes.clobbers.clone());
        for &(name, register) in &pattern.signature.fixed {
            let is_result = RESULTS.contains(&name);
            before.extend((!is_result || notes.early).then_some(register));
            after.extend(is_result.then_some(register));
        }
        for temporary in &notes.temporaries {
            let Place::Fixed(index) = temporary.place else { continue };
            before.extend(self.register_at(temporary.mode, index));
            after.extend(self.register_at(temporary.mode, index));
        }
        for registers in [before, after] {
            for (place, register) in registers.iter().enumerate() {
                let class = &self.classes[register.class];
                let name = class.registers[register.index].name.escape_debug();
                if registers[..place].contains(register) {
                    return Err(Fault::new(format!("register `{name}` has two uses at once")));
                } else if register.reserved && self.abi.is_some() && !class.modes.contains(&Mode::Flags) {
                    return Err(Fault::new(format!("register `{name}` is reserved")));
                }
            }
        }
        Ok(())
    }

    /// The register at this position of the class that holds a mode.
    pub(super) fn register_at(&self, mode: Mode, index: u16) -> Option<HardRegister> {
        self.hard_register(&self.classes[self.class_of(mode)?].registers.get(usize::from(index))?.name)
    }

    /// Whether any pattern is for an opaque instruction of this name.
    #[cfg(feature = "backend")]
    pub(crate) fn has_opaque(&self, name: &str) -> bool {
        self.grammar.opaque_patterns(name).next().is_some()
    }

    /// The cheapest pattern for an opaque instruction; the first among equals. What it wants in a register may
    /// still be a constant or an address.
    pub(crate) fn match_opaque(
        &self,
        func: &Function,
        globals: &Globals,
        opaque: &Opaque,
    ) -> Option<(RuleId, Bindings)> {
        let mode_of = |dest: &Dest| if let Dest::Reg(reg) = *dest { Some(func[reg].mode()) } else { None };
        let inputs = opaque.inputs.iter().map(|&input| Some(func[input].mode));
        let modes: Vec<Mode> = inputs.chain(opaque.outputs.iter().map(mode_of)).collect::<Option<_>>()?;
        let view = Inputs { func, globals };
        let attempt = |(id, pattern): (RuleId, &OpaquePattern)| {
            if pattern.signature.inputs != opaque.inputs.len() || !self.suits(pattern, &modes) {
                return None;
            }
            let mut matcher = Matcher::new(&self.grammar, &view, &[]);
            let price = matcher.inputs(&pattern.rule, &opaque.inputs)?;
            Some((price, id, matcher.bindings))
        };
        let patterns = self.grammar.opaque_patterns(&opaque.name).filter(|_| opaque.assembly.is_none());
        patterns.filter_map(attempt).min_by_key(|found| found.0).map(|(_, id, bindings)| (id, bindings))
    }

    /// Whether the operands and results may have these modes, and each register is of the class for its mode.
    fn suits(&self, pattern: &OpaquePattern, modes: &[Mode]) -> bool {
        let suits = |(node, &mode): (&Node, &Mode)| {
            let class = match (node.accepts, pattern.signature.register_of(node.name)) {
                (_, Some(register)) => Some(register.class),
                (Accepts::Register(Place::Tied), _) => modes.last().and_then(|&result| self.class_of(result)),
                _ => self.class_of(mode),
            };
            node.modes.contains(mode) && class == self.class_of(mode)
        };
        pattern.rule.nodes.len() == modes.len() && pattern.rule.nodes.iter().zip(modes).all(suits)
    }
}

impl OpaquePattern {
    fn check_tie(&self) -> Result<(), Fault> {
        let (inputs, results) = self.rule.nodes.split_at(self.signature.inputs);
        let ties = inputs.iter().filter(|node| matches!(node.accepts, Accepts::Register(Place::Tied))).count();
        let is_free = matches!(results.last(), Some(Node { accepts: Accepts::Register(Place::Register), .. }));
        if ties > usize::from(is_free) {
            return Err(Fault::new("`tied` needs a last result of kind `r`, and only one operand can have it"));
        }
        Ok(())
    }
}
