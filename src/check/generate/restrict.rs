//! Takes out of a generated module what the target has no pattern for, so that a small machine is
//! tested on what it can do. Each change keeps the module's alias facts true.

use crate::check::patterns::Need;
use crate::rtl::{Effects, Expr, ExprId, Function, HashMap, Inst, InstId, InstKind, Mode, Module, Op, Opaque, Switch};
use crate::target::{Cost, Target};

pub(super) fn restrict(module: &mut Module, target: &Target) {
    let mut restrictor = Restrictor { target, answers: HashMap::default(), has_addresses: true };
    let symbols = [true, false].map(|is_near| Need::SymbolAddress { is_near, thread_local: false });
    restrictor.has_addresses = symbols.into_iter().chain([Need::SlotAddress]).all(|need| restrictor.has(need));
    for func in &mut module.functions {
        let insts: Vec<InstId> = func.all_insts().map(|(_, id)| id).collect();
        for id in insts {
            // Patterns do not describe four-lane instructions.
            if !Target::has_lanes(func, &func[id]) {
                restrictor.instruction(func, id);
            }
        }
    }
}

struct Restrictor<'a> {
    target: &'a Target,
    answers: HashMap<Need, bool>,
    /// Without them all of memory goes, since any access may be through the address of a datum or slot.
    has_addresses: bool,
}

impl Restrictor<'_> {
    fn has(&mut self, need: Need) -> bool {
        *self.answers.entry(need).or_insert_with(|| need.missing(self.target).is_empty())
    }

    fn instruction(&mut self, func: &mut Function, id: InstId) {
        let is_call = matches!(func[id].kind, InstKind::Call(_));
        func.map_inst_trees(id, |func, tree| match func[tree].op {
            // A call takes a symbol as it is.
            Op::Symbol(_) if is_call => tree,
            _ => func.rewrite(tree, &mut |func, node| self.node(func, node)),
        });
        if let Some((_, value)) = func.store_of(&func[id])
            && !(self.has_addresses && self.has(Need::Store(func[value].mode.element())))
        {
            // The value can still be seen, or one element of it where no register may hold the whole.
            let (mode, first) = (func[value].mode, func.int(Mode::I32, 0));
            let value = if mode.is_simd() {
                func.intern(Expr::new(Op::Element, mode.element(), &[value, first]))
            } else {
                value
            };
            let show = Opaque::new("show", &[value], &[], Effects::UNKNOWN, Cost::SIMPLE.speed);
            func[id].kind = InstKind::Opaque(Box::new(show));
        }
        match &func[id].kind {
            InstKind::Table { index, targets } if !self.has(Need::Table) => {
                let cases = (0..).zip(targets.iter().copied()).collect();
                func[id].kind = InstKind::Switch(Box::new(Switch::new(*index, cases, targets[0])));
            }
            InstKind::IndirectJump { targets, .. } if !(self.has_addresses && self.has(Need::Goto)) => {
                func[id].kind = Inst::jump(targets[0]).kind;
            }
            _ => {}
        }
    }

    /// The node, or else a simpler value of its mode.
    fn node(&mut self, func: &mut Function, node: ExprId) -> ExprId {
        let expr = func[node];
        let is_possible = match expr.op {
            // `select` splits SIMD values for any target.
            _ if expr.mode.is_simd() || expr.op.is_simd_only() => true,
            Op::Symbol(_) | Op::Slot(_) => self.has_addresses,
            Op::Load(_) => self.has_addresses && self.has(Need::Load(expr.mode)),
            Op::Int(_) | Op::Float(_) => self.has(Need::Constant(expr.mode)),
            Op::Reg(_) | Op::Compare | Op::Test(_) => true,
            op => self.has(Need::Operation(op, expr.mode, func[expr.operand(0)].mode)),
        };
        if is_possible {
            return node;
        }
        let is_load = matches!(expr.op, Op::Load(_));
        let operand = expr.operands().iter().copied().find(|&operand| !is_load && func[operand].mode == expr.mode);
        operand.unwrap_or_else(|| any_value(func, expr.mode))
    }
}

fn any_value(func: &mut Function, mode: Mode) -> ExprId {
    match func.signature.params.iter().find(|param| func[param.reg].mode() == mode) {
        Some(param) => func.reg(param.reg),
        None => func.constant(mode, 0),
    }
}
