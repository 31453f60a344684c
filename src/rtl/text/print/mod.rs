//! Prints modules, functions and their parts.

mod attributes;
mod expr;
mod globals;
mod handler;
mod inst;
mod names;

use std::fmt::{self, Display, Formatter};

pub use names::Names;

use super::VERSION;
use super::spelling::Spelled;
use crate::rtl::{
    BlockId, CallingConvention, Dest, ExprId, Extension, FloatFormat, Function, Globals, Id, Inst, InstId, Module,
    NameId, Origin, Passing, PassingKind, Reg, UnrollHint, VectorHint,
};

/// Something that [`Function::show`] can display. Each converts from what it holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// The whole function, from `&Function`.
    Function,
    /// A block's name.
    Block(BlockId),
    /// An instruction of the function.
    Inst(InstId),
    /// An instruction that need not be stored in it.
    Loose(&'a Inst),
    /// A tree.
    Expr(ExprId),
    /// A register's name.
    Reg(Reg),
    /// A destination.
    Dest(Dest),
}

macro_rules! item_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl<'a> From<$source> for Item<'a> {
            fn from(source: $source) -> Self {
                Item::$variant(source)
            }
        }
    )*};
}
item_from! { BlockId => Block, InstId => Inst, &'a Inst => Loose, ExprId => Expr, Reg => Reg, Dest => Dest, }

impl From<&Function> for Item<'_> {
    fn from(_: &Function) -> Self {
        Item::Function
    }
}

/// Displays part of a function as RTL text. It does no work until it is displayed.
#[derive(Clone, Copy, Debug)]
pub struct Show<'a> {
    func: &'a Function,
    globals: &'a Globals,
    item: Item<'a>,
    names: Option<&'a Names>,
    origins: bool,
}

impl Function {
    /// Displays a [`BlockId`], [`InstId`], `&Inst`, [`ExprId`], [`Reg`] or [`Dest`] of this function,
    /// or, given `self`, all of it.
    ///
    /// A part takes time in proportion to its own size, so its registers and blocks go by their own
    /// names, which may repeat, or else by index. [`Show::with_names`] gives those of the full text.
    pub fn show<'a>(&'a self, globals: &'a Globals, item: impl Into<Item<'a>>) -> Show<'a> {
        let item = item.into();
        Show { func: self, globals, item, names: None, origins: matches!(item, Item::Function) }
    }
}

impl<'a> Show<'a> {
    /// Uses these names, which must have been made for the function as it is now.
    #[must_use]
    pub fn with_names(self, names: &'a Names) -> Show<'a> {
        Show { names: Some(names), ..self }
    }

    /// Says whether instructions show where they came from. By default only a whole function does.
    #[must_use]
    pub fn with_origins(self, origins: bool) -> Show<'a> {
        Show { origins, ..self }
    }

