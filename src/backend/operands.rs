//! Lowers an instruction by its pattern: each binding becomes an operand for the allocator, an
//! argument for the template, or both.

use regalloc2::{Operand, PReg, PRegSet, VReg};
use smallvec::SmallVec;

use super::Refusal;
use super::code::{Arg, Callee, Kind, Meaning, since};
use super::lower::Lowering;
use crate::rtl::{Expr, ExprId, InstId, Mode, Op, Symbol, SymbolId, TlsModel};
use crate::target::{Action, Binding, Cost, Matcher, Piece, Place, Price, RESULTS, Role, Rule, RuleId, Show, View};

/// For tying the operand that is not on its way to the result's merge. It outweighs a few bytes only.
const DETOUR: Price = Cost { speed: 0, size: 4 }.price();

/// A pattern, and what it has matched.
#[derive(Clone, Copy)]
pub(super) struct Match<'a> {
    pub(super) rule: RuleId,
    pub(super) bindings: &'a [Binding],
    /// Leaves that were put in registers for it.
    pub(super) loaded: &'a [(ExprId, VReg)],
    /// The bytes that it moves to or from a slot that it names.
    pub(super) access_size: u8,
    pub(super) reads_memory: bool,
}

/// Among patterns that are all legal, prefers the one that needs no copy of a tied operand.
struct Allocating<'a> {
    lowering: &'a Lowering<'a>,
    insts: &'a [InstId],
}

impl View for Allocating<'_> {
    #[inline]
    fn expr(&self, id: ExprId) -> &Expr {
        &self.lowering.func[id]
    }

    fn symbol(&self, id: SymbolId) -> Option<&Symbol> {
        Some(&self.lowering.unit.globals[id])
    }

    #[inline]
    fn register_price(&self, tree: ExprId, place: Place) -> Option<Price> {
        let Lowering { func, values, block, origins, .. } = self.lowering;
        func.as_reg(tree)?;
        let (Place::Tied, Some(&host), Some(&id)) = (place, self.insts.first(), self.insts.last()) else {
            return Some(0);
        };
        let root = values.read(id, tree)?;
        let goal = values.result(id).and_then(|result| values.goal(result));
        Some(match goal {
            _ if values.outlives(root, host, *block) => Cost::SIMPLE.price(),
            Some(_) if origins[root] == goal => 0,
            // Another merge's register is needed back for that merge.
            Some(_) if origins[root].is_some() => DETOUR + 1,
            Some(_) => DETOUR,
            None => Price::from(origins[root].is_some()),
        })
    }
}

