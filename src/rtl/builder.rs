//! Builds functions instruction by instruction.

use super::{
    Atomic, BlockId, Call, Clause, Cond, Dest, Effects, Expr, ExprId, Extension, Flags, Function, Globals, Handler, Id,
    IdMap, InlineAssembly, Inst, InstId, InstKind, Mem, Mode, Module, Op, Opaque, Origin, Param, Place, RESUME, Reg,
    Switch, Symbol, SymbolId, SymbolKind, VerifyError, VerifyErrorKind, verify_function,
};

/// What the [`Builder`] takes as a value: a [`Reg`], an [`ExprId`], or a number, which gets the mode
/// of the operand or register beside it. A number that does not fit its mode, as signed or as
/// unsigned, is a mistake; [`Builder::constant`] gives one a wider mode.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand {
    /// The value of a register.
    Reg(Reg),
    /// A tree.
    Expr(ExprId),
    /// A whole number; an `i32` when nothing gives it a mode.
    Int(i64),
    /// A float; an `f64` when nothing gives it a mode.
    Float(f64),
}

macro_rules! operand_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Operand {
            fn from(source: $source) -> Operand {
                Operand::$variant(source)
            }
        }
    )*};
}
operand_from! { Reg => Reg, ExprId => Expr, i64 => Int, f64 => Float, }

/// A loop that is being built. [`Builder::end_loop`] closes it.
#[derive(Debug)]
#[must_use = "a loop is closed by `Builder::end_loop`"]
pub struct OpenLoop {
    /// The block that each trip starts in.
    pub header: BlockId,
    /// Where to jump to start the next trip early.
    pub latch: BlockId,
    /// Where to jump to leave.
    pub exit: BlockId,
    counter: Option<Reg>,
}

/// Adds one function to a module.
///
/// Instructions go at the end of the current block, stamped with the current origin. Mistakes, such
/// as modes that differ, are reported by [`Builder::finish`], with the origin that they were made at.
///
/// ```
/// use loophoist::rtl::{Builder, Mode, Module, Op};
///
/// let mut module = Module::default();
/// let mut b = Builder::new(&mut module, "sum_below", &[Mode::I32]);
/// let n = b.param(Mode::I32, "n");
/// let sum = b.variable(Mode::I32, "sum");
/// b.set(sum, 0);
/// let i = b.variable(Mode::I32, "i");
/// let counting = b.begin_counted_loop(i, 0, n);
/// let next = b.binary(Op::Add, sum, i);
/// b.set(sum, next);
/// b.end_loop(counting);
/// b.ret(&[sum.into()]);
/// b.finish()?;
/// assert!(module.to_string().contains("%sum = add %sum, %i"));
/// # Ok::<(), loophoist::rtl::VerifyError>(())
/// ```
#[derive(Debug)]
pub struct Builder<'a> {
    module: &'a mut Module,
    func: Function,
    /// Nothing just after a terminator.
    current: Option<BlockId>,
    origin: Origin,
    /// Blocks are laid out in the order in which they first become current.
    rank: IdMap<BlockId, usize>,
    ranked: usize,
    /// The first fault that kept something from being built at all, and the origin at the time.
    fault: Option<(VerifyErrorKind, Origin)>,
}

