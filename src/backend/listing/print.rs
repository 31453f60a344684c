//! Prints one function of a listing.

use std::fmt::{self, Display, Formatter};

use super::assign::{Places, input, output};
use super::constants::{Address, Constants, Contents, SLOT};
use crate::cfg::Cfg;
use crate::rtl::{
    BlockId, Dest, ExprId, FrameOp, Function, Globals, Inst, InstKind, Mode, Names, Op, Swizzle, SymbolId,
};
use crate::target::{LaneRules, is_presubtraction};

/// A mnemonic and its operands.
type Line = (String, Vec<String>);

pub(super) struct Listing<'a> {
    func: &'a Function,
    globals: &'a Globals,
    rules: &'a LaneRules,
    places: &'a Places,
    constants: &'a Constants,
    names: Names,
}

impl<'a> Listing<'a> {
    pub(super) fn new(
        func: &'a Function,
        globals: &'a Globals,
        rules: &'a LaneRules,
        places: &'a Places,
        constants: &'a Constants,
    ) -> Self {
        Listing { func, globals, rules, places, constants, names: Names::new(func) }
    }

    fn symbol(&self, symbol: SymbolId) -> String {
        format!("@{}", self.globals[symbol].name().escape_debug())
    }

    fn block(&self, block: BlockId) -> String {
        self.names.block(block).to_owned()
    }

    /// A move, unless it would change nothing.
    fn copy(&self, to: String, from: String) -> Option<Line> {
        let mnemonic = self.rules.mnemonic(Op::Swizzle(Swizzle::IDENTITY)).unwrap_or_default();
        (to != from).then(|| (mnemonic.to_owned(), vec![to, from]))
    }

    fn mnemonic(&self, tree: ExprId) -> String {
        let expr = &self.func[tree];
        let on_lanes = expr.mode == Mode::V4F32 || matches!(expr.op, Op::Extract(_));
        let generic = match expr.op {
            Op::Test(cond) => format!("test.{}", cond.name()),
            op if expr.is_leaf() || matches!(op, Op::Load(_)) => "mov".to_owned(),
            op => op.name().to_owned(),
        };
        match self.rules.mnemonic(expr.op) {
            Some(mnemonic) if on_lanes => mnemonic.to_owned(),
            _ => format!("{generic}.{}", expr.mode).to_uppercase(),
        }
    }

    fn operands(&self, tree: ExprId) -> Vec<String> {
        let expr = &self.func[tree];
        if expr.is_leaf() || matches!(expr.op, Op::Load(_) | Op::Swizzle(_) | Op::Extract(_)) {
            vec![self.operand(tree)]
        } else {
            expr.operands().iter().map(|&operand| self.operand(operand)).collect()
        }
    }

    fn operand(&self, tree: ExprId) -> String {
        let expr = &self.func[tree];
        let slot = |contents| self.constants.first_slot(contents);
        match expr.op {
            Op::Reg(reg) => self.dest(Dest::Reg(reg)),
            // An immediate of which only inline lanes are read has no slot.
            Op::Vector(id) => slot(Contents::Immediate(id)).map_or("none".to_owned(), |slot| format!("c{slot}")),
            Op::Symbol(symbol) => self.symbol(symbol),
            Op::Int(value) => value.to_string(),
            Op::Float(_) | Op::Slot(_) => self.func.show(self.globals, tree).to_string(),
            Op::Load(_) => self.memory(expr.operand(0)),
            Op::Swizzle(swizzle) => swizzle.around(&self.operand(expr.operand(0))).to_string(),
            Op::Extract(lane) => {
                let (base, swizzle) = self.func.split_swizzle(expr.operand(0));
                Swizzle::from_picks([swizzle.pick(lane); 4]).around(&self.operand(base)).to_string()
            }
            _ if is_presubtraction(self.func, tree) => format!("(1-{})", self.operand(expr.operand(1))),
            _ => format!("{}({})", self.mnemonic(tree), self.operands(tree).join(" ")),
        }
    }

    /// A constant slot, perhaps indexed, or else an address in bytes.
    fn memory(&self, address: ExprId) -> String {
        let Address { symbol, offset, others } = Address::of(self.func, address);
        let first = symbol.and_then(|symbol| self.constants.first_slot(Contents::Data(symbol)));
        let slot = if offset % SLOT == 0 { first.map(|first| first as i64 + offset / SLOT) } else { None };
        match (slot, &others[..]) {
            (Some(slot), []) => format!("c{slot}"),
            (Some(slot), &[index]) => {
                let tree = &self.func[index];
                match (tree.op, tree.operands().get(1).and_then(|&by| self.func.as_int(by))) {
                    (Op::Mul, Some(SLOT)) | (Op::Shl, Some(4)) => {
                        format!("c[{}{slot:+}]", self.operand(tree.operand(0)))
                    }
                    _ => format!("c[{}/{SLOT}{slot:+}]", self.operand(index)),
                }
            }
            _ => {
                let terms = symbol
                    .map(|symbol| self.symbol(symbol))
                    .into_iter()
                    .chain(others.iter().map(|&term| self.operand(term)));
                format!("[{}{offset:+}]", terms.collect::<Vec<_>>().join("+"))
            }
        }
    }

