//! The source's words for what an instruction reads, writes or computes, such as `p->width` or
//! `a[i + 1]`, rebuilt from debug information. They are for people only.

use std::rc::Rc;

use super::intrinsic::Intrinsic;
use super::metadata::Node;
use super::source_types::{self, Shape, SourceType};
use super::syntax::{Body, Instruction, Local, Opcode, Operand, Value};
use super::types::Ty;
use super::unit::Unit;
use crate::rtl::{Cond, IdMap, Op};

/// How many operations deep a description goes.
const MAX_DEPTH: u32 = 5;
/// How many steps of address arithmetic, and how many levels of members, are followed.
const MAX_STEPS: usize = 12;
const MAX_LENGTH: usize = 80;
const UNKNOWN: &str = "...";

#[derive(Clone, Copy)]
struct Variable<'a> {
    name: &'a str,
    ty: Option<Node>,
    is_address: bool,
}

/// The variables of one function.
#[derive(Default)]
pub(super) struct Variables<'a>(IdMap<Local, Option<Variable<'a>>>);

impl<'a> Variables<'a> {
    pub fn new(body: &Body, unit: &Unit<'a>) -> Variables<'a> {
        let mut variables = Variables::default();
        for note in &body.variables {
            if variables.0[note.local].is_none() {
                let found = source_types::variable(&unit.metadata, note.variable);
                variables.0[note.local] = found.map(|(name, ty)| Variable { name, ty, is_address: note.is_address });
            }
        }
        variables
    }

    pub fn name(&self, local: Local) -> Option<&'a str> {
        self.0[local].map(|variable| variable.name)
    }
}

struct Words {
    text: String,
    ty: Option<Node>,
}

/// What an address adds to the start of the object described so far.
struct Displacement {
    offset: i64,
    /// Indices, with their scales.
    terms: Vec<(Operand, i64)>,
}

pub(super) struct Describer<'d, 'a> {
    pub body: &'d Body<'a>,
    pub variables: &'d Variables<'a>,
    pub unit: &'d mut Unit<'a>,
}

impl Describer<'_, '_> {
    pub fn subject(&mut self, instruction: &Instruction) -> Option<String> {
        // A long description is tried again with less of its depth.
        for depth in (1..=MAX_DEPTH).rev() {
            let words = match (instruction.opcode, self.body.operands_of(instruction)) {
                (Opcode::Store(_), &[_, pointer]) => self.place(pointer, depth),
                (Opcode::Branch, &[tested, _, _]) | (Opcode::Switch, &[tested, ..]) => self.value(tested, depth),
                _ => self.computed(instruction, depth),
            };
            match words {
                Some(words) if words.text.len() <= MAX_LENGTH => return Some(words.text),
                Some(_) => {}
                None => break,
            }
        }
        self.variables.name(instruction.result?).map(str::to_owned)
    }

    fn source_type(&mut self, node: Option<Node>) -> Rc<SourceType> {
        self.unit.source_types.get(&self.unit.metadata, node)
    }

    fn value(&mut self, operand: Operand, depth: u32) -> Option<Words> {
        match operand.value {
            Value::Int(value) => Some(Words { text: value.to_string(), ty: None }),
            Value::Float(bits) if operand.ty == Ty::FLOAT => {
                Some(Words { text: format!("{:?}f", f32::from_bits(bits as u32)), ty: None })
            }
            Value::Float(bits) => Some(Words { text: format!("{:?}", f64::from_bits(bits)), ty: None }),
            Value::Zero => Some(Words { text: "0".to_owned(), ty: None }),
            Value::Address(symbol, 0) => Some(Words { text: self.unit.globals[symbol].name().to_owned(), ty: None }),
            Value::Local(local) => match self.variables.0[local] {
                Some(Variable { name, ty, is_address: false }) if !self.is_update_of(name, operand) => {
                    Some(Words { text: name.to_owned(), ty })
                }
                _ => self.computed(self.body.producer(operand)?, depth.checked_sub(1)?),
            },
            _ => None,
        }
    }

    /// Whether a value is the next one of a variable, as `i + 1` is: that may be used before `i++`.
    fn is_update_of(&self, name: &str, value: Operand) -> bool {
        let update = self.body.producer(value).filter(|producer| matches!(producer.opcode, Opcode::IntBinary(_)));
        update.and_then(|update| self.variables.name(self.body.operands_of(update)[0].as_local()?)) == Some(name)
    }

