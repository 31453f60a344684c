//! Reading the patterns of a target file, and the tables that they refer to.

use super::error::Fault;
use super::immediate::Immediates;
use super::pattern::{Accepts, Action, Form, Grammar, ModeSet, OpKey, PAIRS, Place, Rule};
use super::shape::{ShapeParser, operation};
use super::table::{Entry, mode_named};
use super::validate::validate_line;
use super::{Cost, Target, TargetError};
use crate::rtl::Mode;

/// The most rules in a target, after families are expanded.
const MOST_RULES: usize = 20_000;
/// The most entries in each table of names.
const MOST_NAMES: usize = 256;
/// How deeply forms may nest.
const DEEPEST_FORM: u32 = 8;

/// One line of a list of patterns: the shape, the setup and the text.
type Texts<'a> = [&'a str; 3];

/// Sets the value of a name, which keeps its index if the extended file has it.
fn define<T>(table: &mut Vec<(String, T)>, entry: &Entry<'_>, value: T) -> Result<(), TargetError> {
    match table.iter().position(|known| known.0 == entry.name) {
        Some(index) => table[index].1 = value,
        None if table.len() == MOST_NAMES => return Err(too_many_names(entry)),
        None => table.push((entry.name.into(), value)),
    }
    Ok(())
}

fn too_many_names(entry: &Entry<'_>) -> TargetError {
    entry.error(Fault::new(format!("a table has at most {MOST_NAMES} names")))
}

impl Grammar {
    pub(super) fn read_mode_set(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let modes = self.read_modes(entry)?.into_iter().collect();
        define(&mut self.mode_sets, entry, modes)
    }

    /// A string of the names of modes and of earlier sets of them.
    pub(super) fn read_modes(&self, entry: &Entry<'_>) -> Result<Vec<Mode>, TargetError> {
        let mut modes = Vec::new();
        for name in entry.string()?.split_whitespace() {
            modes.extend(self.modes_named(name).map_err(|fault| entry.error(fault))?);
        }
        Ok(modes)
    }

    fn modes_named(&self, name: &str) -> Result<impl Iterator<Item = Mode> + use<>, Fault> {
        let set = match (Mode::from_name(name), self.mode_sets.iter().find(|set| set.0 == name)) {
            (None, Some(set)) => set.1,
            _ => ModeSet::from_iter([mode_named(name)?]),
        };
        Ok(Mode::ALL.iter().copied().filter(move |&mode| set.contains(mode)))
    }

    pub(super) fn read_immediates(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        define(&mut self.immediates, entry, Immediates::parse(entry.string()?).map_err(|fault| entry.error(fault))?)
    }

    pub(super) fn read_suffixes(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let mut texts = vec![String::new(); Mode::ALL.len()];
        for suffix in entry.table()? {
            for mode in self.modes_named(suffix.name).map_err(|fault| suffix.error(fault))? {
                texts[mode as usize] = suffix.string()?.into();
            }
        }
        define(&mut self.suffixes, entry, texts)
    }

    pub(super) fn read_family(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let rows = entry.string()?.split(',').map(|row| row.split_whitespace().map(String::from).collect());
        define(&mut self.families, entry, rows.collect())
    }

    /// Drops every inherited rule that has one of these operations.
    pub(super) fn read_without(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        for name in entry.string()?.split_whitespace() {
            let unwanted = OpKey::of(operation(name).map_err(|fault| entry.error(fault))?);
            let is_unwanted = |accepts| matches!(accepts, Accepts::Op(key, _) if key == unwanted);
            self.rules.retain(|rule| !rule.nodes.iter().any(|node| is_unwanted(node.accepts)));
        }
        Ok(())
    }

    /// The index of the first family that a shape names, as `<name>` or `<name.2>`.
    fn first_family(&self, shape: &str) -> Result<Option<usize>, Fault> {
        let Some((_, rest)) = shape.split_once('<') else { return Ok(None) };
        let name = rest.split(['.', '>']).next().unwrap_or(rest);
        let names = self.families.iter().map(|family| family.0.as_str());
        names.clone().position(|known| known == name).map(Some).ok_or_else(|| Fault::unknown("family", name, names))
    }
}

/// Replaces `<name>` by the first word of `row`, and `<name.2>` by the second. `-` is the empty word.
fn fill_in(text: &str, name: &str, row: &[String]) -> Result<String, Fault> {
    let mut parts = text.split('<');
    let mut filled = String::with_capacity(text.len() + 8);
    filled.extend(parts.next());
    for part in parts {
        match part.strip_prefix(name).and_then(|rest| rest.split_once('>')) {
            Some((column, rest)) if column.is_empty() || column.starts_with('.') => {
                let number = column.get(1..).map_or(Some(1), |digits| digits.parse::<usize>().ok());
                let word = number.and_then(|number| row.get(number.checked_sub(1)?));
                let missing = || Fault::new(format!("a row of the family has no word for `<{name}{column}>`"));
                filled.extend([word.map(|word| if word == "-" { "" } else { word }).ok_or_else(missing)?, rest]);
            }
            _ => filled.extend(["<", part]),
        }
    }
    Ok(filled)
}

