//! Spells line tables for the assembler.
//!
//! Files get their numbers only when the functions are joined, so that is when the `.loc`s go into their text.

use std::fmt::{self, Write};

use super::dwarf::{Contents, Dwarf, Files, Hole, Mark, Table};
use super::{AFTER_PROLOGUE, Lines, Position};
use crate::backend::Compiled;
use crate::backend::data::Output;
use crate::backend::machines::put;
use crate::backend::names::write_string;
use crate::backend::print::Printer;
use crate::backend::sections::Section;

/// The most bytes on one line.
const LINE: usize = 64;

impl fmt::Display for Mark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, ".Ldebug{}_{}", self.function, self.row)
    }
}

/// Writes the text of the functions, with their line tables if they have any.
pub(in crate::backend) fn write_functions(printer: &mut Printer<'_>, functions: &[Compiled]) {
    let described: Vec<&Lines> = functions.iter().filter_map(|func| func.lines.as_ref()).collect();
    let Some(Dwarf { files, tables }) = Dwarf::new(printer.unit.globals, &described) else {
        return printer.out.extend(functions.iter().map(|func| func.text.as_str()));
    };
    let out = &mut printer.out;
    for (index, path) in files.paths().enumerate() {
        _ = write!(out, "\t.file {} ", index + 1);
        write_string(out, path.as_bytes());
        out.push('\n');
    }
    let mut number = 0;
    for func in functions {
        match &func.lines {
            Some(lines) => write_function(out, &func.text, number, lines, &files),
            None => out.push_str(&func.text),
        }
        number += usize::from(func.lines.is_some());
    }
    // The assembler fills the last of these.
    for (table, contents) in tables.iter().chain([&(Table::Line, Contents::default())]) {
        printer.enter(Section::unloaded(table.name()));
        _ = writeln!(printer.out, ".L{}:", &table.name()[1..]);
        write_contents(&mut printer.out, contents);
    }
}

fn write_function(out: &mut String, text: &str, function: usize, lines: &Lines, files: &Files) {
    let (mut done, mut scope) = (0, None);
    for (index, row) in lines.rows.iter().enumerate() {
        out.push_str(&text[std::mem::replace(&mut done, row.offset)..row.offset]);
        if scope.replace(row.scope) != Some(row.scope) {
            _ = writeln!(out, "{}:", Mark { function, row: index });
        }
        let Position { line, column, .. } = row.position;
        let flag = if index == AFTER_PROLOGUE { " prologue_end" } else { "" };
        put!(out, ".loc {} {line} {column}{flag}", files.number(row.position));
    }
    out.push_str(&text[done..lines.end]);
    _ = writeln!(out, "{}:", Mark { function, row: lines.rows.len() });
    out.push_str(&text[lines.end..]);
}

fn write_contents(out: &mut String, contents: &Contents) {
    let mut done = 0;
    for &(at, hole) in &contents.holes {
        write_bytes(out, &contents.bytes[done..at]);
        match hole {
            Hole::Address(mark) => put!(out, ".8byte {mark}"),
            Hole::Distance(from, to, size) => put!(out, ".{size}byte {to}-{from}"),
            Hole::Offset(table, offset) => put!(out, ".4byte .L{}+{offset}", &table.name()[1..]),
        }
        done = at + hole.size();
    }
    write_bytes(out, &contents.bytes[done..]);
}

fn write_bytes(out: &mut String, bytes: &[u8]) {
    for line in bytes.chunks(LINE) {
        out.push_str("\t.ascii ");
        write_string(out, line);
        out.push('\n');
    }
}
