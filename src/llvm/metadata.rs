//! Metadata, read on demand: alias types, branch weights, loop hints and source positions.
//!
//! Module flags aside, it only adds knowledge, so a node that is missing or has an unknown shape is ignored.

use smallvec::SmallVec;

use super::attributes::{Attribute, Place};
use super::lexer::{Kind, Lexer, unescape_text};
use super::{Fault, MAX_NESTING, Result};
use crate::rtl::{
    AliasType, Function, FunctionAttributes, Globals, HashMap, InlinedCall, LoopHints, NameId, Origin, SymbolId,
    TypeId, TypeTag, UnrollHint, VectorHint,
};

/// The number of a node, as in `!12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field<'a> {
    Node(Node),
    /// Still as text.
    Number(&'a str),
    /// A string, still escaped, or a keyword.
    Text(&'a str),
    Other,
}

impl<'a> Field<'a> {
    pub fn text(self) -> Option<&'a str> {
        if let Field::Text(text) = self { Some(text) } else { None }
    }

    pub fn node(self) -> Option<Node> {
        if let Field::Node(node) = self { Some(node) } else { None }
    }

    pub fn int(self) -> Option<i64> {
        if let Field::Number(digits) = self { digits.parse().ok() } else { None }
    }
}

/// A tuple, whose keys are empty, or a record such as `!DILocation(line: 3)`.
#[derive(Default)]
pub(super) struct Fields<'a>(SmallVec<[(&'a str, Field<'a>); 8]>);

impl<'a> Fields<'a> {
    pub fn values(&self) -> impl Iterator<Item = Field<'a>> {
        self.0.iter().map(|&(_, field)| field)
    }

    fn at(&self, index: usize) -> Field<'a> {
        self.0.get(index).map_or(Field::Other, |&(_, field)| field)
    }

    /// A number or a string as it is written; empty for anything else.
    fn spelling(&self, index: usize) -> &'a str {
        if let Field::Number(text) | Field::Text(text) = self.at(index) { text } else { "" }
    }

    pub fn get(&self, key: &str) -> Field<'a> {
        self.0.iter().find(|&&(name, _)| name == key).map_or(Field::Other, |&(_, field)| field)
    }
}

pub(super) struct Metadata<'a> {
    text: &'a str,
    /// Where each node's definition starts, by number; 0 for none.
    offsets: Vec<u32>,
    alias_types: HashMap<Node, Option<TypeId>>,
    type_tags: HashMap<Node, Option<TypeTag>>,
    scope_files: HashMap<Node, Option<NameId>>,
    /// Where each relative name of a file starts.
    pub directories: HashMap<NameId, String>,
    /// By function, scope and place of inlining: an origin that has just those calls.
    inlined: HashMap<(SymbolId, Option<Node>, Node), Origin>,
}

impl<'a> Metadata<'a> {
    pub fn new(text: &'a str) -> Metadata<'a> {
        let (alias_types, type_tags, scope_files, directories, inlined) = Default::default();
        Metadata { text, offsets: Vec::new(), alias_types, type_tags, scope_files, directories, inlined }
    }

    pub fn define(&mut self, node: Node, offset: u32) {
        // Numbers are dense in practice; the bound keeps one large number from taking much memory.
        let index = node.0 as usize;
        if index < self.text.len() / 4 + (1 << 16) {
            self.offsets.resize(self.offsets.len().max(index + 1), 0);
            self.offsets[index] = offset;
        }
    }

    fn offset_of(&self, node: Node) -> Option<u32> {
        self.offsets.get(node.0 as usize).copied().filter(|&offset| offset != 0)
    }

    pub fn fields(&self, node: Node) -> Fields<'a> {
        self.offset_of(node).and_then(|offset| read_fields(Lexer::new(self.text, offset))).unwrap_or_default()
    }

