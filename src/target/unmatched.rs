//! Says which pattern an instruction would need, in the words of a target file.

use super::{Action, Target};
use crate::rtl::{ExprId, Function, Globals, Inst, Op};

impl Target {
    /// What an instruction does, with its modes: `load.i32`, `sext.i64(i8)`, `constant.f32`, `table`.
    pub(crate) fn pattern_name(func: &Function, globals: &Globals, inst: &Inst) -> String {
        match inst.action() {
            Some(Action::Value(tree)) => value_name(func, globals, tree),
            Some(Action::Store(_, value)) => format!("store.{}", func[value].mode),
            Some(Action::Branch(condition)) if func[condition].is_leaf() => format!("branch({})", func[condition].mode),
            Some(Action::Branch(condition)) => format!("branch({})", value_name(func, globals, condition)),
            Some(Action::Table(_)) => "table".to_owned(),
            Some(Action::Goto(_)) => "goto".to_owned(),
            None => {
                let mut names = Vec::new();
                inst.for_each_tree(|tree| names.push(value_name(func, globals, tree)));
                names.join(" & ")
            }
        }
    }
}

fn value_name(func: &Function, globals: &Globals, tree: ExprId) -> String {
    let expr = &func[tree];
    let name = match expr.op {
        Op::Reg(_) => "copy",
        Op::Int(_) | Op::Float(_) | Op::Vector(_) => "constant",
        Op::Symbol(symbol) => match (globals[symbol].is_near(), globals[symbol].thread_local) {
            (true, false) => "near",
            (false, false) => "far",
            (true, true) => "near_tls",
            (false, true) => "far_tls",
        },
        Op::Pool(_) => "near",
        op => op.name(),
    };
    let is_plain = matches!(expr.op, Op::Load(_) | Op::Select);
    match expr.operands().first().map(|&first| func[first].mode) {
        Some(from) if from != expr.mode && !is_plain => format!("{name}.{}({from})", expr.mode),
        _ => format!("{name}.{}", expr.mode),
    }
}
