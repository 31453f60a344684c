//! Picks the first alternative of the constraints that every operand can meet, and in it the best form of each.
//!
//! This waits for the backend because an operand may become a constant only by inlining.

use regalloc2::{PReg, PRegSet, RegClass, VReg};

use super::{Code, Form, Operand, dialect};
use crate::backend::lower::Lowering;
use crate::backend::registers::{WORD, class_of};
use crate::backend::{Refusal, Unit};
use crate::dataflow::Def;
use crate::rtl::{Constraint, Constraints, ExprId, Fragment, InstId, Mode, Op, Opaque, Role, SymbolId};

/// How many definitions are followed in search of a constant.
const MOST_STEPS: u32 = 4;

/// What is known of an input at link time.
#[derive(Clone, Copy)]
enum Known {
    Integer(i64),
    Symbol(SymbolId, i64),
}

/// What an operand stands for.
#[derive(Clone, Copy)]
enum Source {
    Input(ExprId),
    Result(VReg),
    Label(usize),
}

/// The register with this name, if the code around assembly can do without it for a moment.
fn register_named(unit: &Unit<'_>, name: &str) -> Option<PReg> {
    let registers = &unit.registers;
    let register = registers.named(unit.target, &(dialect(unit).register)(&name.to_ascii_lowercase())?)?;
    let is_spare = register == registers.scratch || Some(register) == registers.link;
    (is_spare || (registers.volatile | registers.preserved).contains(register)).then_some(register)
}

pub(super) fn clobbers(unit: &Unit<'_>, names: &[&str]) -> Result<PRegSet, Refusal> {
    let is_tracked = |name: &&&str| !matches!(**name, "memory" | "cc") && !(dialect(unit).is_untracked)(name);
    let find = |name: &&str| {
        register_named(unit, name)
            .ok_or_else(|| format!("clobbers {name:?}, which is no register that can be given up"))
    };
    names.iter().filter(is_tracked).map(find).collect()
}

/// What a code means, which for some is several things.
fn meanings(unit: &Unit<'_>, code: &str) -> Vec<Code> {
    let (any_integer, register) = (Code::Integer(|_| true), Code::Register(RegClass::Int));
    match code {
        _ if let Some(own) = (dialect(unit).code)(code) => vec![own],
        "r" | "p" => vec![register],
        "m" | "o" | "V" | "<" | ">" => vec![Code::Memory],
        "n" => vec![any_integer],
        "s" => vec![Code::Symbol],
        "i" => vec![any_integer, Code::Symbol],
        "g" => vec![any_integer, Code::Symbol, register, Code::Memory],
        "X" => vec![any_integer, Code::Symbol, register, Code::Register(RegClass::Float), Code::Memory],
        _ => Vec::new(),
    }
}