    fn computed(&mut self, instruction: &Instruction, depth: u32) -> Option<Words> {
        let text = match (instruction.opcode, self.body.operands_of(instruction)) {
            (Opcode::Load(_), &[pointer]) => return self.place(pointer, depth),
            (Opcode::Cast(_) | Opcode::Freeze, &[source]) => return self.value(source, depth),
            (Opcode::Address { .. }, _) => {
                let pointer = Operand { ty: instruction.ty, value: Value::Local(instruction.result?) };
                let (root, displacement) = self.split(pointer, true);
                let place = self.displaced(root, displacement, depth)?.text;
                place.strip_prefix('*').map_or_else(|| format!("&{place}"), str::to_owned)
            }
            (Opcode::IntBinary(op) | Opcode::Float(op), &[left, right]) => self.infix(op, [left, right], depth)?,
            (Opcode::Compare(cond), &[left, right]) => self.infix(Op::Cmp(cond), [left, right], depth)?,
            (Opcode::Float(Op::FNeg), &[value]) => format!("-{}", bracketed(&self.value(value, depth)?.text)),
            (Opcode::Select, &[test, then, otherwise]) => {
                let [test, then, otherwise] = self.operands([test, then, otherwise], depth)?;
                format!("{} ? {} : {}", bracketed(&test), bracketed(&then), bracketed(&otherwise))
            }
            (Opcode::Intrinsic(Intrinsic::MultiplyAdd), &[a, b, c, ..]) => {
                let [a, b, c] = self.operands([a, b, c], depth)?;
                format!("{} * {} + {}", bracketed(&a), bracketed(&b), bracketed(&c))
            }
            (Opcode::Intrinsic(Intrinsic::IntBinary(op)), &[left, right, ..]) => {
                let name =
                    if matches!(op, Op::SMin | Op::UMin | Op::SMax | Op::UMax) { &op.name()[1..] } else { op.name() };
                format!("{name}({})", self.operands([left, right], depth)?.join(", "))
            }
            (Opcode::Intrinsic(Intrinsic::Abs), &[value, ..]) => format!("abs({})", self.value(value, depth)?.text),
            (Opcode::Intrinsic(Intrinsic::Float(op) | Intrinsic::CountBits(op)), &[value, ..]) if op.arity() == 1 => {
                format!("{}({})", op.name(), self.value(value, depth)?.text)
            }
            (Opcode::Call(_), &[.., callee]) => format!("{}({UNKNOWN})", self.value(callee, depth)?.text),
            _ => return None,
        };
        Some(Words { text, ty: None })
    }

    /// The words for each operand, if some operand other than a number has any.
    fn operands<const N: usize>(&mut self, operands: [Operand; N], depth: u32) -> Option<[String; N]> {
        let words = operands.map(|operand| self.value(operand, depth));
        let is_telling = |(operand, words): (&Operand, &Option<Words>)| operand.as_local().is_some() && words.is_some();
        let is_worth_saying = operands.iter().zip(&words).any(is_telling);
        is_worth_saying.then(|| words.map(|words| words.map_or_else(|| UNKNOWN.to_owned(), |words| words.text)))
    }

    fn infix(&mut self, op: Op, operands: [Operand; 2], depth: u32) -> Option<String> {
        let [left, right] = self.operands(operands, depth)?;
        Some(match (op, right.strip_prefix('-')) {
            (Op::Add, Some(magnitude)) if !right.contains(' ') => format!("{} - {magnitude}", bracketed(&left)),
            _ => format!("{} {} {}", bracketed(&left), operator(op)?, bracketed(&right)),
        })
    }

    /// Follows address arithmetic back to a pointer that has a name, or that was loaded. With `is_subject`, the name of
    /// the first is passed over.
    fn split(&self, mut pointer: Operand, is_subject: bool) -> (Operand, Displacement) {
        let mut displacement = Displacement { offset: 0, terms: Vec::new() };
        for step in 0..MAX_STEPS {
            let has_name = pointer.as_local().is_some_and(|local| self.variables.0[local].is_some());
            let is_named = has_name && !(is_subject && step == 0);
            let (Some(producer), false) = (self.body.producer(pointer), is_named) else { break };
            let operands = self.body.operands_of(producer);
            match producer.opcode {
                Opcode::Address { offset } => displacement.offset = displacement.offset.wrapping_add(offset),
                Opcode::Cast(Op::Bitcast) => {}
                _ => break,
            }
            let terms = operands[1..].chunks_exact(2).map(|term| (term[0], term[1].as_int().unwrap_or(0)));
            displacement.terms.splice(0..0, terms);
            pointer = operands[0];
        }
        (pointer, displacement)
    }

    fn place(&mut self, pointer: Operand, depth: u32) -> Option<Words> {
        let (root, displacement) = self.split(pointer, false);
        self.displaced(root, displacement, depth)
    }

