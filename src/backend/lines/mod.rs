//! Line tables, in DWARF 4. `docs/debugging.md` describes them.
//!
//! | File | Gives |
//! |---|---|
//! | this one | a function's [`Lines`]: rows of positions, and the tree of its inlined calls |
//! | `dwarf.rs` | every section but `.debug_line`, as bytes with holes for addresses |
//! | `text.rs` | those as directives, and the rows as `.loc`, from which the assembler makes `.debug_line` |
//! | `binary/debug.rs` | those as sections of an object, and `.debug_line` |

pub(super) mod dwarf;
pub(super) mod text;

use std::ops::Range;
use std::sync::Arc;

use super::Unit;
use super::assembly::{Assembly, Item};
use crate::rtl::{Function, HashMap, InlinedCall, NameId, Origin, SymbolId};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    pub(super) file: Option<NameId>,
    pub(super) line: u32,
    pub(super) column: u32,
}

impl Position {
    /// A number that assemblers would refuse counts as unknown.
    fn new(file: Option<NameId>, line: u32, column: u32) -> Position {
        let within = |number: u32, most: u32| if number <= most { number } else { 0 };
        Position { file, line: within(line, i32::MAX as u32), column: within(column, u16::MAX.into()) }
    }

    fn of(origin: Origin) -> Option<Position> {
        Some(Position::new(origin.file, origin.line, origin.column)).filter(|position| position.line != 0)
    }

    fn of_call(call: &InlinedCall) -> Position {
        Position::new(call.file, call.line, call.column)
    }
}

/// Code with one position. It lasts to the next row.
pub(super) struct Row {
    /// Where it starts, in the function's text or in its bytes.
    pub(super) offset: usize,
    pub(super) position: Position,
    /// The innermost scope that it is in.
    scope: usize,
}

/// The function itself, or one inlined call.
struct Scope {
    callee: Arc<str>,
    call: Position,
    parent: usize,
    children: Vec<usize>,
    /// Its rows, with those of the scopes in it.
    rows: Vec<Range<usize>>,
}

/// The lines of one function.
pub(super) struct Lines {
    symbol: SymbolId,
    /// The first is for the prologue, and may be empty.
    pub(super) rows: Vec<Row>,
    /// Where the last row ends.
    pub(super) end: usize,
    /// The first is the function.
    scopes: Vec<Scope>,
}

/// The row at which a debugger stops for a breakpoint on the function.
pub(super) const AFTER_PROLOGUE: usize = 1;

impl Lines {
    /// Nothing unless the module asks for lines and the function has some. `offset` tells where the item with some
    /// index starts, or the last ends.
    pub(super) fn new(
        unit: &Unit<'_>,
        func: &Function,
        assembly: &Assembly<'_>,
        offset: impl Fn(usize) -> usize,
    ) -> Option<Lines> {
        unit.globals.source.as_ref()?;
        let runs = runs(assembly);
        let start = Position::of(func.origin).or_else(|| {
            let &(_, position, origin) = runs.first()?;
            let outermost = func.inlined_calls(origin).last().map(Position::of_call);
            Some(outermost.filter(|call| call.line != 0).unwrap_or(position))
        })?;
        let mut lines = Lines {
            symbol: func.symbol,
            rows: vec![Row { offset: offset(assembly.entry), position: start, scope: 0 }],
            end: offset(assembly.items.len()),
            scopes: vec![Scope { callee: "".into(), call: start, parent: 0, children: Vec::new(), rows: Vec::new() }],
        };
        let (mut innermost, mut known) = (HashMap::default(), HashMap::default());
        for (item, position, origin) in runs {
            let scope = *innermost.entry(origin.inlined).or_insert_with(|| {
                let calls = func.inlined_calls(origin).iter().rev();
                calls.fold(0, |outer, call| *known.entry((outer, call)).or_insert_with(|| lines.add_scope(outer, call)))
            });
            lines.add_row(Row { offset: offset(item), position, scope });
        }
        Some(lines)
    }

    fn add_scope(&mut self, parent: usize, call: &InlinedCall) -> usize {
        let (index, callee) = (self.scopes.len(), call.callee.clone());
        self.scopes[parent].children.push(index);
        self.scopes.push(Scope {
            callee,
            call: Position::of_call(call),
            parent,
            children: Vec::new(),
            rows: Vec::new(),
        });
        index
    }

    fn add_row(&mut self, row: Row) {
        let (index, mut scope) = (self.rows.len(), row.scope);
        while scope != 0 {
            let ranges = &mut self.scopes[scope].rows;
            match ranges.last_mut() {
                Some(last) if last.end == index => last.end += 1,
                _ => ranges.push(index..index + 1),
            }
            scope = self.scopes[scope].parent;
        }
        self.rows.push(row);
    }
}

/// The index of each item whose code has another position, or other inlined calls, than the code before it.
///
/// Code without a position counts for the code before it in its block, or else for the code after it there.
fn runs(assembly: &Assembly<'_>) -> Vec<(usize, Position, Origin)> {
    let mut runs: Vec<(usize, Position, Origin)> = Vec::new();
    let (mut origin, mut starts_block, mut unplaced) = (Origin::default(), false, None);
    for (index, item) in assembly.items.iter().enumerate() {
        match item {
            Item::Source(source) => origin = source.origin,
            Item::Label(_) => (starts_block, unplaced) = (!runs.is_empty(), None),
            Item::Text { text, .. } if text.trim().is_empty() => {}
            _ if item.is_code() => {
                let is_first = std::mem::take(&mut starts_block);
                let Some(position) = Position::of(origin) else {
                    unplaced = unplaced.or(is_first.then_some(index));
                    continue;
                };
                let start = unplaced.take().unwrap_or(index);
                if runs.last().is_none_or(|last| last.1 != position || last.2.inlined != origin.inlined) {
                    runs.push((start, position, origin));
                }
            }
            _ => {}
        }
    }
    runs
}
