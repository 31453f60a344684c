//! Random modules that verify, end, and tell the truth in their alias facts.
//!
//! Each has one function under test, a sequence of loops, and perhaps some that it calls. Some loops are what a C
//! compiler would hand over, so that every loop pass finds work; the others are made of all that breaks such passes.

mod calls;
mod checks;
mod choices;
mod collector;
mod effects;
mod expr;
mod handlers;
mod hazards;
mod hoisting;
mod idioms;
mod kernels;
mod lanes;
mod loops;
mod memory;
mod nests;
mod recognised;
mod restrict;
mod searches;
mod statement;

use self::memory::Array;
use super::random::Random;
use crate::rtl::{
    BlockId, Call, Data, Effects, ExprId, Function, Globals, Inst, InstKind, Linkage, Mem, Mode, Module, Op, Param,
    Reg, Symbol, SymbolId, SymbolKind,
};
use crate::target::Target;

/// The name of the function under test, which is the module's first.
const NAME: &str = "f";
const DEEPEST_NEST: usize = 3;

/// Makes the module that belongs to a seed, in the modes, registers and operations that the target has.
pub fn generate(seed: u64, target: &Target) -> Module {
    generate_with(seed, target, |generator| generator.function())
}

/// As [`generate`], with code that is meant for the vectorisers.
pub(super) fn generate_for_simd(seed: u64, target: &Target) -> Module {
    generate_with(seed, target, kernels::function)
}

/// As [`generate`], with code that is meant for the passes on nests.
pub(super) fn generate_nests(seed: u64, target: &Target) -> Module {
    generate_with(seed, target, nests::function)
}

/// As [`generate`], with a short function round a rare situation. The target must have a backend.
pub(super) fn generate_hazard(seed: u64, target: &Target) -> Module {
    generate_with(seed, target, hazards::function)
}

fn generate_with(seed: u64, target: &Target, fill: fn(&mut Generator<'_>)) -> Module {
    let mut globals = Globals::default();
    globals.target = Some(target.name().to_owned());
    let mut func = Function::new(globals.declare(Symbol::new(NAME, SymbolKind::Function)));
    let supported = |modes: &[Mode]| modes.iter().copied().filter(|&mode| target.class_of(mode).is_some()).collect();
    let pointer = target.pointer_mode();
    let mut ints: Vec<Mode> = supported(Mode::INTEGERS);
    ints.extend([Mode::I32, Mode::I32, pointer]);
    let mut generator = Generator {
        random: Random::new(seed, 0),
        target,
        block: func.new_block(),
        func,
        globals,
        helpers: Vec::new(),
        pointer,
        ints,
        floats: supported(&[Mode::F32, Mode::F64]),
        has_lanes: target.class_of(Mode::V4F32).is_some(),
        known: Vec::new(),
        variables: Vec::new(),
        arrays: Vec::new(),
        cells: Vec::new(),
        nullable: None,
        loops: Vec::new(),
        is_wild: false,
        is_checked: false,
        nesting: 0,
    };
    fill(&mut generator);
    let Generator { func, globals, helpers, .. } = generator;
    let mut module = Module { globals, functions: std::iter::once(func).chain(helpers).collect() };
    restrict::restrict(&mut module, target);
    module
}

/// A way to go on, and how likely it is beside the others.
type Weighted<Generator, Made = ()> = (usize, fn(&mut Generator) -> Made);

/// A value that may be read here.
#[derive(Clone, Copy)]
struct Known {
    tree: ExprId,
    /// The depth of the innermost loop in which it changes; 0 for none.
    varies_at: usize,
    /// It is small, so that it can index an array as it is.
    is_index: bool,
}

/// A loop that is being filled.
#[derive(Clone, Copy)]
struct OpenLoop {
    exit: BlockId,
    /// Where the next trip is prepared.
    latch: BlockId,
    counter: Reg,
    /// The counter's value on the first trip.
    start: ExprId,
}

struct Generator<'a> {
    random: Random,
    target: &'a Target,
    func: Function,
    globals: Globals,
    helpers: Vec<Function>,
    /// Where instructions go.
    block: BlockId,
    pointer: Mode,
    ints: Vec<Mode>,
    floats: Vec<Mode>,
    has_lanes: bool,
    /// What is in scope; it shrinks again at the end of each branch and loop.
    known: Vec<Known>,
    /// The registers that any statement may set.
    variables: Vec<Reg>,
    arrays: Vec<Array>,
    /// Memory at fixed addresses.
    cells: Vec<Array>,
    /// A pointer argument that may be null.
    nullable: Option<Reg>,
    loops: Vec<OpenLoop>,
    /// Whether to go beyond what tidy C does.
    is_wild: bool,
    /// Whether loops have the checks of a safe language.
    is_checked: bool,
    /// How many branches and loops are open.
    nesting: usize,
}