/// The function, its registers and its blocks.
impl<'a> Builder<'a> {
    /// Starts a function with results of these modes, in its entry block.
    pub fn new(module: &'a mut Module, name: &str, results: &[Mode]) -> Builder<'a> {
        let mut func = Function::new(module.globals.declare(Symbol::new(name, SymbolKind::Function)));
        func.signature.results = results.iter().map(|&mode| (mode, Extension::None)).collect();
        let rank = IdMap::filled(0, usize::MAX);
        let mut builder =
            Builder { module, func, current: None, origin: Origin::default(), rank, ranked: 0, fault: None };
        let entry = builder.block("entry");
        builder.switch_to(entry);
        builder
    }

    /// Verifies the function and, if it is sound, adds it to the module. Returns its symbol.
    pub fn finish(mut self) -> Result<SymbolId, VerifyError> {
        let symbol = self.func.symbol;
        if self.module.functions.iter().any(|func| func.symbol == symbol) {
            self.refuse(VerifyErrorKind::DefinedTwice);
        }
        if let Some((kind, origin)) = self.fault {
            return Err(VerifyError::at_origin(&self.func, &self.module.globals, Place::Symbol(symbol), origin, kind));
        }
        let mut layout = self.func.layout().to_vec();
        layout.sort_by_key(|&block| self.rank[block]);
        self.func.set_layout(layout);
        verify_function(&self.func, &self.module.globals)?;
        self.module.functions.push(self.func);
        Ok(symbol)
    }

    fn refuse(&mut self, kind: VerifyErrorKind) {
        self.fault.get_or_insert((kind, self.origin));
    }

    /// The function so far, for all that has no method here, such as slots, hints and clobbers.
    pub fn func(&mut self) -> &mut Function {
        &mut self.func
    }

    /// The module's symbols, types and strings.
    pub fn globals(&mut self) -> &mut Globals {
        &mut self.module.globals
    }

    /// Adds a parameter, and returns the register that holds it on entry.
    pub fn param(&mut self, mode: Mode, name: &str) -> Reg {
        let reg = self.variable(mode, name);
        self.func.signature.params.push(Param::new(reg));
        reg
    }

    /// A fresh pseudo register, which may be set any number of times.
    pub fn variable(&mut self, mode: Mode, name: &str) -> Reg {
        self.func.named_reg(mode, name)
    }

    /// A fresh block.
    pub fn block(&mut self, name: &str) -> BlockId {
        let block = self.func.new_block();
        self.func[block].name = Some(name.into());
        block
    }

    /// Makes a block current. If the one before has no terminator yet, it stays without.
    pub fn switch_to(&mut self, block: BlockId) {
        if !self.func.has_block(block) {
            self.refuse(VerifyErrorKind::Foreign("block"));
            return;
        }
        self.rank[block] = self.rank[block].min(self.ranked);
        self.ranked += 1;
        self.current = Some(block);
    }

    /// Makes a block current, and jumps there from the one before unless that has ended.
    pub fn fall_into(&mut self, block: BlockId) {
        if self.current.is_some() {
            self.jump(block);
        }
        self.switch_to(block);
    }

    /// The block that instructions go to. There is none just after a terminator.
    pub fn current_block(&self) -> Option<BlockId> {
        self.current
    }

    /// Sets the source position of the instructions that follow.
    pub fn set_position(&mut self, file: &str, line: u32, column: u32) {
        self.origin = Origin { file: Some(self.module.globals.intern_name(file)), line, column, ..self.origin };
    }

    /// Makes the current position that of the function itself, which line tables give for its prologue.
    pub fn start_here(&mut self) {
        self.func.origin = Origin { tag: 0, subject: None, ..self.origin };
    }

    /// Sets the number of your own that the instructions that follow carry, as do their copies.
    pub fn set_tag(&mut self, tag: u32) {
        self.origin.tag = tag;
    }
}

/// Values. A tree is computed wherever an instruction uses it, not where it is made.
impl Builder<'_> {
    fn mode_of(&self, operand: Operand) -> Option<Mode> {
        match operand {
            Operand::Reg(reg) if reg.index() < self.func.reg_bound() => Some(self.func[reg].mode()),
            Operand::Expr(tree) if tree.index() < self.func.expr_bound() => Some(self.func[tree].mode),
            _ => None,
        }
    }

    fn tree(&mut self, operand: Operand, wanted: Option<Mode>) -> ExprId {
        match (operand, wanted) {
            (Operand::Reg(_) | Operand::Expr(_), _) if self.mode_of(operand).is_none() => {
                self.refuse(VerifyErrorKind::Foreign("register or expression"));
                self.func.int(Mode::I32, 0)
            }
            (Operand::Reg(reg), _) => self.func.reg(reg),
            (Operand::Expr(tree), _) => tree,
            (Operand::Int(value), Some(Mode::F32 | Mode::F64 | Mode::V4F32)) => {
                self.tree(Operand::Float(value as f64), wanted)
            }
            (Operand::Int(value), Some(mode)) if mode.element().is_float() => self.func.float(mode, value as f64),
            (Operand::Int(value), _) => {
                let mode = wanted.unwrap_or(Mode::I32);
                let value = self.fitted(value, mode.element());
                self.func.int(mode, value)
            }
            (Operand::Float(value), Some(mode @ (Mode::F32 | Mode::V4F32)))
                if value.is_finite() && (value as f32).is_infinite() =>
            {
                self.refuse(VerifyErrorKind::DoesNotFit { number: format!("{value:e}"), mode });
                self.tree(Operand::Float(0.0), wanted)
            }
            (Operand::Float(value), Some(Mode::V4F32)) => self.func.vector([value as f32; 4]),
            (Operand::Float(value), _) => {
                self.func.float(wanted.filter(|mode| mode.element().is_float()).unwrap_or(Mode::F64), value)
            }
        }
    }

