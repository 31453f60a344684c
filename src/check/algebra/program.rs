//! Evaluates a function of one block, much faster than a call of the interpreter would.
//!
//! The operations are the interpreter's own, `evaluate` and `by_elements`. Only the spread of poison is stated again
//! here, and a test holds it to the interpreter. A load gives its address, so that addresses can be compared.

use crate::rtl::{
    Evaluated, ExprId, Flags, Function, HashMap, InstKind, Mode, Op, Reg, ScalarCode, by_elements, evaluate,
};

/// Bits, or poison.
pub(super) type Cell = Option<u64>;

/// Sets the cell with its own index, from earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Input,
    Constant(u64),
    Apply { op: Op, flags: Flags, modes: [Mode; 2], operands: [usize; 3], arity: usize },
    Require { value: usize, checked: (Mode, usize), bias: u64, bound: u64 },
}

/// What a function's result needs, and its divisions. Two that differ only in dead code or names are equal.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Program {
    /// Those for the elements of the parameters come first.
    steps: Vec<Step>,
    /// The cell of each element of the result.
    pub(super) results: Vec<usize>,
    pub(super) mode: Mode,
    /// Of the operation that gives the result.
    pub(super) flags: Flags,
    pub(super) is_precise: bool,
}

struct Translator<'a> {
    func: &'a Function,
    definitions: HashMap<Reg, ExprId>,
    cells: HashMap<ExprId, Vec<usize>>,
    steps: Vec<Step>,
}

impl Program {
    pub(super) fn new(func: &Function) -> Program {
        let mut this =
            Translator { func, definitions: HashMap::default(), cells: HashMap::default(), steps: Vec::new() };
        for param in &func.signature.params {
            let cells = (0..func[param.reg].mode().count()).map(|_| this.push(Step::Input)).collect();
            this.cells.insert(func.reg(param.reg), cells);
        }
        let mut is_precise = false;
        for &id in &func[func.entry()].insts {
            if let InstKind::Return(values) = &func[id].kind {
                let (results, mode) = (this.tree(values[0]), func[values[0]].mode);
                let source = func.as_reg(values[0]).and_then(|reg| this.definitions.get(&reg));
                let flags = source.map_or(Flags::NONE, |&tree| func[tree].flags);
                return Program { steps: this.steps, results, mode, flags, is_precise };
            }
            let (reg, src) = func[id].as_set().expect("a case only sets registers");
            assert!(this.definitions.insert(reg, src).is_none(), "a case sets each register once");
            is_precise |= func[id].precise;
            if func.has_unsafe_division(src) {
                this.tree(src);
            }
        }
        panic!("a case is one block")
    }

    /// Room for a run.
    pub(super) fn cells(&self) -> Vec<Cell> {
        vec![None; self.steps.len()]
    }

    /// Returns whether it ran without an error. Frozen poison gets a value that depends on `salt`.
    pub(super) fn run(&self, inputs: &[Cell], cells: &mut [Cell], salt: usize) -> bool {
        let steps = &self.steps[..];
        let mut index = 0;
        while index < steps.len() {
            cells[index] = match steps[index] {
                Step::Input => inputs[index],
                Step::Constant(bits) => Some(bits),
                Step::Require { value, checked: (mode, checked), bias, bound } => {
                    let is_in_range = cells[checked].is_some_and(|bits| bits.wrapping_add(bias) & mode.mask() < bound);
                    if is_in_range { cells[value] } else { None }
                }
                Step::Apply { op, flags, modes: [mode, from], operands: [a, b, c], arity } => {
                    let result = match (op, cells[a], cells[b], cells[c]) {
                        (Op::Load(_), address, ..) => address.map_or(Evaluated::Error, Evaluated::Value),
                        (_, Some(a), Some(b), Some(c)) => evaluate(op, flags, mode, from, &[a, b, c][..arity]),
                        (Op::Select, Some(0), _, Some(picked)) | (Op::Select, Some(1..), Some(picked), _) => {
                            evaluate(op, flags, mode, from, &[1, picked, picked])
                        }
                        (Op::Freeze, ..) => {
                            let mixed = ((salt + index) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                            Evaluated::Value(mixed.rotate_left(32) & mode.mask())
                        }
                        (_, _, None | Some(0), _) if op.is_division() => Evaluated::Error,
                        (Op::SDiv | Op::SRem, _, Some(divisor), _) if divisor == mode.mask() => Evaluated::Error,
                        _ => Evaluated::Poison,
                    };
                    match result {
                        Evaluated::Value(bits) => Some(bits),
                        Evaluated::Poison => None,
                        Evaluated::Error => return false,
                    }
                }
            };
            index += 1;
        }
        true
    }
}

impl Translator<'_> {
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// The cell of each element.
    fn tree(&mut self, tree: ExprId) -> Vec<usize> {
        if let Some(cells) = self.cells.get(&tree) {
            return cells.clone();
        }
        let (func, expr) = (self.func, self.func[tree]);
        let cells = match (expr.op, func.as_elements(tree)) {
            (_, Some(elements)) => elements.into_iter().map(|bits| self.push(Step::Constant(bits))).collect(),
            (Op::Int(value), _) => vec![self.push(Step::Constant(expr.mode.unsigned(value)))],
            (Op::Float(bits), _) => vec![self.push(Step::Constant(bits))],
            (Op::Reg(reg), _) => self.tree(self.definitions[&reg]),
            (op, _) => {
                let operands: Vec<Vec<usize>> = expr.operands().iter().map(|&operand| self.tree(operand)).collect();
                let modes = [expr.mode, func[expr.operand(0)].mode];
                if modes[0].is_simd() || modes[1].is_simd() {
                    by_elements(self, op, expr.flags, modes, &operands)
                } else {
                    vec![self.apply(op, expr.flags, modes, &operands.concat())]
                }
            }
        };
        self.cells.insert(tree, cells.clone());
        cells
    }
}