    /// The entries of the list `!llvm.module.flags`, which starts at `offset`.
    pub fn module_flags(&self, offset: u32) -> Result<Vec<Attribute<'a>>> {
        /// The behaviour of an entry that only demands a value of another.
        const REQUIRE: &str = "3";
        let malformed = |offset| Fault::new("a module flag needs a behaviour, a name and a value").at(offset);
        let mut flags = Vec::new();
        for entry in read_fields(Lexer::new(self.text, offset)).unwrap_or_default().values() {
            let node = entry.node().ok_or_else(|| malformed(offset))?;
            let offset = self.offset_of(node).ok_or_else(|| malformed(offset))?;
            let fields = self.fields(node);
            let name = fields.at(1).text().ok_or_else(|| malformed(offset))?;
            if fields.spelling(0) != REQUIRE {
                flags.push(Attribute { value: fields.spelling(2), ..Attribute::new(Place::Flag, name, offset) });
            }
        }
        Ok(flags)
    }

    /// The hash in a `!func_sanitize` node, as it is written.
    pub fn type_hash(&self, node: Node) -> &'a str {
        let fields = self.fields(node);
        let is_marked = fields.at(0).int().is_some_and(|mark| mark as u32 == FunctionAttributes::TYPE_HASH_MARK);
        if is_marked { fields.spelling(1) } else { "" }
    }

    pub fn type_tag(&mut self, node: Node, globals: &mut Globals) -> Option<TypeTag> {
        if let Some(&known) = self.type_tags.get(&node) {
            return known;
        }
        let fields = self.fields(node);
        let mut read = || {
            let base = self.alias_type(fields.at(0).node()?, globals, MAX_NESTING)?;
            let access = self.alias_type(fields.at(1).node()?, globals, MAX_NESTING)?;
            Some(TypeTag { base, access, offset: fields.at(2).int()?.try_into().ok()? })
        };
        let tag = read();
        self.type_tags.insert(node, tag);
        tag
    }

    fn alias_type(&mut self, node: Node, globals: &mut Globals, depth_left: u32) -> Option<TypeId> {
        if let Some(&known) = self.alias_types.get(&node) {
            return known;
        }
        // Entered as unknown first, which also ends a cycle.
        self.alias_types.insert(node, None);
        let fields = self.fields(node);
        let Field::Text(name) = fields.at(0) else { return None };
        let mut members = Vec::new();
        for index in (1..fields.0.len()).step_by(2) {
            let member = self.alias_type(fields.at(index).node()?, globals, depth_left.checked_sub(1)?)?;
            members.push((fields.at(index + 1).int().unwrap_or(0).try_into().ok()?, member));
        }
        if !members.is_sorted_by_key(|&(offset, _)| offset) {
            return None;
        }
        let id = globals.add_type(AliasType::new(unescape_text(name), members));
        self.alias_types.insert(node, Some(id));
        Some(id)
    }

    /// The weights of a `!prof` node, in LLVM's order.
    pub fn branch_weights(&self, node: Node) -> Vec<u32> {
        let fields = self.fields(node);
        let is_weights = fields.at(0) == Field::Text("branch_weights");
        fields.values().filter(|_| is_weights).filter_map(Field::int).map(|weight| weight as u32).collect()
    }

    /// The count in a function's `!prof` node. LLVM writes -1 for one that is not known.
    pub fn entry_count(&self, node: Node) -> Option<u64> {
        let fields = self.fields(node);
        fields.at(0).text().filter(|name| name.ends_with("function_entry_count"))?;
        fields.at(1).int()?.try_into().ok()
    }

    pub fn loop_hints(&self, node: Node) -> LoopHints {
        let mut hints = LoopHints::default();
        for hint in self.fields(node).values().filter_map(Field::node).filter(|&hint| hint != node) {
            let fields = self.fields(hint);
            let Field::Text(name) = fields.at(0) else { continue };
            match (name, fields.at(1).int().and_then(|count| u32::try_from(count).ok())) {
                ("llvm.loop.mustprogress", _) => hints.must_progress = true,
                ("llvm.loop.unroll.disable", _) | ("llvm.loop.unroll.count", Some(1)) => {
                    hints.unroll = UnrollHint::Disable
                }
                ("llvm.loop.unroll.enable", _) => hints.unroll = UnrollHint::Enable,
                ("llvm.loop.unroll.full", _) => hints.unroll = UnrollHint::Full,
                ("llvm.loop.unroll.count", Some(count @ 2..)) => hints.unroll = UnrollHint::Count(count),
                ("llvm.loop.vectorize.enable", Some(0))
                | ("llvm.loop.vectorize.width" | "llvm.loop.isvectorized", Some(1)) => {
                    hints.vectorize = VectorHint::Disable;
                }
                ("llvm.loop.vectorize.enable", _) if hints.vectorize == VectorHint::None => {
                    hints.vectorize = VectorHint::Enable;
                }
                ("llvm.loop.vectorize.width", Some(width @ 2..)) if hints.vectorize != VectorHint::Disable => {
                    hints.vectorize = VectorHint::Width(width);
                }
                ("llvm.loop.unroll.runtime.disable", _) => hints.no_runtime_unroll = true,
                _ => {}
            }
        }
        hints
    }

    /// The position that a `!DILocation` names, with the calls that were inlined to bring it into `func`.
    pub fn origin(&mut self, node: Node, globals: &mut Globals, func: &mut Function) -> Origin {
        let mut fields = self.fields(node);
        let origin = self.position(&fields, globals);
        let Some(call) = fields.get("inlinedAt").node() else { return origin };
        let key = (func.symbol, fields.get("scope").node(), call);
        if !self.inlined.contains_key(&key) {
            let mut calls = Vec::new();
            while let Some(call) = fields.get("inlinedAt").node().filter(|_| calls.len() < MAX_NESTING as usize) {
                let callee = self.function_name(fields.get("scope").node()).unwrap_or("?");
                fields = self.fields(call);
                calls.push(InlinedCall::new(&unescape_text(callee), self.position(&fields, globals)));
            }
            self.inlined.insert(key, func.with_inlined_calls(Origin::default(), calls));
        }
        Origin { inlined: self.inlined[&key].inlined, ..origin }
    }

    /// Of the scopes around a position, the first with a name is its function.
    fn function_name(&self, scope: Option<Node>) -> Option<&'a str> {
        let outer = |fields: &Fields<'a>| Some(self.fields(fields.get("scope").node()?));
        let scopes = std::iter::successors(Some(self.fields(scope?)), outer);
        scopes.take(MAX_NESTING as usize).find_map(|fields| fields.get("name").text())
    }

    fn position(&mut self, fields: &Fields<'a>, globals: &mut Globals) -> Origin {
        let number = |key| fields.get(key).int().and_then(|value| u32::try_from(value).ok()).unwrap_or(0);
        let file = fields.get("scope").node().and_then(|scope| self.file_of(scope, globals));
        Origin { file, line: number("line"), column: number("column"), ..Origin::default() }
    }

    pub fn file_of(&mut self, scope: Node, globals: &mut Globals) -> Option<NameId> {
        if let Some(&known) = self.scope_files.get(&scope) {
            return known;
        }
        let file = self.fields(scope).get("file").node().and_then(|file| self.file_name(file, globals));
        self.scope_files.insert(scope, file);
        file
    }
}

