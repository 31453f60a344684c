//! For a backend of your own: the pattern that a selected instruction matches.
//!
//! [`Target::selection`] gives its operands, with the constraints that a register allocator needs, and its template
//! with the holes resolved. An emitter then has no tree to match.
//!
//! ```
//! use loophoist::rtl;
//! use loophoist::target::Target;
//! use loophoist::target::selection::{Constraint, OperandKind, Part};
//!
//! let module = rtl::parse("rtl 1\nfunction @f(%a:i32) -> i32 {\n  %b = xor %a, 12\n  return %b\n}")?;
//! let (func, target) = (&module.functions[0], Target::builtin("x86_64")?);
//! let first = func[func.entry()].insts[0];
//! let selection = target.selection(func, &module.globals, &func[first]).ok_or("no pattern")?;
//! assert_eq!(selection.shape(), "xor(a:tied, b:rmi)");
//!
//! let result = selection.operand('d').ok_or("no result")?;
//! assert!(matches!(result.kind, OperandKind::Output { constraint: Constraint::Tied('a'), .. }));
//!
//! let spell = |part: &Part<'_>| match part {
//!     Part::Text(text) => text.to_string(),
//!     Part::Number(number) => number.to_string(),
//!     _ => "%eax".to_string(),
//! };
//! assert_eq!(selection.instructions()[0].iter().map(spell).collect::<String>(), "xorl $12, %eax");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod parts;

use std::fmt;

pub use self::parts::Part;
use super::cost::{Exact, pair_of};
use super::matcher::{Binding, Matcher, Role};
use super::pattern::{Place, Rule};
use super::template::RESULTS;
use super::{Cost, HardRegister, Target};
use crate::rtl::{BlockId, Dest, ExprId, Function, Globals, Inst, InstKind, Mode, Reg};

/// A pattern, or an alternative of a form, with what each of its letters stands for.
#[derive(Clone)]
pub struct Selection<'a> {
    target: &'a Target,
    func: &'a Function,
    rule: &'a Rule,
    operands: Vec<Operand<'a>>,
    /// Those of a branch.
    sides: Option<[BlockId; 2]>,
}

/// What a letter of a pattern stands for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operand<'a> {
    /// The letter. The results are `d` and `e`.
    pub name: char,
    /// The mode of its value.
    pub mode: Mode,
    /// What it is.
    pub kind: OperandKind<'a>,
}

/// What an operand is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OperandKind<'a> {
    /// A value that is read from a register.
    Input {
        /// A register of the RTL. For an opaque instruction it may be a constant or an address, to be loaded first.
        tree: ExprId,
        /// Where it must be.
        constraint: Constraint,
    },
    /// A register that is written.
    Output {
        /// That of the RTL.
        reg: Reg,
        /// Where it must be.
        constraint: Constraint,
    },
    /// A register that the template needs for itself, apart from those of all other operands.
    Temporary(Constraint),
    /// A constant that is a part of the instruction.
    Constant(ExprId),
    /// An address that is a part of the instruction.
    Address {
        /// A symbol, a stack slot or a pool.
        base: ExprId,
        /// What is added to it.
        addend: i32,
    },
    /// An alternative of a form, which has operands of its own.
    Form(Selection<'a>),
}

/// Where a register operand must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Constraint {
    /// In any register of the class that holds its mode.
    Register,
    /// There, or in its spill slot.
    Spillable,
    /// In the same register as the operand with this letter. One of the two is an input and one an output.
    Tied(char),
    /// In this register.
    Fixed(HardRegister),
}

/// Selected instructions.
impl Target {
    /// The cheapest pattern that matches an instruction as it stands. After `select`, only these have none:
    /// copies of registers, jumps, calls, returns, operations on the frame, instructions on four lanes, and opaque
    /// instructions that the target has no pattern for.
    ///
    /// Where functions have CPUs of their own, ask the target that [`Target::for_function`] gives.
    pub fn selection<'a>(&'a self, func: &'a Function, globals: &Globals, inst: &Inst) -> Option<Selection<'a>> {
        let by_actions = |actions: &[_]| {
            let view = Exact { func, globals };
            let mut matcher = Matcher::new(&self.grammar, &view, actions);
            matcher.run().map(|(id, _)| (id, matcher.bindings))
        };
        let (id, bindings) = match &inst.kind {
            _ if Target::has_lanes(func, inst) => return None,
            InstKind::Opaque(opaque) => self.match_opaque(func, globals, opaque)?,
            InstKind::Parallel(sets) => by_actions(&pair_of(sets)?)?,
            _ => by_actions(&[inst.action()?])?,
        };
        let mut results = Vec::new();
        inst.for_each_dest(|dest| results.extend(if let Dest::Reg(reg) = dest { Some(reg) } else { None }));
        let last_result = RESULTS[results.len().saturating_sub(1)].into();
        let mut selection = Selection::new(self, func, self.grammar.rule(id), &bindings, last_result)?;
        selection.add_results(&results, last_result)?;
        selection.add_temporaries()?;
        if let InstKind::Branch { targets, .. } = inst.kind {
            selection.sides = Some(targets);
        }
        Some(selection)
    }
}