    /// A whole number as constants of this mode are kept. None of its bits may be lost.
    fn fitted(&mut self, value: i64, mode: Mode) -> i64 {
        if mode.wrap(value) != value && mode.unsigned(value) != value as u64 {
            self.refuse(VerifyErrorKind::DoesNotFit { number: value.to_string(), mode });
        }
        mode.wrap(value)
    }

    fn pair(&mut self, left: Operand, right: Operand) -> (ExprId, ExprId) {
        let mode = self.mode_of(left).or(self.mode_of(right));
        (self.tree(left, mode), self.tree(right, mode))
    }

    fn trees(&mut self, operands: &[Operand]) -> Vec<ExprId> {
        operands.iter().map(|&operand| self.tree(operand, None)).collect()
    }

    /// A number as a constant of this mode.
    pub fn constant(&mut self, mode: Mode, value: impl Into<Operand>) -> ExprId {
        self.tree(value.into(), Some(mode))
    }

    /// The address of the symbol with this name, which is declared as a function if it is new.
    pub fn address_of(&mut self, pointer: Mode, name: &str) -> ExprId {
        let symbol = self.module.globals.declare(Symbol::new(name, SymbolKind::Function));
        self.func.symbol_address(pointer, symbol)
    }

    /// An operation whose result has the mode of its operand.
    pub fn unary(&mut self, op: Op, operand: impl Into<Operand>) -> ExprId {
        let operand = self.tree(operand.into(), None);
        self.convert(op, self.func[operand].mode, operand)
    }

    /// An operation from one operand to a result of `mode`.
    pub fn convert(&mut self, op: Op, mode: Mode, operand: impl Into<Operand>) -> ExprId {
        let operand = operand.into();
        // These read an `i32` as signed, so a number that fits only as unsigned would turn negative.
        if let (Op::SExt | Op::SToF, Operand::Int(value)) = (op, operand)
            && i32::try_from(value).is_err()
        {
            self.refuse(VerifyErrorKind::DoesNotFit { number: value.to_string(), mode: Mode::I32 });
        }
        let operand = self.tree(operand, None);
        self.func.convert(op, mode, operand)
    }

    /// An operation whose result has the mode of its operands.
    pub fn binary(&mut self, op: Op, left: impl Into<Operand>, right: impl Into<Operand>) -> ExprId {
        self.flagged(op, Flags::NONE, left, right)
    }

    /// As [`Builder::binary`], with promises such as [`Flags::NSW`].
    pub fn flagged(&mut self, op: Op, flags: Flags, left: impl Into<Operand>, right: impl Into<Operand>) -> ExprId {
        let (left, right) = self.pair(left.into(), right.into());
        self.func.flagged(op, flags, left, right)
    }

    /// An operation such as [`Op::Mad`], whose result has the mode of its three operands.
    pub fn ternary(&mut self, op: Op, operands: [Operand; 3]) -> ExprId {
        let mode = operands.iter().find_map(|&operand| self.mode_of(operand));
        let operands = operands.map(|operand| self.tree(operand, mode));
        self.func.intern(Expr::new(op, self.func[operands[0]].mode, &operands))
    }

    /// 1 if the condition holds, else 0, as an `i32`.
    pub fn cmp(&mut self, cond: Cond, left: impl Into<Operand>, right: impl Into<Operand>) -> ExprId {
        let (left, right) = self.pair(left.into(), right.into());
        self.func.cmp(cond, left, right)
    }

    /// 1 if `add`, `sub` or `mul` of these overflows, else 0, as an `i32`. `test` is [`Op::SAddOverflows`] or its kin.
    pub fn overflows(&mut self, test: Op, left: impl Into<Operand>, right: impl Into<Operand>) -> ExprId {
        let (left, right) = self.pair(left.into(), right.into());
        self.func.overflows(test, left, right)
    }

    /// `then` if `condition` is not zero, else `otherwise`.
    pub fn select(
        &mut self,
        condition: impl Into<Operand>,
        then: impl Into<Operand>,
        otherwise: impl Into<Operand>,
    ) -> ExprId {
        let condition = self.tree(condition.into(), None);
        let (then, otherwise) = self.pair(then.into(), otherwise.into());
        self.func.select(condition, then, otherwise)
    }

