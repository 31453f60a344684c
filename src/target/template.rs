//! Assembly templates: text with operands in braces.

use super::error::Fault;
use super::pattern::{Accepts, Action, Grammar, Node, Rule};
use crate::rtl::Mode;

/// The names of the first and second result.
pub(crate) const RESULTS: [u8; 2] = [b'd', b'e'];

/// How an operand is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Show {
    Plain,
    /// As if it had this mode.
    As(Mode),
    /// The text for its mode in the suffix table with this index.
    Suffix(u16),
    /// The same, as if it had this mode.
    SuffixAs(u16, Mode),
    Negated,
    /// As a float.
    Decimal,
    /// The position of its highest set bit.
    Log2,
    /// Two to its power.
    Exp2,
    /// How many of its bits are set.
    Ones,
    /// The label of a copy in read-only memory.
    Pool,
    /// The low two bits of each element of a SIMD constant, the first lowest.
    Quad,
    /// The top bit of each element, the first lowest.
    Signs,
    /// For indices of bytes, the label of a table in read-only memory that picks those within each group of
    /// 16, or those in the other group, and has -128 for the rest.
    Within,
    Across,
    /// The register from which a slot's offset counts.
    Base,
    /// With the other text of each choice.
    Inverted,
}

/// A place that a branch or a table jump names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Label {
    /// Where the jump goes: the true side, or the false side when the branch is inverted.
    To,
    True,
    False,
    Table,
}

/// One part of a template.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Text(Box<str>),
    /// Between two instructions.
    Break,
    /// The usual text, and that for the inverted condition.
    Choice(Box<[Box<str>; 2]>),
    Operand(u8, Show),
    Label(Label),
}

/// Text with holes.
pub(crate) type Template = Vec<Piece>;

const FOR_CONSTANTS: &[(&str, Show)] = &[
    ("neg", Show::Negated),
    ("decimal", Show::Decimal),
    ("log2", Show::Log2),
    ("exp2", Show::Exp2),
    ("ones", Show::Ones),
    ("pool", Show::Pool),
];

const FOR_ELEMENTS: &[(&str, Show)] = &[
    ("pool", Show::Pool),
    ("quad", Show::Quad),
    ("signs", Show::Signs),
    ("within", Show::Within),
    ("across", Show::Across),
];

impl Grammar {
    /// Reads a template for a rule whose shape and notes are known.
    pub(super) fn parse_template(&self, rule: &Rule, mut rest: &str) -> Result<Template, Fault> {
        let mut pieces = Template::new();
        while !rest.is_empty() {
            let (text, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            if text.contains('}') {
                return Err(Fault::new("the template has a `}` without a `{`"));
            }
            let instructions = text.split("; ").flat_map(|part| [Piece::Break, Piece::Text(part.into())]).skip(1);
            pieces.extend(instructions.filter(|piece| !matches!(piece, Piece::Text(text) if text.is_empty())));
            let Some(after) = after.strip_prefix('{') else { break };
            let (hole, after) =
                after.split_once('}').ok_or_else(|| Fault::new("the template has a `{` without a `}`"))?;
            pieces.push(self.parse_hole(rule, hole)?);
            rest = after;
        }
        Ok(pieces)
    }

    fn parse_hole(&self, rule: &Rule, hole: &str) -> Result<Piece, Fault> {
        if let Some((usual, inverted)) = hole.split_once('|') {
            return Ok(Piece::Choice(Box::new([usual.into(), inverted.into()])));
        }
        match (hole, rule.actions.first()) {
            ("to", Some(Action::Branch(_))) => return Ok(Piece::Label(Label::To)),
            ("true", Some(Action::Branch(_))) => return Ok(Piece::Label(Label::True)),
            ("false", Some(Action::Branch(_))) => return Ok(Piece::Label(Label::False)),
            ("table", Some(Action::Table(_))) => return Ok(Piece::Label(Label::Table)),
            _ => {}
        }
        let (name, modifier) = hole.split_once('.').unwrap_or((hole, ""));
        let unknown = || Fault::new(format!("the template names `{}`, which is not an operand", name.escape_debug()));
        let &[letter] = name.as_bytes() else { return Err(unknown()) };
        let node = rule.nodes.iter().find(|node| node.name == letter);
        let results = rule.actions.iter().filter(|action| matches!(action, Action::Value(_))).count();
        let is_result = RESULTS[..results].contains(&letter);
        if node.is_none() && !is_result && rule.notes.temporaries.iter().all(|temporary| temporary.name != letter) {
            return Err(unknown());
        }
        Ok(Piece::Operand(letter, self.parse_modifier(node, modifier)?))
    }

    fn parse_modifier(&self, node: Option<&Node>, modifier: &str) -> Result<Show, Fault> {
        let own: &[(&str, Show)] = match node.map(|node| node.accepts) {
            Some(Accepts::Immediate(_)) => FOR_CONSTANTS,
            Some(Accepts::Elements) if modifier.is_empty() => {
                return Err(Fault::new("a SIMD constant needs a modifier").suggest("write `{k.pool}`"));
            }
            Some(Accepts::Elements) => FOR_ELEMENTS,
            Some(Accepts::Slot) => &[("base", Show::Base)],
            Some(Accepts::Form(_)) => &[("not", Show::Inverted)],
            _ => &[],
        };
        let suffixes = self.suffixes.iter().map(|table| table.0.as_str());
        let table_named = |wanted: &str| suffixes.clone().position(|name| name == wanted).map(|table| table as u16);
        let found = (modifier.is_empty().then_some(Show::Plain))
            .or_else(|| Mode::from_name(modifier).map(Show::As))
            .or_else(|| own.iter().find(|known| known.0 == modifier).map(|known| known.1))
            .or_else(|| table_named(modifier).map(Show::Suffix))
            .or_else(|| {
                let (mode, table) = modifier.split_once('.')?;
                Some(Show::SuffixAs(table_named(table)?, Mode::from_name(mode)?))
            });
        found.ok_or_else(|| Fault::unknown("modifier", modifier, own.iter().map(|known| known.0).chain(suffixes)))
    }
}