fn read_fields(mut lexer: Lexer<'_>) -> Option<Fields<'_>> {
    lexer.eat_word("distinct");
    lexer.advance();
    if !lexer.eat(b'{') && !lexer.eat(b'(') {
        return None;
    }
    // The last token of each field decides it: that drops the type from `i64 8`.
    let mut fields = Fields::default();
    let (mut key, mut value) = ("", None);
    loop {
        let token = lexer.token;
        match token.kind {
            Kind::Mark(open @ (b'(' | b'{')) => {
                lexer.skip_group(open).ok()?;
                value = Some(Field::Other);
                continue;
            }
            Kind::Mark(mark @ (b',' | b')' | b'}')) => {
                fields.0.extend(value.take().map(|value| (std::mem::take(&mut key), value)));
                if mark != b',' {
                    return Some(fields);
                }
            }
            Kind::End => return None,
            Kind::Label => key = token.text,
            Kind::Number => value = Some(Field::Number(token.text)),
            Kind::Metadata if !token.quoted => {
                value = Some(token.number().map_or(Field::Other, |number| Field::Node(Node(number))))
            }
            Kind::Metadata | Kind::String | Kind::Word => value = Some(Field::Text(token.text)),
            _ => value = Some(Field::Other),
        }
        lexer.advance();
    }
}