    fn dest(&self, dest: Dest) -> String {
        match dest {
            Dest::Reg(reg) if self.func[reg].mode() == Mode::F32 => format!("{}.x", self.places.of(reg)),
            Dest::Reg(reg) => self.places.of(reg).to_owned(),
            Dest::Low(reg) => format!("{}.low", self.places.of(reg)),
            Dest::Lanes { reg, mask, .. } => format!("{}.{}", self.places.of(reg), mask.letters()),
            Dest::Mem { address, .. } => self.memory(address),
        }
    }

    fn set(&self, dest: Dest, src: ExprId) -> Option<Line> {
        let is_idle =
            dest.reg().zip(self.func.as_reg(src)).is_some_and(|(to, from)| self.places.of(to) == self.places.of(from));
        let mnemonic = self.mnemonic(src) + if dest.saturates() { "_SAT" } else { "" };
        (!is_idle || dest.saturates()).then(|| (mnemonic, [vec![self.dest(dest)], self.operands(src)].concat()))
    }

    /// The lines for an instruction that the block `next` follows.
    fn lines(&self, inst: &Inst, next: Option<BlockId>) -> Vec<Line> {
        let mut operands = Vec::new();
        inst.for_each_dest(|dest| operands.push(self.dest(dest)));
        inst.for_each_tree(|tree| operands.push(self.operand(tree)));
        inst.for_each_target(|target| operands.push(self.block(target)));
        let mnemonic = match &inst.kind {
            InstKind::Set { dest, src } => return self.set(*dest, *src).into_iter().collect(),
            InstKind::Jump(target) if Some(*target) == next => return Vec::new(),
            InstKind::Return(_) => {
                let moves =
                    operands.into_iter().enumerate().filter_map(|(index, value)| self.copy(output(index), value));
                return moves.chain([("END".to_owned(), Vec::new())]).collect();
            }
            InstKind::Parallel(sets) => {
                let parts = sets.iter().filter_map(|&(dest, src)| self.set(dest, src));
                operands = parts.map(|(mnemonic, operands)| format!("({mnemonic} {})", operands.join(", "))).collect();
                "PAIR"
            }
            InstKind::Opaque(opaque) => {
                let suffix = if opaque.outputs.iter().any(|dest| dest.saturates()) { "_SAT" } else { "" };
                return vec![(format!("{}{suffix}", opaque.name.to_uppercase().escape_debug()), operands)];
            }
            InstKind::Switch(switch) => {
                operands
                    .iter_mut()
                    .skip(1)
                    .zip(&switch.cases)
                    .for_each(|(target, case)| *target = format!("{}:{target}", case.0));
                "SWITCH"
            }
            InstKind::Call(_) => "CALL",
            InstKind::Frame(FrameOp::Allocate { .. }) => "ALLOCATE",
            InstKind::Frame(FrameOp::Save(_)) => "SAVE",
            InstKind::Frame(FrameOp::Restore(_)) => "RESTORE",
            InstKind::Frame(FrameOp::VaStart(_)) => "VASTART",
            InstKind::Jump(_) | InstKind::IndirectJump { .. } => "JUMP",
            InstKind::Branch { .. } => "BRANCH",
            InstKind::Table { .. } => "TABLE",
            InstKind::Unreachable => "TRAP",
        };
        vec![(mnemonic.to_owned(), operands)]
    }

    fn header(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}:", self.symbol(self.func.symbol))?;
        for (index, param) in self.func.signature.params.iter().enumerate() {
            writeln!(out, "; {} = {}", input(index), self.names.reg(param.reg))?;
        }
        self.constants.layout.iter().try_for_each(|(contents, slots)| match *contents {
            Contents::Data(symbol) if slots.len() > 1 => {
                writeln!(out, "; c{}..c{} = {}", slots.start, slots.end - 1, self.symbol(symbol))
            }
            Contents::Data(symbol) => writeln!(out, "; c{} = {}", slots.start, self.symbol(symbol)),
            Contents::Immediate(id) => writeln!(out, "; c{} = {:?}", slots.start, self.func.vector_lanes(id)),
        })
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let func = self.func;
        self.header(out)?;
        let cfg = Cfg::new(func);
        let blocks: Vec<BlockId> = func.layout().iter().copied().filter(|&block| cfg.is_reachable(block)).collect();
        let params = func.signature.params.iter().enumerate();
        let mut lines: Vec<Line> =
            params.filter_map(|(index, param)| self.copy(self.places.of(param.reg).to_owned(), input(index))).collect();
        let mut count = 0;
        for (position, &block) in blocks.iter().enumerate() {
            if position > 0 {
                writeln!(out, "{}:", self.block(block))?;
            }
            lines.extend(
                func[block].insts.iter().flat_map(|&id| self.lines(&func[id], blocks.get(position + 1).copied())),
            );
            for (mnemonic, operands) in lines.drain(..) {
                writeln!(out, "{}", format!("    {mnemonic:<8} {}", operands.join(", ")).trim_end())?;
                count += 1;
            }
        }
        write!(out, "; {count} instructions, {} constant slots", self.constants.used)?;
        self.places
            .used
            .iter()
            .try_for_each(|(class, used)| write!(out, ", {used} {} registers", class.escape_debug()))?;
        writeln!(out)
    }
}