impl Lowering<'_> {
    /// Lowers one instruction, or two as a pair.
    pub(super) fn pattern(&mut self, insts: &[InstId]) -> Result<(), Refusal> {
        let (func, values) = (self.func, self.values);
        let (mut actions, mut results) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 2]>::new());
        for &id in insts {
            let has_registers = |mode: Mode| mode.element().is_int() || mode.element().is_float();
            let action = func[id].action().filter(|action| has_registers(func[action.subject()].mode));
            actions.push(action.ok_or_else(|| self.no_instruction(id))?);
            if let Some(value) = values.result(id) {
                results.push((self.vreg(value), func[values.chains[value].reg].mode()));
            }
        }
        if self.matched(&actions, insts, &results) { Ok(()) } else { Err(self.no_instruction(insts[0])) }
    }

    /// Adds the cheapest pattern for the actions of `insts`. Returns whether there is one.
    pub(super) fn matched(&mut self, actions: &[Action<ExprId>], insts: &[InstId], results: &[(VReg, Mode)]) -> bool {
        let (func, values, grammar) = (self.func, self.values, &self.unit.target.grammar);
        if let &[Action::Value(tree)] = actions
            && let Op::Symbol(symbol) = func[tree].op
            && self.unit.globals[symbol].thread_local_model().is_some_and(|model| model < TlsModel::InitialExec)
        {
            // The call of the general dynamic model serves the local one too.
            self.library_call(Callee::ThreadLocal(symbol), &[], Some(results[0].0));
            return true;
        }
        let view = Allocating { lowering: self, insts };
        let mut matcher = Matcher::new(grammar, &view, actions);
        let Some((id, _)) = matcher.run() else { return false };
        let (rule, bindings) = (grammar.rule(id), matcher.bindings);
        let read = |tree| insts.iter().find_map(|&id| values.read(id, tree));
        if rule.notes.call {
            let inputs: Vec<VReg> =
                bindings.iter().filter_map(|each| read(each.tree)).map(|root| self.vreg(root)).collect();
            self.library_call(Callee::Library(self.library_name(rule, results[0].1)), &inputs, Some(results[0].0));
            return true;
        }
        let names_address = bindings.iter().any(|binding| matches!(binding.role, Role::Address(_)));
        let access_size = if names_address { self.access_size(actions[0]) } else { 0 };
        let reads_memory = func.has_load(actions[0].subject());
        self.apply(Match { rule: id, bindings: &bindings, loaded: &[], access_size, reads_memory }, insts, results)
    }

    /// Adds the instruction. Returns whether all that it wants in registers is in them.
    pub(super) fn apply(&mut self, found: Match<'_>, insts: &[InstId], results: &[(VReg, Mode)]) -> bool {
        let (func, values, grammar) = (self.func, self.values, &self.unit.target.grammar);
        let Match { rule: id, bindings, loaded, access_size, reads_memory } = found;
        let rule = grammar.rule(id);
        let (first_operand, first_arg) = (self.code.operands.len(), self.code.args.len());
        let mut clobbers: PRegSet = self.clobbers_of(rule).collect();
        let mut tied = None;
        for binding in bindings {
            let mode = func[binding.tree].mode;
            let meaning = match (binding.role, func[binding.tree].op) {
                (Role::Register(place), _) => {
                    let root = insts.iter().find_map(|&id| values.read(id, binding.tree));
                    let loaded = || loaded.iter().find(|leaf| leaf.0 == binding.tree).map(|leaf| leaf.1);
                    let Some(vreg) = root.map(|root| self.vreg(root)).or_else(loaded) else { return false };
                    if place == Place::Tied {
                        tied = Some(self.code.operands.len() - first_operand);
                        if let (Some(root), Some(result)) = (root, insts.last().and_then(|&id| values.result(id))) {
                            self.origins[result] = self.origins[root];
                        }
                    }
                    self.operand(first_operand, use_of(vreg, place))
                }
                (Role::Form { rule, len }, _) => {
                    self.clobbers_of(grammar.rule(rule)).for_each(|register| clobbers.add(register));
                    Meaning::Form { rule, len }
                }
                (Role::Address(addend), Op::Symbol(symbol)) => Meaning::Symbol(symbol, addend),
                (Role::Address(_), Op::Pool(pool)) => Meaning::Pool(pool),
                (Role::Address(addend), Op::Slot(slot)) => Meaning::Slot(slot, addend, access_size),
                (Role::Constant, Op::Int(value) | Op::Uniform(value)) => Meaning::Constant(value),
                (Role::Constant, Op::Float(bits)) => Meaning::Constant(bits as i64),
                (Role::Constant, Op::Elements(_)) => {
                    self.code.elements.extend(func.as_elements(binding.tree));
                    Meaning::Elements(self.code.elements.len() as u32 - 1)
                }
                _ => Meaning::Constant(0),
            };
            self.code.args.push(Arg { name: binding.name, mode, meaning });
        }
        for (index, (&(vreg, mode), name)) in results.iter().zip(RESULTS).enumerate() {
            let def = definition(rule, index, vreg, if index + 1 == results.len() { tied } else { None });
            let meaning = self.operand(first_operand, def);
            self.code.args.push(Arg { name, mode, meaning });
        }
        for temporary in &rule.notes.temporaries {
            let model = self.code.args[first_arg..].iter().find(|arg| Some(arg.name) == temporary.like);
            let mode = model.map_or(temporary.mode, |arg| arg.mode);
            let vreg = self.new_vreg(mode);
            let def = match temporary.place {
                Place::Fixed(index) => Operand::reg_fixed_def_at_start(vreg, PReg::new(index.into(), vreg.class())),
                _ => Operand::reg_temp(vreg),
            };
            let meaning = self.operand(first_operand, def);
            self.code.args.push(Arg { name: temporary.name, mode, meaning });
        }
        self.push(
            Kind::Pattern { rule: id, args: since(first_arg, &self.code.args), reads_memory },
            first_operand,
            clobbers,
        );
        true
    }

    fn operand(&mut self, first_operand: usize, operand: Operand) -> Meaning {
        self.code.operands.push(operand);
        Meaning::Operand((self.code.operands.len() - 1 - first_operand) as u16)
    }

    fn clobbers_of(&self, rule: &Rule) -> impl Iterator<Item = PReg> {
        rule.notes.clobbers.iter().filter_map(|&hard| self.unit.registers.physical(hard))
    }

    /// The bytes that an instruction moves to or from the slot that it names.
    fn access_size(&self, action: Action<ExprId>) -> u8 {
        let mut size = if let Action::Store(_, value) = action { self.func[value].mode.bytes() } else { 0 };
        self.func.for_each_load(action.subject(), &mut |load| size = load.mode.bytes());
        size as u8
    }

    fn library_name(&self, rule: &Rule, mode: Mode) -> Box<str> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => text.to_string(),
            Piece::Operand(_, Show::Suffix(table)) => self.unit.target.grammar.suffix(*table, mode).into(),
            _ => String::new(),
        };
        rule.text.iter().map(text).collect::<String>().into()
    }
}

fn use_of(vreg: VReg, place: Place) -> Operand {
    match place {
        Place::Register | Place::Tied => Operand::reg_use(vreg),
        Place::Anywhere => Operand::any_use(vreg),
        Place::Fixed(index) => Operand::reg_fixed_use(vreg, PReg::new(index.into(), vreg.class())),
    }
}

fn definition(rule: &Rule, result: usize, vreg: VReg, tied: Option<usize>) -> Operand {
    match (tied, rule.notes.results()[result].map(|index| PReg::new(index.into(), vreg.class())), rule.notes.early) {
        (Some(operand), ..) => Operand::reg_reuse_def(vreg, operand),
        (None, Some(register), true) => Operand::reg_fixed_def_at_start(vreg, register),
        (None, Some(register), false) => Operand::reg_fixed_def(vreg, register),
        (None, None, true) => Operand::reg_def_at_start(vreg),
        (None, None, false) => Operand::reg_def(vreg),
    }
}
