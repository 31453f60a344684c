//! Refuses a function that still has an instruction which no pattern matches.

use crate::passes::Context;
use crate::rtl::Function;
use crate::target::Target;

/// Fails the pass at the first such instruction, and returns whether there was one.
pub(super) fn refuse(func: &Function, cx: &mut Context<'_>) -> bool {
    let (target, globals) = (cx.target, cx.globals);
    let Some((_, id)) = func.all_insts().find(|&(_, id)| !target.is_legal(func, globals, &func[id])) else {
        return false;
    };
    cx.fail(format!(
        "target `{}` has no pattern for `{}`, in `{}`{}; `loophoist targets FILE` lists all that a file lacks",
        target.name().escape_debug(),
        Target::pattern_name(func, globals, &func[id]),
        func.show(globals, id),
        func[id].origin.phrase(globals),
    ));
    true
}
