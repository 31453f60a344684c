//! Breaks trees into one operation per instruction, so that each part can move or merge by itself.
//!
//! ```text
//!                                            %product = mul %a, %b
//! store [%p + 8], (add (mul %a, %b), 1)  =>  %sum = add %product, 1
//!                                            store [%p + 8], %sum
//! ```
//!
//! Three shapes stay whole, as machines have them: `base + constant` as an address, a comparison as
//! the condition of a branch or a select, and four-lane or flags operands.

use crate::cfg::EditCursor;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Dest, ExprId, Function, Inst, InstId, InstKind, Mode, Op};

pub(crate) const PASS: Pass = Pass::new("flatten", "breaks trees into one operation per instruction", run);

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut edits = EditCursor::default();
    let has_depth = |inst: &Inst| {
        let is_deep = |tree: ExprId| func.tree_size(tree) > 1 + func[tree].operands().len();
        !inst.precise && inst.as_set().map_or_else(|| inst.any_tree(|tree| !func[tree].is_leaf()), |set| is_deep(set.1))
    };
    let candidates: Vec<InstId> = func.all_insts().map(|pair| pair.1).filter(|&id| has_depth(&func[id])).collect();
    for id in candidates {
        let mut inst = func[id].clone();
        let mut splitter = Splitter { edits: &mut edits, anchor: id, parts: 0 };
        match &mut inst.kind {
            InstKind::Set { dest, src } => splitter.set(func, dest, src),
            InstKind::Parallel(sets) => sets.iter_mut().for_each(|(dest, src)| splitter.set(func, dest, src)),
            InstKind::Branch { condition, .. } => *condition = splitter.condition(func, *condition),
            _ => inst.map_trees(|tree| splitter.leaf(func, tree)),
        }
        if splitter.parts > 0 {
            cx.count("parts", splitter.parts);
            edits.replace(func, id, inst.kind);
        }
    }
    cx.finish(func, edits)
}

struct Splitter<'a> {
    edits: &'a mut EditCursor,
    anchor: InstId,
    parts: u64,
}

impl Splitter<'_> {
    fn set(&mut self, func: &mut Function, dest: &mut Dest, src: &mut ExprId) {
        if let Dest::Mem { address, .. } = dest {
            *src = self.leaf(func, *src);
            *address = self.address(func, *address);
        } else {
            *src = self.operation(func, *src);
        }
    }

    fn operation(&mut self, func: &mut Function, tree: ExprId) -> ExprId {
        let expr = func[tree];
        if expr.is_leaf() || expr.mode == Mode::V4F32 {
            return tree;
        }
        let mut first = true;
        func.map_operands(tree, |func, operand| match (expr.op, std::mem::take(&mut first)) {
            (Op::Load(_), _) => self.address(func, operand),
            (Op::Select, true) => self.condition(func, operand),
            _ => self.leaf(func, operand),
        })
    }

    fn address(&mut self, func: &mut Function, tree: ExprId) -> ExprId {
        if let Some((plain, mask)) = func.split_mask(tree) {
            let (plain, mask) = (self.address(func, plain), self.leaf(func, mask));
            return func.binary(Op::Masked, plain, mask);
        }
        if func.split_offset(tree).0 == tree { self.leaf(func, tree) } else { self.operation(func, tree) }
    }

    fn condition(&mut self, func: &mut Function, tree: ExprId) -> ExprId {
        if matches!(func[tree].op, Op::Cmp(_) | Op::Test(_)) {
            self.operation(func, tree)
        } else {
            self.leaf(func, tree)
        }
    }

    fn leaf(&mut self, func: &mut Function, tree: ExprId) -> ExprId {
        let expr = func[tree];
        if expr.is_leaf() || matches!(expr.mode, Mode::V4F32 | Mode::Flags) {
            return tree;
        }
        let value = self.operation(func, tree);
        let part = func.new_reg(expr.mode);
        self.edits.insert_before(func, self.anchor, Inst::set(part, value));
        self.parts += 1;
        func.reg(part)
    }
}
