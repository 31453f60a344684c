//! Lays out the dependence graph of a loop's invariants: what leaves the loop above the cut, what
//! stays below it, and each value to the right of those that it needs.

use super::wording::brief;
use super::{printable, rounded};
use crate::passes::{Choice, ClassPressure};

/// Larger graphs show their first nodes only.
const MOST_NODES: usize = 150;
const LABEL_LENGTH: usize = 30;

pub(super) const NODE_WIDTH: usize = 216;
pub(super) const NODE_HEIGHT: usize = 36;
const COLUMN: usize = NODE_WIDTH + 34;
const ROW: usize = NODE_HEIGHT + 8;
const MARGIN: usize = 10;
/// The room for the caption of each side.
const CAPTION: usize = 26;

pub(super) struct Node {
    pub x: usize,
    pub y: usize,
    pub label: String,
    pub detail: String,
    pub rtl: String,
    pub tag: u32,
    pub hoisted: bool,
}

pub(super) struct Edge {
    /// SVG path data.
    pub path: String,
    pub is_cut: bool,
}

pub(super) struct Graph<'g> {
    pub late: bool,
    pub hoisted: usize,
    pub total: usize,
    pub width: usize,
    pub height: usize,
    pub cut: usize,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub pressure: &'g [ClassPressure],
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LABEL_LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The column and row of each node, and the number of rows that stay and that leave.
fn cells(choice: &Choice) -> (Vec<(usize, usize)>, [usize; 2]) {
    let mut cells: Vec<(usize, usize)> = Vec::new();
    // For each side, the last column in use in each row.
    let mut row_ends: [Vec<usize>; 2] = Default::default();
    for node in choice.nodes.iter().take(MOST_NODES) {
        let needed =
            || node.dependencies.iter().filter_map(|&index| Some((*cells.get(index)?, choice.nodes[index].hoisted)));
        let column = needed().map(|((column, _), _)| column + 1).max().unwrap_or(0);
        let rows = &mut row_ends[usize::from(node.hoisted)];
        let beside = needed().find(|&((earlier, row), hoisted)| hoisted == node.hoisted && rows[row] == earlier);
        let row = beside.map_or(rows.len(), |((_, row), _)| row);
        rows.resize(rows.len().max(row + 1), 0);
        rows[row] = column;
        cells.push((column, row));
    }
    (cells, row_ends.map(|rows| rows.len()))
}

impl<'g> Graph<'g> {
    pub fn new(choice: &'g Choice, late: bool) -> Graph<'g> {
        let (cells, [rows_below, rows_above]) = cells(choice);
        let cut = CAPTION + rows_above * ROW + 2;
        let nodes = cells.iter().zip(&choice.nodes).map(|(&(column, row), node)| {
            let (rtl, origin) = (printable(&brief(&node.inst.text)), node.inst.origin);
            let line = if origin.line == 0 { String::new() } else { format!("line {}, ", origin.line) };
            Node {
                x: MARGIN + column * COLUMN,
                y: CAPTION + row * ROW + if node.hoisted { 0 } else { cut },
                label: shortened(&rtl),
                detail: format!("{line}saves {}", rounded(node.saving)),
                rtl,
                tag: origin.tag,
                hoisted: node.hoisted,
            }
        });
        let nodes: Vec<Node> = nodes.collect();
        let pairs = nodes.iter().zip(&choice.nodes).flat_map(|(to, node)| {
            node.dependencies.iter().filter_map(|&index| nodes.get(index)).map(move |from| (from, to))
        });
        Graph {
            late,
            hoisted: choice.nodes.iter().filter(|node| node.hoisted).count(),
            total: choice.nodes.len(),
            width: nodes.iter().map(|node| node.x).max().unwrap_or(0) + NODE_WIDTH + MARGIN,
            height: cut + CAPTION + rows_below * ROW,
            cut,
            edges: pairs.map(|(from, to)| edge(from, to)).collect(),
            nodes,
            pressure: &choice.pressure,
        }
    }
}

fn edge(from: &Node, to: &Node) -> Edge {
    let (x0, y0, x1, y1) = (from.x + NODE_WIDTH, from.y + NODE_HEIGHT / 2, to.x, to.y + NODE_HEIGHT / 2);
    let middle = x0.midpoint(x1);
    Edge { path: format!("M{x0} {y0}C{middle} {y0} {middle} {y1} {x1} {y1}"), is_cut: from.hoisted != to.hoisted }
}
