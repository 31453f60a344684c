//! Escape analysis: where the addresses of a function's own objects go.
//!
//! ```text
//! %p = add #a, 8              ; in #a, at 8
//! %q = add %p, %i             ; in #a, somewhere
//! %r = select %c, #b, %x      ; unknown, so #b escapes
//! store [%q], #c              ; #c escapes
//! ```
//!
//! RTL does not tell pointers from integers, so a sum with an address is taken to stay in its object. That is right for
//! an object that does not escape, as nothing can then hold the distance from it to another. So only those get answers.
//! For a parameter it is right only at a constant offset, or where the access says so.

use crate::cfg::Flow;
use crate::dataflow::sparse::{self, Facts, Problem};
use crate::dataflow::{Chains, ValueId};
use crate::rtl::{
    Access, Dest, ExprId, Function, HashSet, InstId, InstKind, Lifetime, Object, Op, Param, PassingKind, SlotId,
};

/// An object to which nothing else in the program starts with a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Slot(SlotId),
    /// What the `no_alias` or `by_value` parameter with this index points to.
    Param(u32),
}

impl Root {
    fn of(object: Object) -> Option<Root> {
        match object {
            Object::Slot(slot) => Some(Root::Slot(slot)),
            Object::Argument(index) => Some(Root::Param(index)),
            _ => None,
        }
    }

    pub(crate) fn object(self) -> Object {
        match self {
            Root::Slot(slot) => Object::Slot(slot),
            Root::Param(index) => Object::Argument(index),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fact {
    Unreached,
    /// With the offset, if that is one constant.
    Into(Root, Option<i64>),
    Other,
}

impl Fact {
    fn join(self, other: Fact) -> Fact {
        match (self, other) {
            (Fact::Unreached, fact) | (fact, Fact::Unreached) => fact,
            _ if self == other => self,
            (Fact::Into(first, _), Fact::Into(second, _)) if first == second => Fact::Into(first, None),
            _ => Fact::Other,
        }
    }

    fn root(self) -> Option<Root> {
        if let Fact::Into(root, _) = self { Some(root) } else { None }
    }
}

#[derive(Clone, Copy)]
struct Tracer<'a> {
    func: &'a Function,
    chains: &'a Chains,
}

impl Tracer<'_> {
    /// Whether an instruction neither names nor reads an address that is followed, as most do not.
    fn is_unconcerned(&self, facts: &Facts<Fact>, inst: InstId) -> bool {
        self.chains.uses(inst).iter().all(|read| facts[read.value] == Fact::Other)
            && !self.func[inst].any_tree(|tree| self.func.has_slot(tree))
    }

    /// The fact of a tree of an instruction. `lose` hears of each address that goes into it and cannot be followed.
    fn evaluate(&self, facts: &Facts<Fact>, inst: InstId, tree: ExprId, lose: &mut dyn FnMut(Root)) -> Fact {
        let expr = &self.func[tree];
        let mut operands = [Fact::Other; 3];
        for (fact, &operand) in operands.iter_mut().zip(expr.operands()) {
            *fact = self.evaluate(facts, inst, operand, lose);
        }
        let moved = |offset: Option<i64>, by: usize, sign: i64| {
            let step = self.func.as_int(expr.operand(by))?.wrapping_mul(sign);
            Some(expr.mode.wrap(offset?.wrapping_add(step)))
        };
        match (expr.op, operands) {
            (Op::Reg(reg), _) => self.chains.value_read(inst, reg).map_or(Fact::Other, |value| facts[value]),
            (Op::Slot(slot), _) => Fact::Into(Root::Slot(slot), Some(0)),
            (Op::Load(_) | Op::Cmp(_) | Op::Compare, _) => Fact::Other,
            (Op::Add, [Fact::Into(root, offset), Fact::Other, _]) => Fact::Into(root, moved(offset, 1, 1)),
            (Op::Add, [Fact::Other, Fact::Into(root, offset), _]) => Fact::Into(root, moved(offset, 0, 1)),
            (Op::Sub, [Fact::Into(root, offset), Fact::Other, _]) => Fact::Into(root, moved(offset, 1, -1)),
            (Op::Sub, [Fact::Into(first, _), Fact::Into(second, _), _]) if first == second => Fact::Other,
            (Op::Select, [Fact::Other, then, otherwise]) if then.root() == otherwise.root() => then.join(otherwise),
            _ => {
                operands.iter().filter_map(|fact| fact.root()).for_each(lose);
                Fact::Other
            }
        }
    }
}

impl Problem for Tracer<'_> {
    type Fact = Fact;

    fn bottom(&self) -> Fact {
        Fact::Unreached
    }

