//! Finds what a target's patterns cannot do, by running `select` on one small function per
//! operation. So the answer takes in every expansion, and cannot drift from them.

use std::collections::BTreeSet;

use crate::pipeline::{self, Level, Options};
use crate::rtl::{
    Cond, Expr, ExprId, Function, Globals, Inst, InstKind, Linkage, Mem, Mode, Module, Op, Param, Symbol, SymbolKind,
    modes_suit,
};
use crate::target::Target;

/// Bits that no short immediate holds, in any mode.
const LARGE_CONSTANT: u64 = 0x4123_4567_49ab_4d6f;

/// One thing that scalar RTL can ask of a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Need {
    /// An operation on registers, with the modes of its result and of its first operand.
    Operation(Op, Mode, Mode),
    Constant(Mode),
    Load(Mode),
    Store(Mode),
    SlotAddress,
    SymbolAddress {
        is_near: bool,
        thread_local: bool,
    },
    Branch(Mode),
    Table,
    Goto,
}

/// Every pattern that a target would need in order to take all scalar RTL in the modes that its
/// classes hold, named as in `sdiv.i32` or `sext.i64(i8)`, and sorted. What `select` can make from
/// other patterns is not listed.
pub fn missing_patterns(target: &Target) -> Vec<String> {
    let is_scalar = |mode: &Mode| mode.is_int() || mode.is_float();
    let modes: Vec<Mode> = Mode::ALL.iter().copied().filter(is_scalar).filter(|&mode| target.holds(mode)).collect();
    let mut needs = vec![Need::SlotAddress, Need::Table, Need::Goto];
    for (is_near, thread_local) in [(true, false), (false, false), (true, true), (false, true)] {
        needs.push(Need::SymbolAddress { is_near, thread_local });
    }
    for &mode in &modes {
        needs.extend([Need::Constant(mode), Need::Load(mode), Need::Store(mode)]);
        if mode.is_int() {
            needs.push(Need::Branch(mode));
        }
        needs.extend(Cond::ALL.iter().map(|&cond| Need::Operation(Op::Cmp(cond), Mode::I32, mode)));
        for &result in &modes {
            needs.extend(Op::PLAIN.iter().map(|&op| Need::Operation(op, result, mode)));
        }
    }
    let missing: BTreeSet<String> = needs.into_iter().flat_map(|need| need.missing(target)).collect();
    missing.into_iter().collect()
}

/// The modes of an operation's operands. As the verifier has it, those that it lacks are the result's.
fn operand_modes(op: Op, result: Mode, first: Mode) -> [Mode; 3] {
    let second = if op == Op::Select || op.arity() == 1 { result } else { first };
    [first, second, result]
}

impl Need {
    /// The patterns that the target lacks for this.
    pub(super) fn missing(self, target: &Target) -> Vec<String> {
        if let Need::Operation(op, result, first) = self
            && (target.has_pattern(op, result, first) || !modes_suit(op, result, operand_modes(op, result, first)))
        {
            return Vec::new();
        }
        let mut module = self.sample(target.pointer_mode());
        let options = Options { select: true, ..Options::at_level(Level::O0) };
        if pipeline::optimise(&mut module, target, &options).is_ok() {
            return Vec::new();
        }
        // `select` fails only after it has done all that it can.
        let (func, globals) = (&module.functions[0], &module.globals);
        let insts = func.all_insts().map(|(_, id)| &func[id]);
        let unmatched = insts.filter(|inst| !target.is_legal(func, globals, inst));
        unmatched.map(|inst| Target::pattern_name(func, globals, inst)).collect()
    }

    /// A module whose one function does just this, to its parameters.
    fn sample(self, pointer: Mode) -> Module {
        let mut globals = Globals::default();
        let mut func = Function::new(globals.declare(Symbol::new("sample", SymbolKind::Function)));
        let [entry, first, second] = [(); 3].map(|()| func.new_block());
        let inst = match self {
            Need::Operation(op, result, from) => {
                let operands = operand_modes(op, result, from).map(|mode| param(&mut func, mode));
                let tree = func.intern(Expr::new(op, result, &operands[..op.arity()]));
                set_result(&mut func, tree)
            }
            Need::Constant(mode) => {
                let tree = func.constant(mode, LARGE_CONSTANT & mode.mask());
                set_result(&mut func, tree)
            }
            Need::Load(mode) => {
                let address = param(&mut func, pointer);
                let tree = func.load(mode, address, Mem::default());
                set_result(&mut func, tree)
            }
            Need::Store(mode) => {
                let [address, value] = [pointer, mode].map(|mode| param(&mut func, mode));
                Inst::store(address, func.intern_mem(Mem::default()), value)
            }
            Need::SlotAddress => {
                let slot = func.new_slot(1, 1);
                let tree = func.slot_address(pointer, slot);
                set_result(&mut func, tree)
            }
            Need::SymbolAddress { is_near, thread_local } => {
                let mut symbol = Symbol::new("datum", SymbolKind::ExternalData);
                (symbol.dso_local, symbol.thread_local) = (is_near, thread_local);
                let tree = func.symbol_address(pointer, globals.declare(symbol));
                set_result(&mut func, tree)
            }
            Need::Branch(mode) => Inst::branch(param(&mut func, mode), first, second),
            Need::Table => InstKind::Table { index: param(&mut func, pointer), targets: [first, second].into() }.into(),
            Need::Goto => {
                let mut label = Symbol::new("label", SymbolKind::Label);
                label.linkage = Linkage::Internal;
                func[first].label = Some(globals.declare(label));
                InstKind::IndirectJump { address: param(&mut func, pointer), targets: [first].into() }.into()
            }
        };
        let result = inst.as_set().map(|(reg, _)| reg);
        func.signature.results.extend(result.map(|reg| (func[reg].mode(), Default::default())));
        let ends_block = inst.is_terminator();
        func.push(entry, inst);
        if !ends_block {
            func.push(entry, Inst::jump(first));
        }
        for block in [first, second] {
            let values = result.iter().map(|&reg| func.reg(reg)).collect();
            func.push(block, InstKind::Return(values).into());
        }
        Module { globals, functions: vec![func] }
    }
}

fn param(func: &mut Function, mode: Mode) -> ExprId {
    let reg = func.new_reg(mode);
    func.signature.params.push(Param::new(reg));
    func.reg(reg)
}

fn set_result(func: &mut Function, tree: ExprId) -> Inst {
    Inst::set(func.new_reg(func[tree].mode), tree)
}