impl Lowering<'_> {
    pub(super) fn choose_operands(
        &mut self,
        id: InstId,
        opaque: &Opaque,
        constraints: &Constraints<'_>,
        fragments: &[Fragment<'_>],
        pool: &[PReg],
    ) -> Result<Vec<Operand>, Refusal> {
        let mut results = self.values.outputs(id).map(|value| self.vreg(value)).collect::<Vec<_>>().into_iter();
        let (mut inputs, mut labels) = (opaque.inputs.iter(), 1..);
        let source_of = |constraint: &Constraint<'_>| match constraint.role {
            Role::Result => results.next().map(Source::Result),
            Role::Label => labels.next().map(Source::Label),
            _ => inputs.next().copied().map(Source::Input),
        };
        let sources: Option<Vec<Source>> = constraints.operands.iter().map(source_of).collect();
        let sources = sources.ok_or("has too few operands")?;

        let attempt = |alternative: usize| -> Result<Vec<Operand>, Refusal> {
            let each = constraints.operands.iter().zip(&sources);
            each.map(|(constraint, &source)| self.choose(id, constraint, alternative, source, pool)).collect()
        };
        let mut operands = match (0..constraints.alternatives()).find_map(|alternative| attempt(alternative).ok()) {
            Some(operands) => operands,
            None => attempt(0)?,
        };
        for (index, &source) in sources.iter().enumerate() {
            let (Source::Input(tree), Form::Register | Form::Pointer) = (source, operands[index].form) else {
                continue;
            };
            operands[index].value = Some(self.leaf(id, tree)?);
            // Memory that is both read and written is two operands, and one register serves both.
            let is_same_memory = |&other: &usize| {
                operands[other].form == Form::Pointer && matches!(sources[other], Source::Input(it) if it == tree)
            };
            if operands[index].form == Form::Pointer {
                operands[index].shares = (0..index).find(is_same_memory);
            }
            if let Some(shared) = operands[index].shares {
                let is_taken = operands[..index].iter().any(|other| other.shares == Some(shared));
                if shared >= index
                    || operands[index].form != operands[shared].form
                    || operands[shared].is_result && is_taken
                {
                    return Err(format!("ties operand {index} to one that is no register of its own"));
                }
                operands[shared].is_exclusive |= operands[index].is_exclusive;
                operands[index].candidates = operands[shared].candidates.clone();
            }
        }
        self.restrict_to_modifiers(&mut operands, fragments);
        if let Some(selector) = results.next() {
            let candidates = pool.iter().copied().filter(|register| register.class() == RegClass::Int).collect();
            operands.push(Operand {
                value: Some(selector),
                candidates,
                ..Operand::new(Form::Register, Mode::I32, true)
            });
        }
        Ok(operands)
    }

    fn restrict_to_modifiers(&self, operands: &mut [Operand], fragments: &[Fragment<'_>]) {
        for fragment in fragments {
            if let &Fragment::Operand(index, Some(modifier)) = fragment
                && let (Form::Register, Some(names)) =
                    (operands[index].form, (dialect(self.unit).restriction)(modifier))
            {
                let allowed: Vec<PReg> = names.split(' ').filter_map(|name| register_named(self.unit, name)).collect();
                for index in [index].into_iter().chain(operands[index].shares) {
                    operands[index].candidates.retain(|register| allowed.contains(register));
                }
            }
        }
    }

    /// The form of one operand. That of an input has no value yet.
    fn choose(
        &self,
        id: InstId,
        constraint: &Constraint<'_>,
        alternative: usize,
        source: Source,
        pool: &[PReg],
    ) -> Result<Operand, Refusal> {
        let (unit, codes) = (self.unit, constraint.codes(alternative));
        let (mode, known) = match source {
            Source::Label(number) => return Ok(Operand::new(Form::Label(number), Mode::I64, false)),
            Source::Input(tree) => (self.func[tree].mode, self.known(id, tree, MOST_STEPS)),
            Source::Result(result) => (self.code.modes[result.vreg()], None),
        };
        let allowed: Vec<Code> = codes.iter().flat_map(|code| meanings(unit, code)).collect();
        let unmet = |cause: &str| format!("has an operand whose constraint {:?} {cause}", constraint.text);
        let mut operand = Operand::new(Form::Register, mode, constraint.role == Role::Result);
        if let (Role::Memory { is_written }, Source::Input(address)) = (constraint.role, source) {
            if !allowed.iter().any(|code| matches!(code, Code::Memory)) {
                return Err(unmet("allows no kind of memory that is supported"));
            }
            operand.form = self.memory_form(address, known);
            operand.candidates.extend(pool.iter().filter(|register| register.class() == RegClass::Int));
            return Ok(Operand { is_exclusive: is_written, ..operand });
        }

        operand.candidates = candidates(unit, codes, &allowed, mode, pool);
        operand.shares = codes.iter().find_map(|code| code.parse().ok());
        let flag = allowed.iter().find_map(|code| if let Code::Flag(name) = *code { Some(name) } else { None });
        // No instruction could take a symbol in position-independent code, or a long constant, in place of a register.
        let needs_constant = operand.candidates.is_empty() || codes.contains(&"X");
        match (source, known) {
            (Source::Result(result), _) => {
                (operand.value, operand.is_exclusive) = (Some(result), constraint.is_early);
                operand.form = flag.map_or(Form::Register, Form::Flag);
            }
            _ if flag.is_some() => return Err(unmet("is only for outputs")),
            _ if operand.shares.is_some() => return Ok(operand),
            (_, Some(Known::Integer(value))) if needs_constant || i32::try_from(value).is_ok() => {
                let fits = |it: &i64| allowed.iter().any(|code| matches!(code, Code::Integer(test) if test(*it)));
                if let Some(value) = [value, mode.unsigned(value) as i64].into_iter().find(fits) {
                    return Ok(Operand::new(Form::Integer(value), mode, false));
                }
            }
            (_, Some(Known::Symbol(symbol, offset)))
                if needs_constant && allowed.iter().any(|it| matches!(it, Code::Symbol)) =>
            {
                return Ok(Operand::new(Form::Symbol(symbol, offset), mode, false));
            }
            _ => {}
        }
        if !operand.candidates.is_empty() {
            Ok(operand)
        } else if allowed.iter().any(|code| matches!(code, Code::Integer(_) | Code::Symbol)) {
            Err(unmet(if known.is_some() { "does not allow its constant" } else { "needs a constant" }))
        } else {
            Err(unmet(&format!("is not supported for a value of mode {mode}")))
        }
    }

    fn memory_form(&self, address: ExprId, known: Option<Known>) -> Form {
        let is_direct = |symbol: SymbolId| self.unit.globals[symbol].is_near();
        match (self.func[address].op, known) {
            _ if !dialect(self.unit).has_direct_addresses => Form::Pointer,
            (Op::Slot(slot), _) => Form::Slot(slot),
            (_, Some(Known::Symbol(symbol, offset))) if is_direct(symbol) => Form::Global(symbol, offset),
            _ => Form::Pointer,
        }
    }

    /// Passes may have put a constant, or the symbol of a sum, in a register.
    fn known(&self, id: InstId, tree: ExprId, steps: u32) -> Option<Known> {
        let (func, chains) = (self.func, self.values.chains);
        let (base, offset) = func.split_offset(tree);
        let known = match func[base].op {
            Op::Int(value) => Known::Integer(value),
            Op::Symbol(symbol) if !self.unit.globals[symbol].thread_local => Known::Symbol(symbol, 0),
            Op::Reg(reg) => {
                let Def::Inst(definition) = chains[chains.value_read(id, reg)?].def else { return None };
                let (_, src) = func[definition].as_set().filter(|set| set.0 == reg)?;
                self.known(definition, src, steps.checked_sub(1)?)?
            }
            _ => return None,
        };
        Some(match known {
            Known::Integer(value) if offset == 0 => Known::Integer(value),
            Known::Integer(value) => Known::Integer(func[tree].mode.wrap(value.wrapping_add(offset))),
            Known::Symbol(symbol, earlier) => Known::Symbol(symbol, earlier.wrapping_add(offset)),
        })
    }
}