impl Target {
    /// Reads the alternatives of a form, after any that it has already.
    pub(super) fn read_form(&mut self, entry: &Entry<'_>) -> Result<(), TargetError> {
        let forms = &mut self.grammar.forms;
        let known = forms.iter().skip(PAIRS + 1).position(|form| form.name == entry.name);
        let form = known.map_or(forms.len(), |index| index + PAIRS + 1);
        if form == MOST_NAMES {
            return Err(too_many_names(entry));
        }
        if known.is_none() {
            forms.push(Form { name: entry.name.into(), ..Form::default() });
        }
        self.read_rules(entry, Some(form))
    }

    /// Reads lines of `[shape, speed, size, text]`; an alternative of a form may have a setup before its text.
    pub(super) fn read_rules(&mut self, list: &Entry<'_>, form: Option<usize>) -> Result<(), TargetError> {
        for line in list.items()? {
            let fields: Vec<Entry<'_>> = line.items()?.collect();
            let (shape, speed, size, setup, text) = match &fields[..] {
                [shape, speed, size] if self.abi.is_none() => (shape, speed, size, "", ""),
                [shape, speed, size, text] => (shape, speed, size, "", text.string()?),
                [shape, speed, size, setup, text] if form.is_some() => {
                    (shape, speed, size, setup.string()?, text.string()?)
                }
                _ => return Err(line.error(Fault::new("expected `[shape, speed, size, template]`"))),
            };
            let cost = Cost { speed: speed.number()?, size: size.number()? };
            let known = self.grammar.rules.len();
            self.add_family([shape.string()?, setup, text], cost, form, 0).map_err(|fault| line.error(fault))?;
            if !line.source.is_builtin {
                validate_line(&self.grammar.rules[known..]).map_err(|fault| line.error(fault))?;
            }
        }
        Ok(())
    }

    fn add_family(&mut self, texts: Texts<'_>, cost: Cost, form: Option<usize>, depth: u32) -> Result<(), Fault> {
        let Some(family) = self.grammar.first_family(texts[0])? else { return self.add_rule(texts, cost, form) };
        if depth == 3 {
            return Err(Fault::new("a pattern may use at most three families, each written as `<name>`"));
        }
        for row in 0..self.grammar.families[family].1.len() {
            let (name, rows) = &self.grammar.families[family];
            let [shape, setup, text] = texts.map(|text| fill_in(text, name, &rows[row]));
            self.add_family([&shape?, &setup?, &text?], cost, form, depth + 1)?;
        }
        Ok(())
    }

    fn add_rule(&mut self, [shape, setup, text]: Texts<'_>, cost: Cost, form: Option<usize>) -> Result<(), Fault> {
        let (shape, notes) = shape.split_once(';').unwrap_or((shape, ""));
        let mut parser = ShapeParser::new(self, shape);
        let actions = parser.actions()?;
        let notes = parser.notes(notes)?;
        let builtin = if actions.len() == 2 { PAIRS } else { actions[0].form() };
        let mut rule = Rule {
            shape: shape.trim().into(),
            form: form.unwrap_or(builtin),
            nodes: parser.into_nodes(),
            actions,
            cost,
            notes,
            setup: Vec::new(),
            text: Vec::new(),
        };
        check_ties(&rule)?;
        if form.is_some() {
            self.check_alternative(&rule)?;
        }
        if self.abi.is_some() && form.is_none() && text.is_empty() && !rule.is_on_one_register() {
            return Err(Fault::new("only a conversion of one register can have an empty template"));
        }
        rule.setup = self.grammar.parse_template(&rule, setup)?;
        rule.text = self.grammar.parse_template(&rule, text)?;

        let rules = &mut self.grammar.rules;
        let replaces = |old: &Rule| old.form == rule.form && old.shape == rule.shape;
        match rules.iter().take(self.inherited_rules).position(replaces) {
            Some(old) => rules[old] = rule,
            None if rules.len() == MOST_RULES => return Err(Fault::new(format!("more than {MOST_RULES} patterns"))),
            None => rules.push(rule),
        }
        Ok(())
    }

    /// Forms cannot refer to themselves, so matching ends.
    fn check_alternative(&mut self, rule: &Rule) -> Result<(), Fault> {
        if !matches!(rule.actions[..], [Action::Value(_)]) {
            return Err(Fault::new("an alternative of a form is one expression"));
        }
        if rule.notes.result.is_some() || rule.notes.early || rule.notes.call || !rule.notes.temporaries.is_empty() {
            return Err(Fault::new("only a pattern can have the notes `result`, `early`, `temp` and `call`"));
        }
        let forms = &mut self.grammar.forms;
        for node in &rule.nodes {
            match node.accepts {
                Accepts::Form(inner) if usize::from(inner) >= rule.form => {
                    return Err(Fault::new("a form may use only the forms before it"));
                }
                Accepts::Form(inner) => {
                    forms[rule.form].depth = forms[rule.form].depth.max(forms[usize::from(inner)].depth + 1);
                }
                _ => {}
            }
        }
        if forms[rule.form].depth > DEEPEST_FORM {
            return Err(Fault::new(format!("forms nest at most {DEEPEST_FORM} deep")));
        }
        Ok(())
    }
}

fn check_ties(rule: &Rule) -> Result<(), Fault> {
    let ties = rule.nodes.iter().filter(|node| matches!(node.accepts, Accepts::Register(Place::Tied))).count();
    let has_result = rule.form <= PAIRS && rule.actions.iter().any(|action| matches!(action, Action::Value(_)));
    if ties > usize::from(has_result) {
        return Err(Fault::new("`tied` needs a result, and only one operand can have it"));
    }
    Ok(())
}
