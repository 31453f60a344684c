//! Control-flow graphs for Graphviz, with a box round each loop.

use super::printable;
use super::wording::brief;
use crate::cfg::{Flow, LoopId};
use crate::dataflow::dense::{self, Problem, Region};
use crate::rtl::{BlockId, Function, Globals, Id, InstId, InstKind};

/// Long lines of facts are broken after about this many characters.
const LINE_LENGTH: usize = 72;

/// The control-flow graph of a function, which must verify, in the DOT language.
pub fn dot(func: &Function, globals: &Globals) -> String {
    graph(func, globals, &Flow::new(func), None)
}

/// As [`dot`], with the facts that a dataflow problem has at the start and the end of each block.
pub fn dot_with_facts<P: Problem>(func: &Function, globals: &Globals, problem: &P) -> String {
    let flow = Flow::new(func);
    let solution = dense::solve(problem, func, &flow, Region::Function);
    let facts = |block| {
        let ends = [solution.at_start(&flow, block), solution.at_end(&flow, block)];
        ends.map(|fact| fact.map(|fact| problem.describe(func, fact)).unwrap_or_default())
    };
    graph(func, globals, &flow, Some(&facts))
}

type Facts<'f> = Option<&'f dyn Fn(BlockId) -> [String; 2]>;

/// Text inside a quoted string, and inside a field of a record.
fn escaped(text: &str) -> String {
    let escape = |each: char| "\"\\{}<>|".contains(each).then_some('\\').into_iter().chain([each]);
    printable(text).chars().flat_map(escape).collect::<String>().replace('&', "&amp;")
}

fn wrapped(heading: &str, text: &str) -> String {
    let (mut field, mut length) = (heading.to_owned(), 0);
    for word in text.split(' ') {
        if length > LINE_LENGTH {
            (field, length) = (field + "\\l", 0);
        }
        field.extend([" ", &escaped(word)]);
        length += word.len() + 1;
    }
    field + "\\l"
}

fn node(func: &Function, globals: &Globals, block: BlockId, facts: Facts) -> String {
    let line = |&inst: &InstId| {
        // Facts may name instructions by number.
        let number = if facts.is_some() { format!("{}: ", inst.index()) } else { String::new() };
        format!("{number}{}\\l", escaped(&brief(&func.show(globals, inst).to_string())))
    };
    let (name, code) =
        (escaped(&func.show(globals, block).to_string()), func[block].insts.iter().map(line).collect::<String>());
    let fields = match facts.map(|facts| facts(block)) {
        Some([start, end]) => format!("{}|{code}|{}", wrapped("in:", &start), wrapped("out:", &end)),
        None => code,
    };
    format!("  n{} [label=\"{{{name}|{fields}}}\"];\n", block.index())
}

fn graph(func: &Function, globals: &Globals, flow: &Flow, facts: Facts) -> String {
    let name = escaped(globals[func.symbol].name());
    let mut out = format!(
        "digraph \"{name}\" {{\n  label=\"{name}\"; labelloc=t;\n  node [shape=record, fontname=monospace, fontsize=10];\n"
    );
    // In this order the blocks of a loop are together, its header first.
    let mut open: Vec<LoopId> = Vec::new();
    for &block in flow.loops.order() {
        while open.pop_if(|&mut id| !flow.loops.contains(id, block)).is_some() {
            out += "  }\n";
        }
        if let Some(id) = flow.loops.headed_by(block) {
            open.push(id);
            let style = "style=\"rounded,filled\"; fillcolor=\"#2563eb14\"; color=\"#2563eb\"";
            out += &format!("  subgraph cluster_{} {{\n  label=\"loop, depth {}\"; {style};\n", id.index(), open.len());
        }
        out += &node(func, globals, block, facts);
    }
    out += &"  }\n".repeat(open.len());
    for &block in flow.loops.order() {
        for &next in flow.cfg.succs(block) {
            let label = match func[func.terminator(block)].kind {
                InstKind::Branch { targets: [then, otherwise], .. } if then != otherwise => {
                    if next == then {
                        "true"
                    } else {
                        "false"
                    }
                }
                _ => "",
            };
            let is_back = flow.cfg.rpo_number(next) <= flow.cfg.rpo_number(block);
            let style = if is_back { ", style=bold, color=\"#2563eb\"" } else { "" };
            out += &format!("  n{} -> n{} [label=\"{label}\"{style}];\n", block.index(), next.index());
        }
    }
    out + "}\n"
}