    /// The memory at an address.
    pub fn load(&mut self, mode: Mode, address: impl Into<Operand>, mem: Mem) -> ExprId {
        let address = self.tree(address.into(), Some(Mode::I64));
        self.func.load(mode, address, mem)
    }
}

/// Instructions.
impl Builder<'_> {
    /// Adds any instruction. After a terminator it starts a block that nothing leads to.
    pub fn push(&mut self, inst: impl Into<Inst>) -> InstId {
        let inst = inst.into().at(self.origin);
        let block = self.current.unwrap_or_else(|| {
            let block = self.block("unreachable");
            self.switch_to(block);
            block
        });
        self.current = if inst.is_terminator() { None } else { Some(block) };
        self.func.push(block, inst)
    }

    /// Sets a register.
    pub fn set(&mut self, reg: Reg, value: impl Into<Operand>) -> InstId {
        let value = self.tree(value.into(), self.mode_of(reg.into()));
        self.push(Inst::set(reg, value))
    }

    /// Computes a value here, into a fresh register.
    pub fn compute(&mut self, value: impl Into<Operand>) -> Reg {
        let value = self.tree(value.into(), None);
        let reg = self.func.new_reg(self.func[value].mode);
        self.set(reg, value);
        reg
    }

    /// Sets memory.
    pub fn store(&mut self, address: impl Into<Operand>, mem: Mem, value: impl Into<Operand>) -> InstId {
        let address = self.tree(address.into(), Some(Mode::I64));
        let dest = Dest::Mem { address, mem: self.func.intern_mem(mem) };
        let src = self.tree(value.into(), None);
        self.push(InstKind::Set { dest, src })
    }

    /// Calls an address, such as one from [`Builder::address_of`], and sets `results`.
    pub fn call(
        &mut self,
        callee: impl Into<Operand>,
        arguments: &[Operand],
        results: &[Reg],
        effects: Effects,
    ) -> InstId {
        let callee = self.tree(callee.into(), Some(Mode::I64));
        let call = Call::new(callee, &self.trees(arguments), results, effects);
        self.push(InstKind::Call(Box::new(call)))
    }

    /// As [`Builder::call`], for a call during which a collector may move objects.
    pub fn safepoint(&mut self, callee: impl Into<Operand>, arguments: &[Operand], results: &[Reg]) -> InstId {
        let callee = self.tree(callee.into(), Some(Mode::I64));
        let call = Call::new(callee, &self.trees(arguments), results, Effects::UNKNOWN);
        self.push(InstKind::Call(Box::new(Call { safepoint: Some(Vec::new()), ..call })))
    }

    /// A handler with fresh registers, for [`Builder::invoke`]. It declares the types that the clauses name.
    pub fn handler(&mut self, personality: SymbolId, clauses: &[Clause]) -> Handler {
        for &symbol in clauses.iter().flat_map(Clause::types) {
            self.module.globals.add_exception_type(symbol);
        }
        Handler::new(&mut self.func, Mode::I64, personality, clauses.to_vec())
    }

    /// As [`Builder::call`], for a call whose exceptions lead to `thrown`. What follows goes in a new block.
    pub fn invoke(
        &mut self,
        callee: impl Into<Operand>,
        arguments: &[Operand],
        results: &[Reg],
        handler: &Handler,
        thrown: BlockId,
    ) -> InstId {
        let callee = self.tree(callee.into(), Some(Mode::I64));
        let call = Call::new(callee, &self.trees(arguments), results, Effects::UNKNOWN);
        let call = self.push(InstKind::Call(Box::new(Call { handler: Some(Box::new(handler.clone())), ..call })));
        let returned = self.block("returned");
        self.push(handler.branch(&self.func, thrown, returned));
        self.switch_to(returned);
        call
    }

    /// Ends the block by [resuming](Call::resumes) the exception that a handler has got.
    pub fn resume(&mut self, handler: &Handler) -> InstId {
        let routine = self.module.globals.declare(Symbol::new(RESUME, SymbolKind::Function));
        let callee = self.func.symbol_address(Mode::I64, routine);
        let [exception, selector] = [handler.exception, handler.selector].map(|reg| self.tree(reg.into(), None));
        let call = self.push(InstKind::Call(Box::new(Call::resume(callee, exception, selector))));
        self.push(InstKind::Unreachable);
        call
    }

    /// Says that a register holds a [reference](Function::references), and gives it back.
    pub fn reference(&mut self, reg: Reg) -> Reg {
        self.func.references.push(reg);
        reg
    }

    /// Adds an instruction of your own, known only by what it reads, sets, does and costs.
    pub fn opaque(&mut self, name: &str, inputs: &[Operand], outputs: &[Reg], effects: Effects, cost: u32) -> InstId {
        let opaque = Opaque::new(name, &self.trees(inputs), outputs, effects, cost);
        self.push(InstKind::Opaque(Box::new(opaque)))
    }

    /// Adds an atomic operation or a fence. [`AtomicOp`](super::AtomicOp) gives the inputs and results of each.
    pub fn atomic(&mut self, atomic: Atomic, inputs: &[Operand], results: &[Reg]) -> InstId {
        let value_mode = results.first().and_then(|&reg| self.mode_of(reg.into()));
        let modes = std::iter::once(Some(Mode::I64)).chain(std::iter::repeat(value_mode));
        let inputs: Vec<ExprId> = inputs.iter().zip(modes).map(|(&input, mode)| self.tree(input, mode)).collect();
        self.push(atomic.inst(&inputs, results))
    }

    /// Adds inline assembly. If in doubt about its effects, give [`InlineAssembly::VOLATILE`].
    pub fn assembly(
        &mut self,
        assembly: InlineAssembly,
        inputs: &[Operand],
        results: &[Reg],
        effects: Effects,
    ) -> InstId {
        let inputs = self.trees(inputs);
        self.push(assembly.inst(&inputs, results, effects))
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, target: BlockId) -> InstId {
        self.push(Inst::jump(target))
    }

    /// Ends the block with a branch: to `then` if `condition` is not zero, else to `otherwise`.
    pub fn branch(&mut self, condition: impl Into<Operand>, then: BlockId, otherwise: BlockId) -> InstId {
        let condition = self.tree(condition.into(), None);
        self.push(Inst::branch(condition, then, otherwise))
    }

    /// Ends the block with a branch on the value of an integer.
    pub fn switch(&mut self, value: impl Into<Operand>, cases: &[(i64, BlockId)], default: BlockId) -> InstId {
        let value = self.tree(value.into(), None);
        let mode = self.func[value].mode;
        let cases = cases.iter().map(|&(case, target)| (self.fitted(case, mode), target)).collect();
        self.push(InstKind::Switch(Box::new(Switch::new(value, cases, default))))
    }

    /// Ends the block by returning these values.
    pub fn ret(&mut self, values: &[Operand]) -> InstId {
        let mut trees = Vec::with_capacity(values.len());
        for (index, &value) in values.iter().enumerate() {
            trees.push(self.tree(value, self.func.signature.results.get(index).map(|result| result.0)));
        }
        self.push(InstKind::Return(trees.into()))
    }
}

