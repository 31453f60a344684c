//! The source's types and variables, as debug information describes them.

use std::rc::Rc;

use super::lexer::unescape_text;
use super::metadata::{Field, Fields, Metadata, Node};
use crate::rtl::HashMap;

/// How many typedefs and qualifiers in a row are followed.
const MAX_ALIASES: usize = 32;

pub(super) struct Member {
    /// Empty for an anonymous struct or union.
    pub name: String,
    pub offset: i64,
    pub size: i64,
    pub ty: Option<Node>,
}

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Scalar,
    Pointer(Option<Node>),
    Record(Vec<Member>),
    /// The element type, and the length of each dimension; 0 when it is not constant.
    Array(Option<Node>, Vec<i64>),
}

#[derive(Default)]
pub(super) struct SourceType {
    /// In bytes; 0 when unknown.
    pub size: i64,
    pub shape: Shape,
}

#[derive(Default)]
pub(super) struct SourceTypes {
    known: HashMap<Option<Node>, Rc<SourceType>>,
}

impl SourceTypes {
    pub fn get(&mut self, metadata: &Metadata, node: Option<Node>) -> Rc<SourceType> {
        self.known.entry(node).or_insert_with(|| Rc::new(read(metadata, node).unwrap_or_default())).clone()
    }
}

/// The name and type of a local or global variable.
pub(super) fn variable<'a>(metadata: &Metadata<'a>, node: Node) -> Option<(&'a str, Option<Node>)> {
    let mut fields = metadata.fields(node);
    if let Some(global) = fields.get("var").node() {
        fields = metadata.fields(global);
    }
    Some((fields.get("name").text()?, fields.get("type").node()))
}

fn bytes(fields: &Fields, key: &str) -> i64 {
    fields.get(key).int().unwrap_or(0).max(0) / 8
}

fn read(metadata: &Metadata, mut node: Option<Node>) -> Option<SourceType> {
    for _ in 0..MAX_ALIASES {
        let fields = metadata.fields(node?);
        node = fields.get("baseType").node();
        let list = fields.get("elements").node().map(|list| metadata.fields(list)).unwrap_or_default();
        let elements = list.values().filter_map(Field::node).map(|element| metadata.fields(element));
        let shape = match fields.get("tag").text().and_then(|tag| tag.strip_prefix("DW_TAG_")) {
            Some("typedef" | "const_type" | "volatile_type" | "restrict_type" | "atomic_type") => continue,
            Some("pointer_type" | "reference_type") => Shape::Pointer(node),
            Some("structure_type" | "union_type" | "class_type") => {
                Shape::Record(elements.map(|each| member(&each)).collect())
            }
            Some("array_type") => {
                Shape::Array(node, elements.map(|range| range.get("count").int().unwrap_or(0).max(0)).collect())
            }
            _ => Shape::Scalar,
        };
        return Some(SourceType { size: bytes(&fields, "size"), shape });
    }
    None
}

fn member(fields: &Fields) -> Member {
    Member {
        name: unescape_text(fields.get("name").text().unwrap_or_default()).into_owned(),
        offset: bytes(fields, "offset"),
        size: bytes(fields, "size"),
        ty: fields.get("baseType").node(),
    }
}
