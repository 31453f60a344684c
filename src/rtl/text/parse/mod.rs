//! Reads RTL text, by recursive descent whose depth the limit on trees bounds.

mod assembly;
mod atomic;
mod attributes;
mod cursor;
mod expr;
mod function;
mod globals;
mod handler;
mod inst;
mod literal;
mod memory;

use self::cursor::Cursor;
use super::VERSION;
use super::token::Kind;
use crate::rtl::{Globals, HashMap, IdMap, Module, NameId, Place, SymbolId, TypeId, VerifyError, verify};
use crate::source::Diagnostic;

type Parsed<T> = Result<T, Diagnostic>;

/// Reads and verifies a module.
///
/// ```
/// let text = "rtl 1
/// function @twice(%x:i32) -> i32 {
///   return add %x, %x
/// }";
/// let module = loophoist::rtl::parse(text)?;
/// assert!(module.to_string().contains("return (add %x, %x)"));
///
/// let error = loophoist::rtl::parse(&text.replace("add", "fadd")).unwrap_err();
/// assert_eq!(error.line, 3);
/// # Ok::<(), loophoist::source::Diagnostic>(())
/// ```
pub fn parse(text: &str) -> Result<Module, Diagnostic> {
    Parser::new(text)?.module()
}

/// As [`parse`], but an instruction without a position of its own gets its place in `text`, which
/// is called `file`, so that remarks and errors can point at it.
pub fn parse_with_origins(text: &str, file: &str) -> Result<Module, Diagnostic> {
    let mut parser = Parser::new(text)?;
    parser.own_file = Some(parser.globals.intern_name(file));
    parser.module()
}

/// The state that outlasts a function.
struct Parser<'a> {
    cursor: Cursor<'a>,
    globals: Globals,
    types: HashMap<&'a str, TypeId>,
    /// The offset at which each symbol is declared, once that has been read.
    declared_at: IdMap<SymbolId, Option<u32>>,
    own_file: Option<NameId>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Parsed<Self> {
        Ok(Parser {
            cursor: Cursor::new(text)?,
            globals: Globals::default(),
            types: HashMap::default(),
            declared_at: IdMap::default(),
            own_file: None,
        })
    }

    fn module(mut self) -> Parsed<Module> {
        self.version()?;
        self.limit_zeros()?;
        self.declare_symbols()?;
        let (mut functions, mut offsets) = (Vec::new(), Vec::new());
        while self.cursor.skip_newlines().kind != Kind::End {
            if self.cursor.eat("function") {
                let (func, places) = self.function()?;
                functions.push(func);
                offsets.push(places);
            } else {
                self.declaration()?;
            }
            self.cursor.end_of_line()?;
        }
        let module = Module { globals: self.globals, functions };
        let locate = |error: &VerifyError| {
            let body = module.functions.iter().position(|func| Some(func.symbol) == error.function);
            match (error.place, body) {
                (Place::Inst(inst), Some(body)) => Some(offsets[body].insts[inst]),
                (Place::Block(block), Some(body)) => Some(offsets[body].blocks[block]),
                (Place::Symbol(symbol), _) => self.declared_at[symbol],
                _ => None,
            }
        };
        match verify(&module) {
            Ok(()) => Ok(module),
            Err(error) => Err(match locate(&error) {
                Some(offset) => self.cursor.error_at(offset, error.kind.to_string()),
                None => Diagnostic::whole(error.to_string()),
            }),
        }
    }

    fn version(&mut self) -> Parsed<()> {
        self.cursor.skip_newlines();
        if !self.cursor.eat("rtl") {
            return Err(self.cursor.expected(&format!("the version line `rtl {VERSION}`")));
        }
        let token = self.cursor.peek();
        let version: u64 = self.cursor.unsigned()?;
        if version != VERSION {
            let message = format!("this is RTL text of version {version}, and this loophoist reads version {VERSION}");
            return Err(self.cursor.error_at(token.offset, message));
        }
        self.cursor.end_of_line()
    }
}
