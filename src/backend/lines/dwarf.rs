//! Describes a module's functions and inlined calls in DWARF, for assembly and objects alike.
//!
//! In assembly an address is a label, whose value only the assembler or the linker knows. So nothing here depends on
//! one: each is a hole of a fixed size, for the caller to fill.

use std::ops::Range;

use super::{Lines, Position};
use crate::rtl::{Globals, HashMap, IndexMap, Linkage, NameId, SourceUnit};

pub(in crate::backend) const VERSION: u16 = 4;

const TAG_COMPILE_UNIT: u8 = 0x11;
const TAG_INLINED_SUBROUTINE: u8 = 0x1d;
const TAG_SUBPROGRAM: u8 = 0x2e;
const LANG_C_PLUS_PLUS: u8 = 0x04;
const LANG_C99: u8 = 0x0c;
const INL_INLINED: u8 = 1;

const FORM_ADDR: u8 = 0x01;
const FORM_DATA4: u8 = 0x06;
const FORM_STRING: u8 = 0x08;
const FORM_DATA1: u8 = 0x0b;
const FORM_FLAG: u8 = 0x0c;
const FORM_UDATA: u8 = 0x0f;
const FORM_REF4: u8 = 0x13;
const FORM_SEC_OFFSET: u8 = 0x17;

/// The code of an attribute, and its form.
type Attribute = [u8; 2];

const AT_NAME: Attribute = [0x03, FORM_STRING];
const AT_STMT_LIST: Attribute = [0x10, FORM_SEC_OFFSET];
const AT_LOW_PC: Attribute = [0x11, FORM_ADDR];
const AT_HIGH_PC: Attribute = [0x12, FORM_DATA4];
const AT_LANGUAGE: Attribute = [0x13, FORM_DATA1];
const AT_COMP_DIR: Attribute = [0x1b, FORM_STRING];
const AT_INLINE: Attribute = [0x20, FORM_DATA1];
const AT_PRODUCER: Attribute = [0x25, FORM_STRING];
const AT_ABSTRACT_ORIGIN: Attribute = [0x31, FORM_REF4];
const AT_DECL_FILE: Attribute = [0x3a, FORM_UDATA];
const AT_DECL_LINE: Attribute = [0x3b, FORM_UDATA];
const AT_EXTERNAL: Attribute = [0x3f, FORM_FLAG];
const AT_RANGES: Attribute = [0x55, FORM_SEC_OFFSET];
const AT_CALL_COLUMN: Attribute = [0x57, FORM_UDATA];
const AT_CALL_FILE: Attribute = [0x58, FORM_UDATA];
const AT_CALL_LINE: Attribute = [0x59, FORM_UDATA];
const AT_LINKAGE_NAME: Attribute = [0x6e, FORM_STRING];

#[derive(Clone, Copy, PartialEq)]
pub(in crate::backend) enum Table {
    Abbrev,
    Info,
    Ranges,
    Aranges,
    Line,
}

impl Table {
    pub(in crate::backend) fn name(self) -> &'static str {
        [".debug_abbrev", ".debug_info", ".debug_ranges", ".debug_aranges", ".debug_line"][self as usize]
    }
}

/// The start of a row of a function, or, after its last row, its end. A scope starts or ends there.
#[derive(Clone, Copy)]
pub(in crate::backend) struct Mark {
    pub(in crate::backend) function: usize,
    pub(in crate::backend) row: usize,
}

#[derive(Clone, Copy)]
pub(in crate::backend) enum Hole {
    Address(Mark),
    /// From one mark to another in its function, in so many bytes.
    Distance(Mark, Mark, usize),
    /// A place in this module's part of a section.
    Offset(Table, usize),
}

impl Hole {
    pub(in crate::backend) fn size(self) -> usize {
        match self {
            Hole::Address(_) => 8,
            Hole::Distance(.., size) => size,
            Hole::Offset(..) => 4,
        }
    }
}

/// The contents of a section. The bytes of each hole are zeros.
#[derive(Default)]
pub(in crate::backend) struct Contents {
    pub(in crate::backend) bytes: Vec<u8>,
    pub(in crate::backend) holes: Vec<(usize, Hole)>,
}

impl Contents {
    fn hole(&mut self, hole: Hole) {
        self.holes.push((self.bytes.len(), hole));
        self.bytes.resize(self.bytes.len() + hole.size(), 0);
    }