impl ScalarCode for Translator<'_> {
    type Value = usize;

    fn constant(&mut self, _: Mode, bits: u64) -> usize {
        self.push(Step::Constant(bits))
    }

    fn known(&self, value: usize) -> Option<u64> {
        if let Step::Constant(bits) = self.steps[value] { Some(bits) } else { None }
    }

    fn apply(&mut self, op: Op, flags: Flags, modes: [Mode; 2], operands: &[usize]) -> usize {
        let padded = [0, 1, 2].map(|index| operands[index % operands.len()]);
        self.push(Step::Apply { op, flags, modes, operands: padded, arity: operands.len() })
    }

    fn require(&mut self, value: usize, checked: (Mode, usize), bias: u64, bound: u64) -> usize {
        self.push(Step::Require { value, checked, bias, bound })
    }
}

#[test]
fn it_agrees_with_the_interpreter() {
    use super::{Inputs, Random, Shape};
    use crate::interp::{self, Interpreter, Value};
    use crate::rtl::Module;

    let (target, mut random, mut row, mut poisoned) = (super::builtin("x86_64"), Random::new(1, 0), Vec::new(), 0);
    let operations = Shape::operations(&[Mode::I8, Mode::I32, Mode::F32, Mode::I32X2, Mode::I16X4]);
    for operation in operations.iter().filter(|operation| operation.op != Op::Freeze) {
        let shape = Shape::of_operation(operation, None);
        let constants = vec![1; shape.hole_modes().len()];
        // The interpreter passes over the promises of a `select`.
        let func = shape.case(&constants, if operation.op == Op::Select { 0 } else { u32::MAX });
        let (program, inputs) = (Program::new(&func), Inputs::new(&func, &constants, &mut random));
        let modes: Vec<Mode> = func.signature.params.iter().map(|param| func[param.reg].mode()).collect();
        let module = Module { globals: shape.globals.clone(), functions: vec![func] };
        let mut interpreter = Interpreter::new(&module, &target, interp::Options::default()).unwrap();
        for _ in 0..60 {
            inputs.fill(random.below(inputs.rows()), &mut row, &mut random);
            row.iter_mut().filter(|_| random.percent(15)).for_each(|cell| *cell = None);
            let (mut cells, mut elements) = (program.cells(), row.iter());
            let arguments: Vec<Value> =
                modes.iter().map(|&mode| Value::from_lanes(mode, |_| *elements.next().unwrap())).collect();
            let ran = program.run(&row, &mut cells, 0);
            let ours = ran.then(|| Value::from_lanes(program.mode, |lane| cells[program.results[usize::from(lane)]]));
            let theirs = interpreter.call("f", &arguments).ok().map(|results| results[0]);
            assert_eq!(ours, theirs, "on {row:x?} in\n{module}");
            poisoned += usize::from(ours.is_some_and(Value::is_poison));
        }
    }
    assert!(poisoned > 1000);
}