/// Loops.
impl Builder<'_> {
    /// Starts a loop that runs until something leaves it.
    pub fn begin_loop(&mut self) -> OpenLoop {
        let [header, latch, exit] = ["loop", "next", "done"].map(|name| self.block(name));
        self.fall_into(header);
        OpenLoop { header, latch, exit, counter: None }
    }

    /// Starts a loop in which `counter` goes from `start` in steps of one while it is, as a signed
    /// number, below `end`, which is computed before each trip.
    pub fn begin_counted_loop(&mut self, counter: Reg, start: impl Into<Operand>, end: impl Into<Operand>) -> OpenLoop {
        self.set(counter, start);
        let open = OpenLoop { counter: Some(counter), ..self.begin_loop() };
        let in_range = self.cmp(Cond::Lt, counter, end);
        self.leave_unless(&open, in_range);
        open
    }

    /// Leaves the loop here if `condition` is zero.
    pub fn leave_unless(&mut self, open: &OpenLoop, condition: impl Into<Operand>) {
        let body = self.block("body");
        self.branch(condition, body, open.exit);
        self.switch_to(body);
    }

    /// Closes a loop, and goes on after it.
    pub fn end_loop(&mut self, open: OpenLoop) {
        self.fall_into(open.latch);
        if let Some(counter) = open.counter {
            let next = self.binary(Op::Add, counter, 1);
            self.set(counter, next);
        }
        self.jump(open.header);
        self.switch_to(open.exit);
    }
}
