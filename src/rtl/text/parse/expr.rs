//! Reads expression trees in two steps: first their shape, and then, once the place that they stand
//! in is known, their modes.

use super::Parsed;
use super::cursor::{list, suggest};
use super::function::Body;
use super::literal::Literal;
use crate::rtl::text::infer::{self, Inferred};
use crate::rtl::text::token::{Kind, Token};
use crate::rtl::{Cond, Expr, ExprId, Flags, Lane, LaneMask, MAX_TREE_SIZE, Mem, Mode, Op, Swizzle, VerifyErrorKind};
use crate::source::Diagnostic;

/// An index into [`Body::nodes`].
pub(super) type NodeId = usize;

/// A tree whose modes are not settled yet.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    op: Op,
    flags: Flags,
    operands: [NodeId; 3],
    /// The value of a constant, whose `op` only says whether it looks like an integer.
    literal: Option<Literal<'a>>,
    /// Nothing for an operation that takes its mode from its place alone.
    inferred: Option<Inferred>,
    size: usize,
    offset: u32,
}

impl<'a> Body<'_, 'a> {
    /// A whole tree, in a place that asks for the mode `wanted`.
    pub(super) fn tree(&mut self, wanted: Option<Mode>) -> Parsed<ExprId> {
        let node = self.expr()?;
        self.settle(node, wanted)
    }

    pub(super) fn node(&mut self, op: Op, mode: Option<Mode>, operands: &[NodeId], offset: u32) -> Parsed<NodeId> {
        let size = operands.iter().map(|&operand| self.nodes[operand].size).sum::<usize>() + 1;
        if size > MAX_TREE_SIZE {
            return Err(self.too_large(offset));
        }
        let inferred = match mode {
            Some(mode) => Some(Inferred::Known(mode)),
            None if infer::needs_mode(op) => None,
            None => Some(Inferred::of(op, self.inferred(operands))),
        };
        let operands = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0));
        self.nodes.push(Node { op, flags: Flags::NONE, operands, literal: None, inferred, size, offset });
        Ok(self.nodes.len() - 1)
    }

    fn inferred(&self, nodes: &[NodeId]) -> impl Iterator<Item = Inferred> {
        nodes.iter().map(|&node| self.nodes[node].inferred.unwrap_or(Inferred::Open(Mode::I32)))
    }

    fn too_large(&self, offset: u32) -> Diagnostic {
        self.outer.cursor.error_at(offset, VerifyErrorKind::TreeTooLarge.to_string())
    }

    pub(super) fn settle(&mut self, id: NodeId, wanted: Option<Mode>) -> Parsed<ExprId> {
        let node = self.nodes[id];
        let Some(mode) = node.inferred.map(|inferred| inferred.resolve(wanted)).or(wanted) else {
            let name = node.op.name();
            return Err(self
                .outer
                .cursor
                .error_at(node.offset, format!("this `{name}` needs a mode, as in `{name}.i32`")));
        };
        match node.literal {
            Some(literal) if mode == Mode::V4F32 => {
                return Ok(self.func.vector([self.outer.cursor.lane_value(literal)?; 4]));
            }
            Some(literal) => return Ok(self.func.constant(mode, self.outer.cursor.bits_of(literal, mode.element())?)),
            None => {}
        }
        let op = float_spelling(node.op, mode);
        let nodes = &node.operands[..op.arity()];
        let mut operands = [ExprId::new(0); 3];
        let mut wanted = infer::first_operand_mode(op, mode, self.inferred(nodes));
        for (index, &operand) in nodes.iter().enumerate() {
            operands[index] = self.settle(operand, wanted)?;
            wanted = Some(infer::later_operand_mode(op, index + 1, mode, self.func[operands[0]].mode));
        }
        Ok(self.func.intern(Expr::new(op, mode, &operands[..nodes.len()]).with_flags(node.flags)))
    }

    pub(super) fn expr(&mut self) -> Parsed<NodeId> {
        let token = self.outer.cursor.peek();
        // Each node may have its own parentheses.
        if self.depth > 2 * MAX_TREE_SIZE {
            return Err(self.too_large(token.offset));
        }
        self.depth += 1;
        let node = match token.kind {
            _ if self.outer.cursor.at_literal() => self.constant(),
            Kind::Word if token.text.starts_with("elements.") => self.elements(),
            Kind::Word if token.text.starts_with("pool.") => self.pool(),
            Kind::Word => self.operation(),
            _ => self.lane_operand(),
        };
        self.depth -= 1;
        node
    }

    fn written_mode(&mut self) -> Parsed<Option<Mode>> {
        if self.outer.cursor.eat(":") { self.outer.cursor.mode().map(Some) } else { Ok(None) }
    }

    pub(super) fn constant(&mut self) -> Parsed<NodeId> {
        let offset = self.outer.cursor.peek().offset;
        let literal = self.outer.cursor.literal()?;
        let mode = self.written_mode()?;
        let node = self.node(if literal.is_integer() { Op::Int(0) } else { Op::Float(0) }, mode, &[], offset)?;
        self.nodes[node].literal = Some(literal);
        Ok(node)
    }

    /// `elements.i32x4 [0, 1, 2, 3]`.
    fn elements(&mut self) -> Parsed<NodeId> {
        let cursor = &mut self.outer.cursor;
        let token = cursor.next();
        let mode = token.text.strip_prefix("elements.").and_then(Mode::from_name).filter(|mode| mode.is_simd());
        let mode = mode.ok_or_else(|| cursor.error_about(token, "needs a SIMD mode, as in `elements.i32x4`"))?;
        cursor.expect("[")?;
        let bits = list!(cursor, "]", cursor.literal().and_then(|literal| cursor.bits_of(literal, mode.element()))?);
        if bits.len() != mode.count() as usize {
            return Err(cursor.error_about(token, &format!("needs {} numbers, and has {}", mode.count(), bits.len())));
        }
        let constant = self.func.elements(mode, &bits);
        self.node(self.func[constant].op, Some(mode), &[], token.offset)
    }

    /// `pool.i16 [3, 1000, 5]`.
    fn pool(&mut self) -> Parsed<NodeId> {
        let token = self.outer.cursor.next();
        let mode = token.text.strip_prefix("pool.").and_then(Mode::from_name);
        let mode = mode.ok_or_else(|| self.outer.cursor.error_about(token, "needs a mode, as in `pool.i32`"))?;
        self.outer.cursor.expect("[")?;
        let entries: Vec<ExprId> = list!(self.outer.cursor, "]", self.tree(Some(mode))?);
        let (address, written) = (self.func.pool_address(infer::ADDRESS, &entries), self.written_mode()?);
        self.node(self.func[address].op, written, &[], token.offset)
    }

    fn operation(&mut self) -> Parsed<NodeId> {
        let token = self.outer.cursor.peek();
        let (mut op, flags, mode) = self.mnemonic(token)?;
        self.outer.cursor.next();
        let mut operands = [0; 3];
        if let Op::Load(mem) = &mut op {
            (operands[0], *mem) = self.memory()?;
        } else {
            for (index, operand) in operands.iter_mut().enumerate().take(op.arity()) {
                if index > 0 && !self.outer.cursor.eat(",") {
                    return Err(self.outer.cursor.expected(&format!(
                        "`,` and operand {} of `{}`",
                        index + 1,
                        op.name()
                    )));
                }
                *operand = self.expr()?;
            }
        }
        let node = self.node(op, mode, &operands[..op.arity()], token.offset)?;
        self.nodes[node].flags = flags;
        Ok(node)
    }

    /// Splits a word such as `add.nsw.i32`.
    fn mnemonic(&mut self, token: Token<'a>) -> Parsed<(Op, Flags, Option<Mode>)> {
        let cursor = &self.outer.cursor;
        let mut parts = token.text.split('.');
        let op = match parts.next().unwrap_or_default() {
            "load" => Op::Load(self.func.intern_mem(Mem::default())),
            "test" => Op::Test(
                (parts.next().and_then(Cond::from_name))
                    .ok_or_else(|| cursor.error_about(token, "needs a condition, as in `test.lt`"))?,
            ),
            "extract" => Op::Extract(
                (parts.next().and_then(|letter| Lane::from_letter(letter.parse().ok()?)?.source()))
                    .ok_or_else(|| cursor.error_about(token, "needs a lane, as in `extract.x`"))?,
            ),
            name => Op::from_name(name).ok_or_else(|| {
                let names = Op::PLAIN.iter().map(|op| op.name()).chain(Cond::ALL.iter().map(|cond| cond.name()));
                cursor.unknown("an operation", names.chain(["load", "test", "extract", "call", "opaque", "allocate"]))
            })?,
        };
        let (mut flags, mut mode) = (Flags::NONE, None);
        for part in parts {
            match (Flags::NAMED.iter().find(|flag| flag.1 == part), Mode::from_name(part)) {
                (Some(flag), _) => flags = flags | flag.0,
                (None, Some(written)) if mode.is_none() => mode = Some(written),
                _ => {
                    let known = Flags::NAMED.iter().map(|flag| flag.1).chain(Mode::ALL.iter().map(|mode| mode.name()));
                    return Err(suggest(cursor.error_about(token, "may end only in flags and one mode"), part, known));
                }
            }
        }
        Ok((op, flags, mode))
    }

    /// An atom with what makes it one swizzle: a minus, bars and lanes.
    fn lane_operand(&mut self) -> Parsed<NodeId> {
        let offset = self.outer.cursor.peek().offset;
        let (negate, absolute) = (self.outer.cursor.eat("-"), self.outer.cursor.eat("|"));
        let atom = self.atom()?;
        let picked = self.swizzle()?;
        if absolute {
            self.outer.cursor.expect("|")?;
        }
        if picked.is_none() && !negate && !absolute {
            return Ok(atom);
        }
        let mut swizzle = picked.unwrap_or(Swizzle::IDENTITY);
        if absolute {
            (swizzle.absolute, swizzle.negate) = (LaneMask::ALL, LaneMask::NONE);
        }
        if negate {
            swizzle.negate = !swizzle.negate;
        }
        self.node(Op::Swizzle(swizzle), None, &[atom], offset)
    }

    fn atom(&mut self) -> Parsed<NodeId> {
        let token = self.outer.cursor.peek();
        let (op, mode) = match token.kind {
            Kind::Register => {
                let reg = self.reg()?;
                (Op::Reg(reg), Some(self.func[reg].mode()))
            }
            Kind::Symbol => (Op::Symbol(self.outer.symbol()?), self.written_mode()?),
            Kind::Slot => (Op::Slot(self.slot()?), self.written_mode()?),
            _ if token.text == "<" => {
                let vector = self.func.vector(self.outer.cursor.vector()?);
                (self.func[vector].op, None)
            }
            _ if self.outer.cursor.eat("(") => {
                let inner = self.expr()?;
                self.outer.cursor.expect(")")?;
                return Ok(inner);
            }
            _ => return Err(self.outer.cursor.expected("an operand")),
        };
        self.node(op, mode, &[], token.offset)
    }

    /// `.wzyx`, in which the last lane repeats, or `.{-x, |y|, 0, 1}`.
    fn swizzle(&mut self) -> Parsed<Option<Swizzle>> {
        let cursor = &mut self.outer.cursor;
        let token = cursor.peek();
        let signed: Vec<(Option<Lane>, bool, bool)> = if token.kind == Kind::Lanes {
            cursor.next().text[1..].chars().map(|letter| (Lane::from_letter(letter), false, false)).collect()
        } else if cursor.eat(".{") {
            list!(cursor, "}", {
                let (negate, absolute) = (cursor.eat("-"), cursor.eat("|"));
                let lane = cursor.next().text.parse().ok().and_then(Lane::from_letter);
                if absolute {
                    cursor.expect("|")?;
                }
                (lane, negate, absolute)
            })
        } else {
            return Ok(None);
        };
        let mut swizzle = Swizzle::IDENTITY;
        for index in 0..4 {
            let Some(&(Some(lane), negate, absolute)) =
                signed.get(index).or(signed.last()).filter(|_| signed.len() <= 4)
            else {
                return Err(
                    cursor.error_at(token.offset, "a swizzle has one to four of the lanes x, y, z, w, 0, 1 and h")
                );
            };
            swizzle.lanes[index] = lane;
            swizzle.negate = swizzle.negate | LaneMask::from_bits(u8::from(negate) << index);
            swizzle.absolute = swizzle.absolute | LaneMask::from_bits(u8::from(absolute) << index);
        }
        Ok(Some(swizzle))
    }
}

/// Shader code is usually written with `add` and `mul`, so on floats these mean the float operations.
fn float_spelling(op: Op, mode: Mode) -> Op {
    match op {
        _ if mode.element().is_int() => op,
        Op::Add => Op::FAdd,
        Op::Sub => Op::FSub,
        Op::Mul => Op::FMul,
        _ => op,
    }
}
