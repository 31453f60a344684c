//! Puts in registers the operands that no pattern takes as they are: constants, addresses and
//! conditions. Each gets an instruction just before its user, where `licm` can find it.

use super::fold::Vantage;
use crate::cfg::LoopId;
use crate::passes::Context;
use crate::rtl::{Dest, ExprId, Function, IdMap, Inst, InstId, InstKind, Origin, Reg};
use crate::target::{Action, Bindings, Matcher, Path, Place, Role};

/// For how many instructions a constant is kept for another user. The allocator cannot make it
/// afresh, so a long life may cost a spill.
const LONGEST_SHARING: usize = 48;

struct Loader<'a, 'b> {
    cx: &'a Context<'b>,
    in_loop: Option<LoopId>,
    origin: Origin,
    /// The instructions of the block so far.
    out: Vec<InstId>,
    /// The trees put in registers since the last call, each with its last place in `out`.
    recent: Vec<(ExprId, Reg, usize)>,
}

/// Returns whether anything changed.
pub(super) fn run(func: &mut Function, cx: &mut Context<'_>, incomplete: &IdMap<InstId, bool>) -> bool {
    let (flow, before) = (cx.flow(func), func.inst_count());
    let mut loader = Loader { cx, in_loop: None, origin: Origin::default(), out: Vec::new(), recent: Vec::new() };
    for &block in flow.loops.order() {
        if !func[block].insts.iter().any(|&id| incomplete[id]) {
            continue;
        }
        loader.in_loop = flow.loops.loop_of(block);
        loader.recent.clear();
        let mut old = std::mem::take(&mut func[block].insts);
        for id in old.drain(..) {
            if incomplete[id] {
                loader.complete(func, id);
            } else if func[id].makes_call() {
                loader.recent.clear();
            }
            loader.out.push(id);
        }
        func[block].insts = std::mem::replace(&mut loader.out, old);
    }
    func.inst_count() != before
}

impl Loader<'_, '_> {
    fn complete(&mut self, func: &mut Function, id: InstId) {
        let Some(action) = func[id].action() else { return };
        let now = self.out.len();
        self.origin = func[id].origin;
        // Only a constant still has its value at a later instruction.
        self.recent.retain(|&(tree, _, last)| !func.has_register(tree) && now - last <= LONGEST_SHARING);
        let Some(bindings) = self.bindings(func, action) else { return };
        let subject = self.rebuild(func, action.subject(), Path::SUBJECT, &bindings);
        if let (Action::Store(old, _), InstKind::Set { dest: Dest::Mem { mem, .. }, .. }) = (action, &func[id].kind) {
            let mem = *mem;
            let address = self.rebuild(func, old, Path::ADDRESS, &bindings);
            func[id].kind = Inst::store(address, mem, subject).kind;
        } else {
            func[id].map_trees(|_| subject);
        }
    }

    fn bindings(&self, func: &Function, action: Action<ExprId>) -> Option<Bindings> {
        let (view, actions) = (Vantage::new(func, self.cx, self.in_loop), [action]);
        let mut matcher = Matcher::new(&self.cx.target.grammar, &view, &actions);
        matcher.run().map(|_| matcher.bindings)
    }

    /// The tree at `path`, with a register wherever the pattern wants one.
    fn rebuild(&mut self, func: &mut Function, tree: ExprId, path: Path, bindings: &Bindings) -> ExprId {
        for binding in bindings.iter().filter(|binding| binding.path == path && func.as_reg(tree).is_none()) {
            match binding.role {
                Role::Same(first) => return self.rebuild(func, tree, first, bindings),
                Role::Register(place) => return self.load(func, tree, place, bindings),
                _ => {}
            }
        }
        let mut index = 0;
        func.map_operands(tree, |func, operand| {
            index += 1;
            self.rebuild(func, operand, path.operand(index - 1), bindings)
        })
    }

    fn load(&mut self, func: &mut Function, tree: ExprId, place: Place, user: &Bindings) -> ExprId {
        // A tied operand is destroyed, so sharing it would only trade this instruction for a copy.
        let is_repeated = user.iter().any(|binding| matches!(binding.role, Role::Same(_)));
        let is_shared = place != Place::Tied || is_repeated;
        if let Some(known) = self.recent.iter_mut().find(|known| known.0 == tree && is_shared) {
            known.2 = self.out.len();
            return func.reg(known.1);
        }
        let bindings = self.bindings(func, Action::Value(tree)).unwrap_or_default();
        let value = self.rebuild(func, tree, Path::SUBJECT, &bindings);
        let reg = func.new_reg(func[tree].mode);
        self.out.push(func.new_inst(Inst::set(reg, value).at(self.origin)));
        if is_shared {
            self.recent.push((tree, reg, self.out.len()));
        }
        func.reg(reg)
    }
}