    fn displaced(&mut self, root: Operand, mut displacement: Displacement, depth: u32) -> Option<Words> {
        let variable = match root.value {
            Value::Address(symbol, offset) => {
                displacement.offset = displacement.offset.wrapping_add(offset);
                source_types::variable(&self.unit.metadata, self.unit.facts[symbol].variable?)
            }
            Value::Local(local) => {
                self.variables.0[local].filter(|found| found.is_address).map(|found| (found.name, found.ty))
            }
            _ => None,
        };
        if let Some((name, ty)) = variable {
            return Some(self.descend(Words { text: name.to_owned(), ty }, ".", displacement, depth));
        }
        let Words { text, ty } = self.value(root, depth)?;
        let Shape::Pointer(ty) = self.source_type(ty).shape else { return None };
        let (text, pointee) = (if text.starts_with('*') { format!("({text})") } else { text }, self.source_type(ty));
        let (text, separator) = match (self.index(&mut displacement, pointee.size, depth), &pointee.shape) {
            (Some(index), _) => (format!("{text}[{index}]"), "."),
            (None, Shape::Record(_)) => (text, "->"),
            (None, Shape::Array(..)) => (format!("{text}[0]"), "."),
            (None, _) => (format!("*{text}"), "."),
        };
        Some(self.descend(Words { text, ty }, separator, displacement, depth))
    }

    /// Takes from a displacement all that moves by whole elements of `stride` bytes.
    fn index(&mut self, displacement: &mut Displacement, stride: i64, depth: u32) -> Option<String> {
        if stride <= 0 {
            let moves = displacement.offset != 0 || !displacement.terms.is_empty();
            return moves.then(|| UNKNOWN.to_owned());
        }
        let mut terms = Vec::new();
        for (index, scale) in displacement.terms.extract_if(.., |&mut (_, scale)| scale % stride == 0) {
            let text = self.value(index, depth).map_or_else(|| UNKNOWN.to_owned(), |words| words.text);
            terms.push(if scale == stride { text } else { format!("{} * {}", bracketed(&text), scale / stride) });
        }
        let whole = displacement.offset.div_euclid(stride);
        displacement.offset = displacement.offset.rem_euclid(stride);
        let sum = terms.join(" + ");
        match whole {
            _ if terms.is_empty() => (whole != 0).then(|| whole.to_string()),
            0 => Some(sum),
            _ => Some(format!("{sum} {} {}", if whole < 0 { '-' } else { '+' }, whole.unsigned_abs())),
        }
    }

    /// Adds the members and subscripts that lead to the scalar at a displacement.
    fn descend(&mut self, mut words: Words, mut separator: &str, mut displacement: Displacement, depth: u32) -> Words {
        for _ in 0..MAX_STEPS {
            match &self.source_type(words.ty).shape {
                Shape::Record(members) => {
                    let start =
                        members.iter().map(|member| member.offset).filter(|&start| start <= displacement.offset).max();
                    let here = members.iter().filter(|member| Some(member.offset) == start);
                    let Some(member) = here.rev().max_by_key(|member| member.size) else { break };
                    if !member.name.is_empty() {
                        words.text.extend([std::mem::replace(&mut separator, "."), &member.name]);
                    }
                    (words.ty, displacement.offset) = (member.ty, displacement.offset - member.offset);
                }
                Shape::Array(element, lengths) => {
                    let size = self.source_type(*element).size;
                    for dimension in 1..=lengths.len().min(MAX_STEPS) {
                        let stride =
                            lengths[dimension..].iter().fold(size, |stride, &length| stride.saturating_mul(length));
                        let index = self.index(&mut displacement, stride, depth);
                        words.text.extend(["[", index.as_deref().unwrap_or("0"), "]"]);
                    }
                    words.ty = *element;
                }
                Shape::Scalar | Shape::Pointer(_) => break,
            }
        }
        words
    }
}

/// The text as an operand: in brackets if it has an operator outside all brackets.
fn bracketed(text: &str) -> String {
    let mut depth = 0;
    let is_compound = text.chars().any(|each| {
        depth += i32::from(matches!(each, '(' | '[')) - i32::from(matches!(each, ')' | ']'));
        each == ' ' && depth == 0
    });
    if is_compound { format!("({text})") } else { text.to_owned() }
}

fn operator(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::Add | Op::FAdd => "+",
        Op::Sub | Op::FSub => "-",
        Op::Mul | Op::FMul => "*",
        Op::SDiv | Op::UDiv | Op::FDiv => "/",
        Op::SRem | Op::URem => "%",
        Op::And => "&",
        Op::Or => "|",
        Op::Xor => "^",
        Op::Cmp(Cond::Eq | Cond::FEq | Cond::FUeq) => "==",
        Op::Cmp(Cond::Ne | Cond::FNe | Cond::FUne) => "!=",
        Op::Cmp(Cond::Lt | Cond::Ltu | Cond::FLt | Cond::FUlt) => "<",
        Op::Cmp(Cond::Le | Cond::Leu | Cond::FLe | Cond::FUle) => "<=",
        Op::Cmp(Cond::Gt | Cond::Gtu | Cond::FGt | Cond::FUgt) => ">",
        Op::Cmp(Cond::Ge | Cond::Geu | Cond::FGe | Cond::FUge) => ">=",
        Op::Shl => "<<",
        Op::LShr | Op::AShr => ">>",
        _ => return None,
    })
}
