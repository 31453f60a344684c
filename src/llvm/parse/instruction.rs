//! Instructions, and the constant expressions that are written like them.

use super::Parser;
use crate::llvm::fault::{BUILD_ELSEWHERE, USUAL_EXCEPTIONS, quoted};
use crate::llvm::intrinsic::Intrinsic;
use crate::llvm::lexer::Kind;
use crate::llvm::syntax::{Access, Instruction, Opcode, Operand, Value};
use crate::llvm::types::{Ty, Type};
use crate::llvm::{Fault, Result};
use crate::rtl::{Cond, Flags, Op};

/// The binary operators and the casts.
#[inline]
pub(super) fn operator(word: &str) -> Option<Opcode> {
    use Opcode::{Cast, Float, IntBinary};
    Some(match word {
        "add" => IntBinary(Op::Add),
        "sub" => IntBinary(Op::Sub),
        "mul" => IntBinary(Op::Mul),
        "sdiv" => IntBinary(Op::SDiv),
        "udiv" => IntBinary(Op::UDiv),
        "srem" => IntBinary(Op::SRem),
        "urem" => IntBinary(Op::URem),
        "and" => IntBinary(Op::And),
        "or" => IntBinary(Op::Or),
        "xor" => IntBinary(Op::Xor),
        "shl" => IntBinary(Op::Shl),
        "lshr" => IntBinary(Op::LShr),
        "ashr" => IntBinary(Op::AShr),
        "fadd" => Float(Op::FAdd),
        "fsub" => Float(Op::FSub),
        "fmul" => Float(Op::FMul),
        "fdiv" => Float(Op::FDiv),
        "frem" => Opcode::FloatRemainder,
        "trunc" => Cast(Op::Trunc),
        "zext" | "ptrtoint" | "ptrtoaddr" | "inttoptr" => Cast(Op::ZExt),
        "sext" => Cast(Op::SExt),
        "fptrunc" => Cast(Op::FNarrow),
        "fpext" => Cast(Op::FExt),
        "fptosi" => Cast(Op::FToS),
        "fptoui" => Cast(Op::FToU),
        "sitofp" => Cast(Op::SToF),
        "uitofp" => Cast(Op::UToF),
        "bitcast" => Cast(Op::Bitcast),
        _ => return None,
    })
}

fn predicate(word: &str, floats: bool) -> Option<Opcode> {
    Some(Opcode::Compare(match (floats, word) {
        (false, "eq") => Cond::Eq,
        (false, "ne") => Cond::Ne,
        (false, "slt") => Cond::Lt,
        (false, "sle") => Cond::Le,
        (false, "sgt") => Cond::Gt,
        (false, "sge") => Cond::Ge,
        (false, "ult") => Cond::Ltu,
        (false, "ule") => Cond::Leu,
        (false, "ugt") => Cond::Gtu,
        (false, "uge") => Cond::Geu,
        (true, "oeq") => Cond::FEq,
        (true, "one") => Cond::FNe,
        (true, "olt") => Cond::FLt,
        (true, "ole") => Cond::FLe,
        (true, "ogt") => Cond::FGt,
        (true, "oge") => Cond::FGe,
        (true, "ord") => Cond::FOrd,
        (true, "ueq") => Cond::FUeq,
        (true, "une") => Cond::FUne,
        (true, "ult") => Cond::FUlt,
        (true, "ule") => Cond::FUle,
        (true, "ugt") => Cond::FUgt,
        (true, "uge") => Cond::FUge,
        (true, "uno") => Cond::FUno,
        (true, "true" | "false") => return Some(Opcode::Truth(word == "true")),
        _ => return None,
    }))
}

/// With `samesign` either order is right. A counter is usually known not to wrap as a signed number,
/// but an unsigned test against a constant also says that it is not negative.
fn same_sign_order(cond: Cond, right: Operand) -> Cond {
    match cond {
        Cond::Ltu | Cond::Leu if right.as_int().is_some() => cond,
        Cond::Ltu => Cond::Lt,
        Cond::Leu => Cond::Le,
        Cond::Gtu => Cond::Gt,
        Cond::Geu => Cond::Ge,
        _ => cond,
    }
}