/// The registers that some code allows. They are of the value's own class if any is.
fn candidates(unit: &Unit<'_>, codes: &[&str], allowed: &[Code], mode: Mode, pool: &[PReg]) -> Vec<PReg> {
    let mut set = PRegSet::empty();
    for code in allowed {
        match *code {
            Code::Register(class) => set.union_from(pool.iter().copied().filter(|it| it.class() == class).collect()),
            Code::Flag(_) => set.union_from(pool.iter().copied().filter(|it| it.class() == RegClass::Int).collect()),
            Code::Among(names) => set.union_from(names.split(' ').filter_map(|it| register_named(unit, it)).collect()),
            _ => {}
        }
    }
    let mut found: Vec<PReg> = pool.iter().copied().filter(|&register| set.contains(register)).collect();
    let by_name = codes.iter().filter(|code| (dialect(unit).code)(code).is_none());
    found.extend(by_name.filter_map(|code| register_named(unit, code.strip_prefix('{')?.strip_suffix('}')?)));
    let is_own = |register: &PReg| register.class() == class_of(mode);
    if found.iter().any(is_own) || u64::from(mode.bytes()) > WORD {
        found.retain(is_own);
    }
    found
}

impl Operand {
    fn new(form: Form, mode: Mode, is_result: bool) -> Operand {
        let (value, candidates, shares, shown_in) = (None, Vec::new(), None, None);
        Operand { form, mode, is_result, value, candidates, is_exclusive: false, shares, allocated: 0, shown_in }
    }
}