    fn entry(&mut self, value: ValueId) -> Fact {
        let is_root = |param: &Param| {
            param.reg == self.chains[value].reg
                && (param.no_alias || matches!(param.passing.kind, PassingKind::ByValue { .. }))
        };
        let index = self.func.signature.params.iter().position(is_root);
        index.map_or(Fact::Other, |index| Fact::Into(Root::Param(index as u32), Some(0)))
    }

    fn transfer(&mut self, inst: InstId, value: ValueId, facts: &Facts<Fact>) -> Fact {
        match self.func[inst].as_set() {
            _ if self.is_unconcerned(facts, inst) => Fact::Other,
            Some((dest, src)) if dest == self.chains[value].reg && self.func[src].mode.is_int() => {
                facts[value].join(self.evaluate(facts, inst, src, &mut |_| ()))
            }
            _ => Fact::Other,
        }
    }

    fn join(&mut self, _merge: ValueId, known: &Fact, incoming: &Fact) -> Fact {
        known.join(*incoming)
    }
}

/// A load or store in an object that does not escape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RootAccess {
    pub(crate) inst: InstId,
    pub(crate) access: Access,
    pub(crate) root: Root,
    pub(crate) offset: Option<i64>,
}

/// The objects of a function that escape, and every access to the others.
pub(crate) struct Pointers {
    escaped: HashSet<Root>,
    /// In the order of the instructions.
    pub(crate) accesses: Vec<RootAccess>,
}

impl Pointers {
    pub(crate) fn new(func: &Function, flow: &Flow, chains: &Chains) -> Pointers {
        let mut tracer = Tracer { func, chains };
        let facts = sparse::solve(&mut tracer, func, flow, chains).facts;
        let mut escaped: HashSet<Root> = func.slots().filter(|&slot| func[slot].scratch).map(Root::Slot).collect();
        let mut accesses = Vec::new();
        for inst in chains.insts().filter(|&inst| Lifetime::marked_by(&func[inst]).is_none()) {
            if tracer.is_unconcerned(&facts, inst) {
                func.for_each_access(&func[inst], |access| escaped.extend(Root::of(func[access.mem].object)));
                continue;
            }
            let mut lose = |root| _ = escaped.insert(root);
            // A tree whose value is an address lets that escape, unless it is `allowed`.
            let mut visit = |tree: ExprId, allowed: &dyn Fn(Root) -> bool| {
                let root = tracer.evaluate(&facts, inst, tree, &mut lose).root();
                root.filter(|&root| !allowed(root)).into_iter().for_each(&mut lose);
            };
            match func[inst].kind {
                InstKind::Set { dest: Dest::Reg(reg), src } => {
                    let result = chains.defs(inst).rfind(|&value| chains[value].reg == reg);
                    visit(src, &|root| result.is_some_and(|value| facts[value].root() == Some(root)));
                }
                InstKind::Set { dest: Dest::Mem { address, .. }, src } => {
                    visit(src, &|_| false);
                    visit(address, &|_| true);
                }
                _ => {
                    func[inst].for_each_tree(|tree| visit(tree, &|_| false));
                    // A write to part of a register keeps the rest of an address.
                    func[inst].for_each_dest(|dest| {
                        if let Dest::Low(reg) = dest {
                            visit(func.reg(reg), &|_| false);
                        }
                    });
                }
            }
            func.for_each_access(&func[inst], |access| {
                let fact = tracer.evaluate(&facts, inst, access.address, &mut |_| ());
                let stated = func[access.mem].object;
                // Other pointers may lead into a parameter's object, so a sum with it may be a distance from one of
                // them, and the index of an access to something else.
                let is_doubtful = stated != Object::Unknown || matches!(fact, Fact::Into(Root::Param(_), None));
                if is_doubtful && fact.root().map(Root::object) != Some(stated) {
                    escaped.extend(fact.root().into_iter().chain(Root::of(stated)));
                }
                if let Fact::Into(root, offset) = fact {
                    accesses.push(RootAccess { inst, access, root, offset });
                }
            });
        }
        for &merge in flow.cfg.rpo().iter().flat_map(|&block| chains.merges(block)) {
            if facts[merge] == Fact::Other {
                escaped.extend(chains.merge_inputs(merge).iter().filter_map(|&input| facts[input].root()));
            }
        }
        accesses.retain(|each| !escaped.contains(&each.root));
        Pointers { escaped, accesses }
    }

    /// Whether the object may be reached other than by the [accesses](Pointers::accesses) listed.
    pub(crate) fn escapes(&self, root: Root) -> bool {
        self.escaped.contains(&root)
    }
}