impl<'a> Selection<'a> {
    /// The pattern's shape as the target file has it, with its families filled in and without its notes.
    pub fn shape(&self) -> &'a str {
        &self.rule.shape
    }

    /// The pattern's cost and those of its forms.
    pub fn cost(&self) -> Cost {
        self.forms().fold(self.rule.cost, |sum, form| sum + form.cost())
    }

    /// The operands in the order of the shape, then the results, then the temporaries. One that the shape repeats is
    /// listed once.
    pub fn operands(&self) -> &[Operand<'a>] {
        &self.operands
    }

    /// The operand, result or temporary with this letter.
    pub fn operand(&self, name: char) -> Option<&Operand<'a>> {
        self.operands.iter().find(|operand| operand.name == name)
    }

    /// All that a register allocator must place: the inputs, those within forms too, the outputs and the temporaries.
    pub fn registers(&self) -> Vec<&Operand<'a>> {
        let mut registers = Vec::new();
        for operand in &self.operands {
            match &operand.kind {
                OperandKind::Form(form) => registers.extend(form.registers()),
                OperandKind::Constant(_) | OperandKind::Address { .. } => {}
                _ => registers.push(operand),
            }
        }
        registers
    }

    /// The registers that the pattern and its forms destroy.
    pub fn clobbers(&self) -> Vec<HardRegister> {
        let mut clobbers = self.rule.notes.clobbers.clone();
        for register in self.forms().flat_map(Selection::clobbers) {
            if !clobbers.contains(&register) {
                clobbers.push(register);
            }
        }
        clobbers
    }

    /// Whether a result is written before the last input is read, so that only a tied input may share its register.
    pub fn writes_early(&self) -> bool {
        self.rule.notes.early
    }

    /// Whether the template is the name of a library function, to be called with the inputs.
    pub fn is_call(&self) -> bool {
        self.rule.notes.call
    }

    fn forms(&self) -> impl DoubleEndedIterator<Item = &Selection<'a>> {
        self.operands.iter().filter_map(|each| if let OperandKind::Form(form) = &each.kind { Some(form) } else { None })
    }

    fn new(
        target: &'a Target,
        func: &'a Function,
        rule: &'a Rule,
        mut bindings: &[Binding],
        last_result: char,
    ) -> Option<Selection<'a>> {
        let mut this = Selection { target, func, rule, operands: Vec::new(), sides: None };
        while let Some(&Binding { name, role, tree, .. }) = bindings.split_off_first() {
            let mode = func[tree].mode;
            let kind = match role {
                Role::Register(Place::Tied) => OperandKind::Input { tree, constraint: Constraint::Tied(last_result) },
                Role::Register(place) => OperandKind::Input { tree, constraint: this.constraint(place, mode)? },
                Role::Constant => OperandKind::Constant(tree),
                Role::Address(addend) => OperandKind::Address { base: tree, addend },
                Role::Form { rule, len } => {
                    let own = bindings.split_off(..usize::from(len))?;
                    OperandKind::Form(Selection::new(target, func, target.grammar.rule(rule), own, last_result)?)
                }
                Role::Unfolded | Role::Same(_) => continue,
            };
            this.operands.push(Operand { name: name.into(), mode, kind });
        }
        Some(this)
    }

    fn add_results(&mut self, results: &[Reg], last_result: char) -> Option<()> {
        let is_tied =
            |each: &&Operand<'_>| matches!(each.kind, OperandKind::Input { constraint: Constraint::Tied(_), .. });
        let tied = self.operands.iter().find(is_tied).map(|input| input.name);
        for ((&reg, name), fixed) in results.iter().zip(RESULTS.map(char::from)).zip(self.rule.notes.results()) {
            let mode = self.func[reg].mode();
            let constraint = match tied {
                Some(input) if name == last_result => Constraint::Tied(input),
                _ => self.constraint(fixed.map_or(Place::Register, Place::Fixed), mode)?,
            };
            self.operands.push(Operand { name, mode, kind: OperandKind::Output { reg, constraint } });
        }
        Some(())
    }

    fn add_temporaries(&mut self) -> Option<()> {
        for temporary in &self.rule.notes.temporaries {
            let model = temporary.like.and_then(|name| self.operand(name.into()));
            let mode = model.map_or(temporary.mode, |operand| operand.mode);
            let kind = OperandKind::Temporary(self.constraint(temporary.place, mode)?);
            self.operands.push(Operand { name: temporary.name.into(), mode, kind });
        }
        Some(())
    }

    /// For a place that is not tied.
    fn constraint(&self, place: Place, mode: Mode) -> Option<Constraint> {
        match place {
            Place::Fixed(index) => self.target.register_at(mode, index).map(Constraint::Fixed),
            Place::Anywhere => Some(Constraint::Spillable),
            Place::Register | Place::Tied => Some(Constraint::Register),
        }
    }
}

impl fmt::Debug for Selection<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Selection").field("shape", &self.shape()).field("operands", &self.operands).finish()
    }
}