impl Generator<'_> {
    fn function(&mut self) {
        // Lanes would crowd out the other statements if every case had them.
        self.has_lanes = self.random.percent(if self.has_lanes { 60 } else { 10 })
            && self.target.takes_lanes()
            && !self.floats.is_empty();
        self.declare_scalars();
        self.declare_memory();
        self.declare_variables();
        for _ in 0..self.random.between(2, 4) {
            self.is_wild = self.random.percent(45);
            self.is_checked = self.random.percent(12);
            if self.random.percent(25) {
                self.statement();
            }
            self.any_loop();
        }
        if self.random.percent(15) {
            self.collected_loop();
        }
        if self.random.percent(25) {
            self.module_call();
        }
        if self.random.percent(50) {
            self.filter_loop();
        }
        if self.random.percent(50) {
            let bound = self.extent(Mode::I32);
            self.simple_loop(|_| bound, |generator, _| generator.map_element());
        }
        if self.random.percent(40) {
            self.idiom();
        }
        self.finish();
    }

    fn declare_scalars(&mut self) {
        let wide = self.pointer;
        let narrow = self.random.pick(&self.ints);
        for (name, mode) in [("n", Mode::I32), ("m", Mode::I32), ("k", Mode::I32), ("w", wide), ("c", narrow)] {
            self.scalar_param(mode, name);
        }
        if !self.floats.is_empty() {
            let mode = self.random.pick(&self.floats);
            self.scalar_param(mode, "x");
        }
    }

    fn param(&mut self, mode: Mode, name: &str) -> Reg {
        let reg = self.func.named_reg(mode, name);
        self.func.signature.params.push(Param::new(reg));
        reg
    }

    fn scalar_param(&mut self, mode: Mode, name: &str) {
        let reg = self.param(mode, name);
        self.known.push(Known { tree: self.func.reg(reg), varies_at: 0, is_index: mode == Mode::I32 });
    }

    fn declare_variables(&mut self) {
        let mut modes = vec![Mode::I32, Mode::I32, self.random.pick(&self.ints)];
        if self.random.percent(20) {
            // Enough to run out of registers.
            modes.extend((0..self.random.below(10)).map(|_| Mode::I32));
        }
        modes.extend(self.floats.iter().filter(|_| self.random.percent(45)));
        if self.has_lanes {
            self.scalar_param(Mode::V4F32, "u");
            self.scalar_param(Mode::V4F32, "t");
            modes.extend([Mode::V4F32; 3]);
        }
        let uses_hard_registers = self.random.percent(25);
        for (index, mode) in modes.into_iter().enumerate() {
            let hard = if uses_hard_registers && self.random.percent(50) { self.hard_register(mode) } else { None };
            let reg = hard.unwrap_or_else(|| self.func.named_reg(mode, &format!("v{index}")));
            let first = self.leaf(mode, usize::MAX);
            self.set(reg, first);
            self.variables.push(reg);
            self.known.push(Known { tree: self.func.reg(reg), varies_at: DEEPEST_NEST + 1, is_index: false });
        }
    }

    /// A hard register that the function does not have yet.
    fn hard_register(&mut self, mode: Mode) -> Option<Reg> {
        let target = self.target;
        let names = target.classes()[target.class_of(mode)?].register_names();
        let is_free = |name: &&str| {
            self.func.find_hard_reg(name).is_none() && target.hard_register(name).is_some_and(|hard| !hard.reserved)
        };
        // A target with a backend allocates its own registers.
        let names: Vec<&str> = names.filter(is_free).collect();
        (target.abi().is_none() && !names.is_empty()).then(|| self.func.hard_reg(mode, self.random.pick(&names)))
    }

    /// Shows most variables to the caller.
    fn finish(&mut self) {
        let mut offset = 0;
        let out = self.datum("out", Data::zeroed(16 * self.variables.len() as u64, 16));
        for reg in self.variables.clone().into_iter().skip(1) {
            if self.random.percent(85) {
                let base = self.func.symbol_address(self.pointer, out);
                let address = self.func.with_offset(base, offset);
                self.store(address, Mem::default(), self.func.reg(reg));
            }
            offset += 16;
        }
        self.leave();
        self.func.signature.results = vec![(Mode::I32, Default::default())];
    }

    fn leave(&mut self) {
        self.push(InstKind::Return([self.func.reg(self.variables[0])].into()));
    }

    fn datum(&mut self, name: &str, data: Data) -> SymbolId {
        let mut symbol = Symbol::new(name, SymbolKind::Data(data));
        symbol.linkage = if name == "out" { Linkage::Global } else { Linkage::Internal };
        self.globals.declare(symbol)
    }

    fn depth(&self) -> usize {
        self.loops.len()
    }

    fn push(&mut self, inst: impl Into<Inst>) {
        self.func.push(self.block, inst.into());
    }

    fn set(&mut self, reg: Reg, tree: ExprId) {
        self.push(Inst::set(reg, tree));
    }

    /// A fresh register that holds the tree's value.
    fn compute(&mut self, tree: ExprId) -> ExprId {
        let reg = self.func.new_reg(self.func[tree].mode);
        self.set(reg, tree);
        self.func.reg(reg)
    }

    fn store(&mut self, address: ExprId, mem: Mem, value: ExprId) {
        let mem = self.func.intern_mem(mem);
        self.push(Inst::store(address, mem, value));
    }

    fn call(&mut self, name: &str, arguments: &[ExprId], results: &[Reg], effects: Effects) {
        let symbol = self.globals.declare(Symbol::new(name, SymbolKind::Function));
        let callee = self.func.symbol_address(self.pointer, symbol);
        self.push(InstKind::Call(Box::new(Call::new(callee, arguments, results, effects))));
    }

    /// Ends the current block with a jump to `target`, and goes on in `next`.
    fn jump(&mut self, target: BlockId, next: BlockId) {
        self.push(Inst::jump(target));
        self.block = next;
    }

    /// Goes to `target` if the condition holds, and on in a new block if not.
    fn leave_if(&mut self, condition: ExprId, target: BlockId) {
        let next = self.func.new_block();
        self.branch(condition, target, next);
        self.block = next;
    }

    /// A branch in any of its spellings.
    fn branch(&mut self, condition: ExprId, then: BlockId, otherwise: BlockId) {
        let mut expr = self.func[condition];
        let inst = match expr.op {
            Op::Cmp(cond) if self.random.percent(30) => {
                expr.op = Op::Cmp(cond.inverse());
                Inst::branch(self.func.intern(expr), otherwise, then)
            }
            Op::Cmp(cond) if self.random.percent(10) => {
                expr.op = Op::Cmp(cond.swapped());
                expr.operands_mut().reverse();
                Inst::branch(self.func.intern(expr), then, otherwise)
            }
            _ if self.random.percent(10) => Inst::branch(self.compute(condition), then, otherwise),
            _ => Inst::branch(condition, then, otherwise),
        };
        self.push(inst);
    }

    /// Runs `fill` one level deeper; what it brings into scope leaves it again.
    fn scoped(&mut self, fill: impl FnOnce(&mut Self)) {
        let (known, arrays) = (self.known.len(), self.arrays.len());
        self.nesting += 1;
        fill(self);
        self.nesting -= 1;
        self.known.truncate(known);
        self.arrays.truncate(arrays);
    }

    fn when(&mut self, condition: ExprId, fill: impl FnOnce(&mut Self)) {
        let [then, join] = [(); 2].map(|()| self.func.new_block());
        self.branch(condition, then, join);
        self.block = then;
        self.scoped(fill);
        self.jump(join, join);
    }

    /// Runs one of the choices.
    fn choose(&mut self, choices: &[Weighted<Self>]) {
        self.weighted(choices)(self);
    }

    /// One of the choices, each as often as its weight says.
    fn weighted<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let mut left = self.random.below(choices.iter().map(|choice| choice.0).sum());
        for &(weight, choice) in choices {
            if left < weight {
                return choice;
            }
            left -= weight;
        }
        unreachable!("the draw is below the sum of the weights")
    }
}
