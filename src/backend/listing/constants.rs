//! Lays out the constant slots: the read-only data that a function loads, and its immediates.

use super::within;
use crate::rtl::{ExprId, Function, Globals, HashMap, LaneMask, Mode, Object, Op, SymbolId, SymbolKind, VectorId};
use crate::target::{LaneRules, is_presubtraction};

/// The size of a slot in bytes.
pub(super) const SLOT: i64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Contents {
    Data(SymbolId),
    Immediate(VectorId),
}

#[derive(Default)]
pub(super) struct Constants {
    /// The slots of each, in order.
    pub(super) layout: Vec<(Contents, std::ops::Range<usize>)>,
    first_slot: HashMap<Contents, usize>,
    pub(super) used: usize,
}

impl Constants {
    pub(super) fn new(func: &Function, globals: &Globals, rules: &LaneRules) -> Result<Constants, String> {
        let mut constants = Constants::default();
        for (_, id) in func.all_insts() {
            func[id].for_each_tree(|tree| constants.collect(func, globals, tree, true));
        }
        within(rules.constants, constants.used, "constant slots").map(|()| constants)
    }

    pub(super) fn first_slot(&self, contents: Contents) -> Option<usize> {
        self.first_slot.get(&contents).copied()
    }

    fn collect(&mut self, func: &Function, globals: &Globals, tree: ExprId, is_root: bool) {
        let expr = &func[tree];
        match expr.op {
            Op::Swizzle(swizzle) if swizzle.reads(LaneMask::ALL).is_empty() => return,
            _ if is_presubtraction(func, tree) && !is_root => {
                return self.collect(func, globals, expr.operand(1), false);
            }
            Op::Vector(id) => self.place(Contents::Immediate(id), 1),
            Op::Load(mem) if func[mem].read_only && expr.mode == Mode::V4F32 => {
                let named = if let Object::Symbol(symbol) = func[mem].object { Some(symbol) } else { None };
                if let Some(symbol) = named.or(Address::of(func, expr.operand(0)).symbol)
                    && let SymbolKind::Data(data) = &globals[symbol].kind
                {
                    self.place(Contents::Data(symbol), data.size.div_ceil(SLOT as u64) as usize);
                }
            }
            _ => {}
        }
        expr.operands().iter().for_each(|&operand| self.collect(func, globals, operand, false));
    }

    fn place(&mut self, contents: Contents, slots: usize) {
        if self.first_slot.try_insert(contents, self.used).is_ok() {
            self.layout.push((contents, self.used..self.used.saturating_add(slots)));
            self.used = self.used.saturating_add(slots);
        }
    }
}

/// An address as a sum.
#[derive(Default)]
pub(super) struct Address {
    pub(super) symbol: Option<SymbolId>,
    pub(super) offset: i64,
    pub(super) others: Vec<ExprId>,
}

impl Address {
    pub(super) fn of(func: &Function, tree: ExprId) -> Address {
        let mut address = Address::default();
        address.add(func, tree);
        address
    }

    fn add(&mut self, func: &Function, tree: ExprId) {
        match func[tree].op {
            Op::Add => func[tree].operands().iter().for_each(|&term| self.add(func, term)),
            Op::Int(value) => self.offset = self.offset.wrapping_add(value),
            Op::Symbol(symbol) if self.symbol.is_none() => self.symbol = Some(symbol),
            _ => self.others.push(tree),
        }
    }
}