    fn unsigned(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// The start of a unit, which names its place in another section. [`Contents::end_unit`] fills in its length.
    fn start_unit(&mut self, version: u16, other: Table) {
        self.bytes.extend([0; 4].into_iter().chain(version.to_le_bytes()));
        self.hole(Hole::Offset(other, 0));
        self.bytes.push(8);
    }

    fn end_unit(&mut self) {
        let length = self.bytes.len() as u32 - 4;
        self.bytes[..4].copy_from_slice(&length.to_le_bytes());
    }
}

/// The files of the line table, in the order of their numbers.
#[derive(Default)]
pub(in crate::backend) struct Files {
    paths: IndexMap<String, ()>,
    indices: HashMap<Option<NameId>, usize>,
}

impl Files {
    fn new(globals: &Globals, source: &SourceUnit, functions: &[&Lines]) -> Files {
        let mut files = Files::default();
        for lines in functions {
            let calls = lines.scopes.iter().map(|scope| scope.call);
            for Position { file, .. } in lines.rows.iter().map(|row| row.position).chain(calls) {
                let add = || files.paths.insert_full(as_path(&source.path(globals, file)), ()).0;
                files.indices.entry(file).or_insert_with(add);
            }
        }
        files
    }

    pub(in crate::backend) fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.keys().map(String::as_str)
    }

    /// From 1.
    pub(in crate::backend) fn number(&self, position: Position) -> usize {
        self.indices[&position.file] + 1
    }
}

/// A zero byte would end a string, and an empty one would end the list of files.
fn as_string(text: &str) -> String {
    if text.is_empty() { "?".to_owned() } else { text.replace('\0', "\u{fffd}") }
}

/// An assembler parts a path into its folder and its name, and that must not be empty either.
fn as_path(path: &str) -> String {
    as_string(path) + if path.ends_with('/') { "?" } else { "" }
}

fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

pub(in crate::backend) struct Dwarf {
    pub(in crate::backend) files: Files,
    /// In the order of [`Table`], without the last.
    pub(in crate::backend) tables: [(Table, Contents); 4],
}

impl Dwarf {
    /// Nothing if no function has lines. A [`Mark`] counts in `functions`.
    pub(in crate::backend) fn new(globals: &Globals, functions: &[&Lines]) -> Option<Dwarf> {
        let source = globals.source.as_ref().filter(|_| !functions.is_empty())?;
        let files = Files::new(globals, source, functions);
        let (info, ranges, shapes, callees) = Default::default();
        let mut writer = Writer { globals, functions, files, info, ranges, shapes, callees };
        writer.unit(source);
        let Writer { files, info, ranges, shapes, .. } = writer;
        let tables = [
            (Table::Abbrev, abbreviations(&shapes)),
            (Table::Info, info),
            (Table::Ranges, ranges),
            (Table::Aranges, address_ranges(functions)),
        ];
        Some(Dwarf { files, tables })
    }
}

enum Value<'a> {
    Text(&'a str),
    Number(usize),
    Hole(Hole),
}

struct Writer<'a> {
    globals: &'a Globals,
    functions: &'a [&'a Lines],
    files: Files,
    info: Contents,
    ranges: Contents,
    /// Each abbreviation, without its number.
    shapes: IndexMap<Vec<u8>, ()>,
    /// Where the entry of each function that was inlined is.
    callees: HashMap<&'a str, usize>,
}

impl<'a> Writer<'a> {
    fn unit(&mut self, source: &SourceUnit) {
        let (globals, functions) = (self.globals, self.functions);
        let callees = || functions.iter().flat_map(|lines| &lines.scopes[1..]).map(|scope| &*scope.callee);
        // A debugger demangles names only for such a language.
        let has_mangled = functions.iter().map(|lines| globals[lines.symbol].name()).chain(callees()).any(is_mangled);
        let code = self.range_list(functions.iter().enumerate().map(|(index, lines)| whole(index, lines)));
        let mut attributes = vec![
            (AT_PRODUCER, Value::Text(concat!("loophoist ", env!("CARGO_PKG_VERSION")))),
            (AT_LANGUAGE, Value::Number(if has_mangled { LANG_C_PLUS_PLUS } else { LANG_C99 }.into())),
            (AT_NAME, Value::Text(&source.file)),
            (AT_STMT_LIST, Value::Hole(Hole::Offset(Table::Line, 0))),
            (AT_LOW_PC, Value::Number(0)),
            (AT_RANGES, code),
        ];
        if !source.directory.is_empty() {
            attributes.push((AT_COMP_DIR, Value::Text(&source.directory)));
        }
        self.info.start_unit(VERSION, Table::Abbrev);
        self.entry(TAG_COMPILE_UNIT, true, attributes);
        for callee in callees() {
            if !self.callees.contains_key(callee) {
                self.callees.insert(callee, self.info.bytes.len());
                let inlined = (AT_INLINE, Value::Number(INL_INLINED.into()));
                self.entry(TAG_SUBPROGRAM, false, names(callee).chain([inlined]).collect());
            }
        }
        (0..functions.len()).for_each(|function| self.scope(function, 0));
        self.info.bytes.push(0);
        self.info.end_unit();
    }