impl Parser<'_> {
    /// Reads from the opcode to the last operand. A constant expression has its operands in brackets.
    pub(super) fn operation(&mut self, constant: bool) -> Result<Instruction> {
        let token = self.lexer.expect_kind(Kind::Word, "an instruction")?;
        let (first, flags) = (self.pending.len(), self.flags()?);
        let mut read = || {
            let (opcode, ty) = match token.text {
                "icmp" | "fcmp" => self.comparison(token.text == "fcmp", constant)?,
                word => {
                    if constant {
                        self.lexer.expect(b'(')?;
                    }
                    self.operands(word, constant)?
                }
            };
            if constant {
                self.lexer.expect(b')')?;
            }
            Ok((opcode, ty))
        };
        let (opcode, ty) = read().map_err(|fault: Fault| fault.at(token.offset))?;
        let operands = self.commit(first);
        Ok(Instruction { opcode, ty, result: None, operands, flags, offset: token.offset, location: None })
    }

    #[inline]
    pub(super) fn flags(&mut self) -> Result<Flags> {
        let mut flags = Flags::NONE;
        loop {
            let flag = match self.lexer.word() {
                "nsw" | "nusw" | "inbounds" => Flags::NSW,
                "nuw" => Flags::NUW,
                "exact" => Flags::EXACT,
                "disjoint" => Flags::DISJOINT,
                "nneg" => Flags::NNEG,
                "nnan" => Flags::NNAN,
                "ninf" => Flags::NINF,
                "nsz" => Flags::NSZ,
                "fast" => Flags::NNAN | Flags::NINF | Flags::NSZ | Flags::REASSOC | Flags::CONTRACT,
                "reassoc" => Flags::REASSOC,
                "contract" => Flags::CONTRACT,
                "arcp" | "afn" => Flags::NONE,
                "inrange" => {
                    self.lexer.advance();
                    self.lexer.skip_group(b'(')?;
                    continue;
                }
                _ => return Ok(flags),
            };
            flags = flags | flag;
            self.lexer.advance();
        }
    }

    #[inline]
    pub(super) fn push_operand(&mut self) -> Result<Operand> {
        self.operand().inspect(|&operand| self.pending.push(operand))
    }

    #[inline]
    fn push_value(&mut self, ty: Ty) -> Result<Operand> {
        self.value(ty).inspect(|&operand| self.pending.push(operand))
    }

    /// A type, which must be `ty`, and a value.
    #[inline]
    pub(super) fn push_typed(&mut self, ty: Ty) -> Result<Operand> {
        let offset = self.lexer.token.offset;
        match self.ty()? {
            found if found == ty => self.push_value(ty),
            _ => Err(Fault::new("this operand has the wrong type").at(offset)),
        }
    }

    #[inline]
    pub(super) fn push_next(&mut self, ty: Ty) -> Result<Operand> {
        self.lexer.expect(b',')?;
        self.push_typed(ty)
    }

    /// Two operands of one type; gives the second.
    #[inline]
    pub(super) fn push_pair(&mut self, constant: bool) -> Result<Operand> {
        let ty = self.push_operand()?.ty;
        self.lexer.expect(b',')?;
        if constant { self.push_typed(ty) } else { self.push_value(ty) }
    }

    fn comparison(&mut self, floats: bool, constant: bool) -> Result<(Opcode, Ty)> {
        let same_sign = self.lexer.eat_word("samesign");
        let opcode = predicate(self.lexer.word(), floats).ok_or_else(|| self.lexer.expected("a predicate"))?;
        self.lexer.advance();
        if constant {
            self.lexer.expect(b'(')?;
        }
        let right = self.push_pair(constant)?;
        self.unit.types.scalar(self.unit.types.element(right.ty))?;
        let ty = self.unit.types.shaped_like(right.ty, Ty::I1);
        match opcode {
            Opcode::Compare(cond) if same_sign => Ok((Opcode::Compare(same_sign_order(cond, right)), ty)),
            _ => Ok((opcode, ty)),
        }
    }

    #[inline]
    fn operands(&mut self, word: &str, constant: bool) -> Result<(Opcode, Ty)> {
        Ok(match word {
            "load" | "store" if self.lexer.eat_word("atomic") => self.atomic(word)?,
            "atomicrmw" | "cmpxchg" | "fence" if !constant => self.atomic(word)?,
            "load" | "store" => self.access(word == "store")?,
            "getelementptr" => self.address()?,
            "br" => {
                let first = self.push_operand()?;
                if first.ty == Ty::I1 {
                    self.push_next(Ty::LABEL)?;
                    self.push_next(Ty::LABEL)?;
                } else if first.ty != Ty::LABEL {
                    return Err(Fault::new("a branch needs a label or an `i1`"));
                }
                (Opcode::Branch, Ty::VOID)
            }
            "phi" => (Opcode::Phi, self.phi()?),
            "select" => {
                let condition = self.push_operand()?.ty;
                self.lexer.expect(b',')?;
                let ty = self.push_pair(true)?.ty;
                if condition != Ty::I1 && condition != self.unit.types.shaped_like(ty, Ty::I1) {
                    return Err(Fault::new("the condition must be an `i1`, or one for each lane"));
                }
                (Opcode::Select, ty)
            }
            "fneg" => (Opcode::Float(Op::FNeg), self.push_operand()?.ty),
            "freeze" => (Opcode::Freeze, self.push_operand()?.ty),
            "va_arg" => {
                self.push_typed(Ty::POINTER)?;
                self.lexer.expect(b',')?;
                (Opcode::Intrinsic(Intrinsic::VaArg), self.ty()?)
            }
            "alloca" => (self.alloca()?, Ty::POINTER),
            "ret" => {
                let ty = self.ty()?;
                if ty != Ty::VOID {
                    self.push_value(ty)?;
                }
                (Opcode::Return, Ty::VOID)
            }
            "switch" => (self.switch()?, Ty::VOID),
            "indirectbr" => {
                self.push_typed(Ty::POINTER)?;
                self.lexer.expect(b',')?;
                self.lexer.expect(b'[')?;
                self.list(b']', |parser| parser.push_typed(Ty::LABEL).map(drop))?;
                (Opcode::IndirectBranch, Ty::VOID)
            }
            "unreachable" => (Opcode::Unreachable, Ty::VOID),
            "landingpad" => self.landing_pad()?,
            "resume" => self.push_operand().map(|_| (Opcode::Resume, Ty::VOID))?,
            "extractvalue" => self.member(false)?,
            "insertvalue" => self.member(true)?,
            "extractelement" => self.vector_element(false)?,
            "insertelement" => self.vector_element(true)?,
            "shufflevector" => self.shuffle()?,
            _ => match operator(word) {
                Some(cast @ Opcode::Cast(_)) => {
                    self.push_operand()?;
                    self.lexer.expect_word("to")?;
                    (cast, self.ty()?)
                }
                Some(binary) => (binary, self.push_pair(constant)?.ty),
                None => return Err(refusal(word)),
            },
        })
    }

    fn access(&mut self, store: bool) -> Result<(Opcode, Ty)> {
        let volatile = self.lexer.eat_word("volatile");
        let ty = if store { self.push_operand()?.ty } else { self.ty()? };
        self.push_next(Ty::POINTER)?;
        let access = Access::new(self.unit.types.layout(ty)?.align, volatile);
        Ok(if store { (Opcode::Store(access), Ty::VOID) } else { (Opcode::Load(access), ty) })
    }

    fn alloca(&mut self) -> Result<Opcode> {
        let ty = self.ty()?;
        if self.lexer.eat_operand_comma() {
            self.push_operand()?;
        } else {
            self.pending.push(Operand::int(1));
        }
        let layout = self.unit.types.layout(ty)?;
        Ok(Opcode::Alloca { element_size: layout.size, align: layout.align, has_array: layout.has_array })
    }

    /// Reduces a `getelementptr` to a base, scaled indices and a constant offset. If any is a vector, so is the result.
    fn address(&mut self) -> Result<(Opcode, Ty)> {
        let mut ty = self.ty()?;
        self.lexer.expect(b',')?;
        let mut result = self.push_operand()?.ty;
        if self.unit.types.element(result) != Ty::POINTER {
            return Err(Fault::new("this needs a pointer, or a vector of them"));
        }
        let (mut offset, mut outermost) = (0i64, true);
        while self.lexer.eat_operand_comma() {
            self.lexer.eat_word("inrange");
            let index = self.operand()?;
            if result == Ty::POINTER && self.unit.types.vector(index.ty).is_some() {
                result = self.unit.types.shaped_like(index.ty, Ty::POINTER);
                // With a term, it is not taken for a pointer plus a constant.
                self.pending.extend([Operand::int(0); 2]);
            }
            match self.unit.types[ty] {
                _ if std::mem::take(&mut outermost) => {}
                Type::Array(_, element) | Type::Vector(_, element) => ty = element,
                _ => {
                    let field = self.uniform_int(index);
                    let field = field.ok_or_else(|| Fault::new("the index of a field must be a constant"))?;
                    let (start, member) = self.unit.types.member(ty, field as u64)?;
                    (offset, ty) = (offset.wrapping_add(start as i64), member);
                    continue;
                }
            }
            let scale = self.unit.types.layout(ty)?.size as i64;
            match self.uniform_int(index) {
                Some(index) => offset = offset.wrapping_add(index.wrapping_mul(scale)),
                None => self.pending.extend([index, Operand::int(scale)]),
            }
        }
        Ok((Opcode::Address { offset }, result))
    }

    fn phi(&mut self) -> Result<Ty> {
        let ty = self.ty()?;
        loop {
            self.lexer.expect(b'[')?;
            self.push_value(ty)?;
            self.lexer.expect(b',')?;
            self.push_value(Ty::LABEL)?;
            self.lexer.expect(b']')?;
            if !self.lexer.eat_operand_comma() {
                return Ok(ty);
            }
        }
    }

    fn switch(&mut self) -> Result<Opcode> {
        let ty = self.push_operand()?.ty;
        self.push_next(Ty::LABEL)?;
        self.lexer.expect(b'[')?;
        while !self.lexer.eat(b']') {
            if !matches!(self.push_typed(ty)?.value, Value::Int(_) | Value::Wide(_)) {
                return Err(Fault::new("a case must be an integer constant"));
            }
            self.push_next(Ty::LABEL)?;
        }
        Ok(Opcode::Switch)
    }

    /// Reduces a path of indices to the position of the member among the aggregate's registers.
    fn member(&mut self, insert: bool) -> Result<(Opcode, Ty)> {
        let whole = self.push_operand()?.ty;
        self.unit.types.scalars(whole)?;
        let inserted = if insert { Some(self.lexer.expect(b',').and_then(|()| self.push_operand())?.ty) } else { None };
        let (mut ty, mut first) = (whole, 0);
        while self.lexer.eat_operand_comma() {
            let (index, types) = (self.lexer.unsigned()?, &mut self.unit.types);
            if types.vector(ty).is_some() {
                return Err(Fault::new("the lanes of a vector are not members"));
            }
            let (_, member) = types.member(ty, index)?;
            for earlier in 0..index {
                let (_, earlier) = types.member(ty, earlier)?;
                first += types.modes(earlier)?.len() as u32;
            }
            ty = member;
        }
        match inserted {
            None => Ok((Opcode::Extract(first), ty)),
            Some(inserted) if inserted == ty => Ok((Opcode::Insert(first), whole)),
            Some(_) => Err(Fault::new("the inserted value does not have the member's type")),
        }
    }
}

#[cold]
fn refusal(word: &str) -> Fault {
    let help = match word {
        "catchswitch" | "catchpad" | "catchret" | "cleanuppad" | "cleanupret" => USUAL_EXCEPTIONS,
        "addrspacecast" => BUILD_ELSEWHERE,
        _ => return Fault::new(format!("{} is not an instruction", quoted(word))),
    };
    Fault::unsupported(format_args!("`{word}`"), help)
}
