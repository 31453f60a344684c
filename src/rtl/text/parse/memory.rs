//! Reads memory operands: an address in brackets, and facts about the access in braces.

use std::num::NonZeroU16;

use super::Parsed;
use super::cursor::list;
use super::expr::NodeId;
use super::function::Body;
use crate::rtl::text::token::Kind;
use crate::rtl::{AliasGroup, Mem, MemId, Object, Op, TypeTag};

const FACTS: [&str; 9] = ["align", "volatile", "read_only", "private", "speculative", "poll", "in", "type", "group"];

impl Body<'_, '_> {
    pub(super) fn memory(&mut self) -> Parsed<(NodeId, MemId)> {
        self.outer.cursor.expect("[")?;
        let address = self.sum()?;
        self.outer.cursor.expect("]")?;
        let mut mem = Mem::default();
        if self.outer.cursor.eat("{") {
            list!(self.outer.cursor, "}", self.fact(&mut mem)?);
        }
        Ok((address, self.func.intern_mem(mem)))
    }

    fn sum(&mut self) -> Parsed<NodeId> {
        let mut sum = self.product()?;
        loop {
            let sign = self.outer.cursor.peek();
            let (op, term) = match sign.text {
                // The minus becomes part of the constant, since passes look for `base + constant`.
                "-" if self.outer.cursor.at_literal() => (Op::Add, self.product()?),
                _ if self.outer.cursor.eat("+") => (Op::Add, self.product()?),
                _ if self.outer.cursor.eat("-") => (Op::Sub, self.product()?),
                _ => return Ok(sum),
            };
            sum = self.node(op, None, &[sum, term], sign.offset)?;
        }
    }

    fn product(&mut self) -> Parsed<NodeId> {
        let left = self.expr()?;
        let sign = self.outer.cursor.peek();
        let op = match sign.text {
            "*" => Op::Mul,
            "<<" => Op::Shl,
            _ => return Ok(left),
        };
        self.outer.cursor.next();
        let right = self.expr()?;
        self.node(op, None, &[left, right], sign.offset)
    }

    fn fact(&mut self, mem: &mut Mem) -> Parsed<()> {
        let cursor = &mut self.outer.cursor;
        if !FACTS.contains(&cursor.peek().text) {
            return Err(cursor.unknown("a fact about the access", FACTS));
        }
        match cursor.next().text {
            "align" => mem.align = cursor.unsigned()?,
            "volatile" => mem.volatile = true,
            "read_only" => mem.read_only = true,
            "private" => mem.private = true,
            "speculative" => mem.speculative = true,
            "poll" => {
                let at = cursor.peek().offset;
                let skips = NonZeroU16::new(cursor.unsigned()?);
                mem.poll = Some(skips.ok_or_else(|| cursor.error_at(at, "a poll may be skipped at least once"))?);
                mem.volatile = true;
            }
            "in" => mem.object = self.object()?,
            "type" => mem.type_tag = Some(self.type_tag()?),
            _ => {
                let index = cursor.unsigned()?;
                mem.group = Some(AliasGroup { index, domain: cursor.keyed("of")?, apart_from: cursor.keyed("apart")? });
            }
        }
        Ok(())
    }

    fn object(&mut self) -> Parsed<Object> {
        let cursor = &mut self.outer.cursor;
        Ok(match cursor.peek().kind {
            Kind::Symbol => Object::Symbol(self.outer.symbol()?),
            Kind::Slot => Object::Slot(self.slot()?),
            _ if cursor.eat("allocation") => Object::Allocation(cursor.unsigned()?),
            _ if cursor.eat("argument") => Object::Argument(cursor.unsigned()?),
            _ => return Err(cursor.expected("a symbol, a slot, `allocation N` or `argument N`")),
        })
    }

    fn type_tag(&mut self) -> Parsed<TypeTag> {
        let access = self.outer.alias_type()?;
        if !self.outer.cursor.eat("of") {
            return Ok(TypeTag { base: access, access, offset: 0 });
        }
        Ok(TypeTag { base: self.outer.alias_type()?, access, offset: self.outer.cursor.keyed("+")? })
    }
}