    /// An origin keeps only so many inlined calls, which bounds the recursion.
    fn scope(&mut self, function: usize, index: usize) {
        let lines = self.functions[function];
        let scope = &lines.scopes[index];
        let (file, line) = (Value::Number(self.files.number(scope.call)), Value::Number(scope.call.line as usize));
        let mut attributes = Vec::with_capacity(8);
        if index == 0 {
            let symbol = &self.globals[lines.symbol];
            let is_external = Value::Number((symbol.linkage != Linkage::Internal).into());
            attributes.extend(names(symbol.name()));
            attributes.extend([(AT_DECL_FILE, file), (AT_DECL_LINE, line), (AT_EXTERNAL, is_external)]);
            attributes.extend(extent(whole(function, lines)));
        } else {
            let (callee, column) = (Value::Number(self.callees[&*scope.callee]), scope.call.column as usize);
            attributes.extend([(AT_ABSTRACT_ORIGIN, callee), (AT_CALL_FILE, file), (AT_CALL_LINE, line)]);
            attributes.push((AT_CALL_COLUMN, Value::Number(column)));
            match &scope.rows[..] {
                [only] => attributes.extend(extent(marks(function, only))),
                all => attributes.push((AT_RANGES, self.range_list(all.iter().map(|rows| marks(function, rows))))),
            }
        }
        let has_children = !scope.children.is_empty();
        self.entry(if index == 0 { TAG_SUBPROGRAM } else { TAG_INLINED_SUBROUTINE }, has_children, attributes);
        scope.children.iter().for_each(|&child| self.scope(function, child));
        self.info.bytes.extend(has_children.then_some(0));
    }

    /// Both ends of a range are addresses, so a linker that drops the function leaves an empty range.
    fn range_list(&mut self, ranges: impl Iterator<Item = [Mark; 2]>) -> Value<'a> {
        let start = self.ranges.bytes.len();
        ranges.flatten().for_each(|mark| self.ranges.hole(Hole::Address(mark)));
        self.ranges.bytes.extend([0; 16]);
        Value::Hole(Hole::Offset(Table::Ranges, start))
    }

    fn entry(&mut self, tag: u8, has_children: bool, attributes: Vec<(Attribute, Value<'_>)>) {
        let shape = [tag, has_children.into()].into_iter().chain(attributes.iter().flat_map(|attribute| attribute.0));
        let info = &mut self.info;
        info.unsigned(self.shapes.insert_full(shape.collect(), ()).0 + 1);
        for ([_, form], value) in attributes {
            match (value, form) {
                (Value::Hole(hole), _) => info.hole(hole),
                (Value::Text(text), _) => info.bytes.extend(as_string(text).bytes().chain([0])),
                (Value::Number(number), FORM_UDATA) => info.unsigned(number),
                (Value::Number(number), FORM_ADDR) => info.bytes.extend((number as u64).to_le_bytes()),
                (Value::Number(number), FORM_REF4) => info.bytes.extend((number as u32).to_le_bytes()),
                (Value::Number(number), _) => info.bytes.push(number as u8),
            }
        }
    }
}

fn names(name: &str) -> impl Iterator<Item = (Attribute, Value<'_>)> {
    [AT_NAME].into_iter().chain(is_mangled(name).then_some(AT_LINKAGE_NAME)).map(|at| (at, Value::Text(name)))
}

fn marks(function: usize, rows: &Range<usize>) -> [Mark; 2] {
    [rows.start, rows.end].map(|row| Mark { function, row })
}

fn whole(function: usize, lines: &Lines) -> [Mark; 2] {
    marks(function, &(0..lines.rows.len()))
}

fn extent<'a>([start, end]: [Mark; 2]) -> [(Attribute, Value<'a>); 2] {
    [(AT_LOW_PC, Value::Hole(Hole::Address(start))), (AT_HIGH_PC, Value::Hole(Hole::Distance(start, end, 4)))]
}

fn abbreviations(shapes: &IndexMap<Vec<u8>, ()>) -> Contents {
    let mut table = Contents::default();
    for (index, shape) in shapes.keys().enumerate() {
        table.unsigned(index + 1);
        table.bytes.extend(shape.iter().chain(&[0, 0]));
    }
    table.bytes.push(0);
    table
}

/// The index by which elfutils finds the unit of an address.
fn address_ranges(functions: &[&Lines]) -> Contents {
    let mut table = Contents::default();
    table.start_unit(2, Table::Info);
    // There are no segments, and the pairs are aligned to their size.
    table.bytes.resize(16, 0);
    for (function, lines) in functions.iter().enumerate() {
        let [start, end] = whole(function, lines);
        table.hole(Hole::Address(start));
        table.hole(Hole::Distance(start, end, 8));
    }
    table.bytes.extend([0; 16]);
    table.end_unit();
    table
}