    fn part(&self, item: impl Into<Item<'a>>) -> Show<'a> {
        Show { item: item.into(), ..*self }
    }

    fn function(&self, out: &mut Formatter<'_>, names: &Names) -> fmt::Result {
        let func = self.func;
        let file = func.all_insts().find_map(|(_, inst)| func[inst].origin.file).filter(|_| self.origins);
        self.function_header(out, file)?;
        for slot in func.slots() {
            write!(out, "  slot #{} size {} align {}", slot.index(), func[slot].size, func[slot].align)?;
            flag(out, func[slot].array, "array")?;
            flag(out, func[slot].scratch, "scratch")?;
            out.write_str("\n")?;
        }
        for line in names.declared().chunks(8) {
            out.write_str("  regs ")?;
            separated(out, line, |out, &reg| write!(out, "{}:{}", self.part(reg), func[reg].mode()))?;
            out.write_str("\n")?;
        }
        let references: Vec<Reg> = func.references.iter().copied().filter(|&reg| !names.reg(reg).is_empty()).collect();
        for line in references.chunks(8) {
            out.write_str("  references ")?;
            separated(out, line, |out, &reg| self.part(reg).fmt(out))?;
            out.write_str("\n")?;
        }
        for &block in func.layout() {
            self.block_header(out, block)?;
            for &id in &func[block].insts {
                out.write_str("  ")?;
                self.inst(out, &func[id], Some(id), file)?;
                out.write_str("\n")?;
            }
        }
        out.write_str("}\n")
    }

    fn function_header(&self, out: &mut Formatter<'_>, file: Option<NameId>) -> fmt::Result {
        let signature = &self.func.signature;
        let symbol = &self.globals[self.func.symbol];
        write!(out, "function {}(", Spelled::Symbol(symbol.name()))?;
        separated(out, &signature.params, |out, param| {
            write!(out, "{}:{}", self.part(param.reg), self.func[param.reg].mode())?;
            passing(out, param.passing)?;
            flag(out, param.no_alias, "no_alias")?;
            if param.dereferenceable != 0 {
                write!(out, " dereferenceable {}", param.dereferenceable)?;
            }
            Ok(())
        })?;
        if signature.variadic {
            out.write_str(if signature.params.is_empty() { "..." } else { ", ..." })?;
        }
        out.write_str(if signature.results.is_empty() { ")" } else { ") -> " })?;
        separated(out, &signature.results, |out, &(mode, widening)| {
            write!(out, "{mode}")?;
            extension(out, widening)
        })?;
        result_formats(out, &signature.result_formats)?;
        convention(out, signature.convention)?;
        globals::symbol_attributes(out, self.globals, symbol)?;
        flag(out, self.func.runs_once, "runs_once")?;
        self.func.entry_count.map_or(Ok(()), |count| write!(out, " entry_count {count}"))?;
        flag(out, self.func.selected, "selected")?;
        if let Some(file) = file {
            write!(out, " file {}", Spelled::String(&self.globals[file]))?;
        }
        if self.origins {
            let Origin { file: own_file, line, column, .. } = self.func.origin;
            self.origin(out, Origin { file: own_file, line, column, ..Origin::default() }, file)?;
        }
        out.write_str(" {\n")
    }

    fn block_header(&self, out: &mut Formatter<'_>, block: BlockId) -> fmt::Result {
        write!(out, "{}:", self.part(block))?;
        if let Some(label) = self.func[block].label {
            write!(out, " label {}", Spelled::Symbol(self.globals[label].name()))?;
        }
        let hints = self.func[block].hints;
        match hints.unroll {
            UnrollHint::None => {}
            UnrollHint::Disable => out.write_str(" unroll disable")?,
            UnrollHint::Enable => out.write_str(" unroll enable")?,
            UnrollHint::Full => out.write_str(" unroll full")?,
            UnrollHint::Count(count) => write!(out, " unroll {count}")?,
        }
        match hints.vectorize {
            VectorHint::None => {}
            VectorHint::Disable => out.write_str(" vectorize disable")?,
            VectorHint::Enable => out.write_str(" vectorize enable")?,
            VectorHint::Width(width) => write!(out, " vectorize {width}")?,
        }
        flag(out, hints.no_runtime_unroll, "no_runtime_unroll")?;
        flag(out, hints.must_progress, "must_progress")?;
        flag(out, hints.secondary, "secondary")?;
        flag(out, hints.peeled, "peeled")?;
        if let Some(domain) = hints.alias_domain {
            write!(out, " alias_domain {domain}")?;
        }
        out.write_str("\n")
    }
}

impl Display for Show<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match (self.item, self.names) {
            (Item::Function, Some(names)) => self.function(out, names),
            (Item::Function, None) => self.with_names(&Names::new(self.func)).fmt(out),
            (Item::Block(block), Some(names)) => out.write_str(names.block(block)),
            (Item::Block(block), None) => match &self.func[block].name {
                Some(name) => Spelled::Word(name).fmt(out),
                // Slot 0 of the arena is never used, so this numbers a fresh function's blocks from 0.
                None => write!(out, "b{}", block.index().saturating_sub(1)),
            },
            (Item::Reg(reg), Some(names)) if !names.reg(reg).is_empty() => out.write_str(names.reg(reg)),
            (Item::Reg(reg), _) => match self.func[reg].name() {
                Some(name) => write!(out, "{}{}", names::sigil(&self.func[reg]), Spelled::Register(name)),
                None => write!(out, "%{}", reg.index()),
            },
            (Item::Inst(id), _) => self.inst(out, &self.func[id], Some(id), None),
            (Item::Loose(inst), _) => self.inst(out, inst, None, None),
            (Item::Expr(tree), _) => self.expr(out, tree, None),
            (Item::Dest(dest), _) => self.dest(out, dest, None),
        }
    }
}

/// The text form, which [`parse`](crate::rtl::parse) reads back. `{:#}` leaves out origins.
impl Display for Module {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "rtl {VERSION}")?;
        globals::declarations(out, self)?;
        let origins = !out.alternate();
        self.functions
            .iter()
            .try_for_each(|func| write!(out, "\n{}", func.show(&self.globals, func).with_origins(origins)))
    }
}

fn separated<T>(
    out: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    mut print: impl FnMut(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_str(", ")?;
        }
        print(out, item)?;
    }
    Ok(())
}

fn flag(out: &mut Formatter<'_>, is_set: bool, word: &str) -> fmt::Result {
    if is_set { write!(out, " {word}") } else { Ok(()) }
}

fn extension(out: &mut Formatter<'_>, extension: Extension) -> fmt::Result {
    flag(out, extension == Extension::Sign, "signext")?;
    flag(out, extension == Extension::Zero, "zeroext")
}

fn passing(out: &mut Formatter<'_>, passing: Passing) -> fmt::Result {
    match passing.kind {
        PassingKind::Plain => {}
        PassingKind::ByValue { size, align } => write!(out, " by_value {size} align {align}")?,
        PassingKind::StructReturn => out.write_str(" struct_return")?,
        PassingKind::Group { parts, align } => write!(out, " group {parts} align {align}")?,
    }
    passing.format.map_or(Ok(()), |format| write!(out, " {}", format.word()))?;
    extension(out, passing.extension)
}

fn convention(out: &mut Formatter<'_>, convention: CallingConvention) -> fmt::Result {
    flag(out, convention == CallingConvention::PreserveNone, "preserve_none")
}

fn result_formats(out: &mut Formatter<'_>, formats: &[(usize, FloatFormat)]) -> fmt::Result {
    formats.iter().try_for_each(|(index, format)| write!(out, " result {index} {}", format.word()))
}
