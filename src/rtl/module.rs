//! Modules: functions, and the symbols, types and strings that they share.

use std::ops::{Index, IndexMut};

use super::expr::Interner;
use super::{
    AliasType, Function, FunctionAttributes, HashMap, Id, IdMap, IndexMap, Mode, NameId, Protections, Regions,
    SymbolAlias, SymbolId, TypeId,
};

/// Who else can see a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Linkage {
    /// Every module.
    #[default]
    Global,
    /// This module only.
    Internal,
    /// Every module; another definition may replace this one, and without any its address is 0.
    Weak,
}

/// How code finds a thread-local symbol. Each model is quicker than the one before, and assumes more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TlsModel {
    /// It may be in any linked image, even one that `dlopen` loads.
    GeneralDynamic,
    /// It is in the image of its users, which `dlopen` may load.
    LocalDynamic,
    /// It is in an image that is loaded when the program starts.
    InitialExec,
    /// It and its users are in the executable.
    LocalExec,
}

impl TlsModel {
    /// Each model, with its word in RTL text.
    pub(super) const WORDS: [(TlsModel, &str); 4] = [
        (TlsModel::GeneralDynamic, "general_dynamic"),
        (TlsModel::LocalDynamic, "local_dynamic"),
        (TlsModel::InitialExec, "initial_exec"),
        (TlsModel::LocalExec, "local_exec"),
    ];
}

/// An address inside a datum: `symbol + addend - minus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// In bytes from the start of the datum.
    pub offset: u64,
    /// The integer mode stored.
    pub mode: Mode,
    /// Whose address.
    pub symbol: SymbolId,
    /// Added to it.
    pub addend: i64,
    /// Whose address is subtracted.
    pub minus: Option<SymbolId>,
}

/// The definition of a global datum. Memory is little-endian.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Data {
    /// In bytes.
    pub size: u64,
    /// A power of two.
    pub align: u32,
    /// Writing it is an error.
    pub constant: bool,
    /// Every access to it is in this module and names it as its [`Object`](super::Object).
    pub unescaped: bool,
    /// If it is all zeros, the section that it names need take no room in the object file.
    pub bss: bool,
    /// The first bytes; the rest are zero.
    pub bytes: Vec<u8>,
    /// Addresses that replace some of the bytes, by rising offset.
    pub relocations: Vec<Relocation>,
}

impl Data {
    /// Writable zeros.
    pub fn zeroed(size: u64, align: u32) -> Data {
        Data { size, align, constant: false, unescaped: false, bss: false, bytes: Vec::new(), relocations: Vec::new() }
    }

    /// Whether it holds nothing but zeros.
    pub fn is_zero(&self) -> bool {
        self.relocations.is_empty() && self.bytes.iter().all(|&byte| byte == 0)
    }
}

/// What a symbol names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A function: defined here if one of the module's functions has this symbol.
    Function,
    /// A datum defined here.
    Data(Data),
    /// A datum defined elsewhere.
    ExternalData,
    /// The block that has this symbol as its [`label`](super::Block::label).
    Label,
    /// Another name for something that is defined here.
    Alias(SymbolAlias),
    /// The function whose address this one, its resolver, returns when the program is loaded: ELF's `ifunc`.
    Indirect(SymbolId),
}

/// A named address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    name: String,
    /// What it names.
    pub kind: SymbolKind,
    /// Who else can see it.
    pub linkage: Linkage,
    /// It is in the same linked image as its users. See [`Symbol::is_near`].
    pub dso_local: bool,
    /// Other linked images cannot see it.
    pub hidden: bool,
    /// Other linked images can see it, but cannot replace it for this one.
    pub protected: bool,
    /// A definition in another linked image may take its place when the program is loaded.
    pub interposable: bool,
    /// For a weak datum of zeros: the linker merges all of this name into the largest.
    pub common: bool,
    /// The linker must keep it even if nothing refers to it.
    pub retained: bool,
    /// Its comdat group. Of all groups with one name the linker keeps one, with all its members.
    pub comdat: Option<String>,
    /// Each thread has its own.
    pub thread_local: bool,
    /// How it is found, if it is thread-local. See [`Symbol::thread_local_model`].
    pub tls_model: Option<TlsModel>,
    /// The object-file section that it asks for.
    pub section: Option<String>,
    /// For a function, a power of two that must divide its address.
    pub function_align: u32,
    /// For a function, what the source asks of its code.
    pub attributes: FunctionAttributes,
}

impl Symbol {
    /// A global symbol with no other attribute.
    pub fn new(name: impl Into<String>, kind: SymbolKind) -> Symbol {
        Symbol {
            name: name.into(),
            kind,
            linkage: Linkage::Global,
            dso_local: false,
            hidden: false,
            protected: false,
            interposable: false,
            common: false,
            retained: false,
            comdat: None,
            thread_local: false,
            tls_model: None,
            section: None,
            function_align: 1,
            attributes: FunctionAttributes::default(),
        }
    }

    /// Its name, unique in the module. It may hold any character.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether code can reach it relative to itself, without the global offset table.
    pub fn is_near(&self) -> bool {
        let is_local = self.dso_local || self.linkage == Linkage::Internal || self.kind == SymbolKind::Label;
        is_local && !matches!(self.kind, SymbolKind::Indirect(_))
    }

    /// The model of a thread-local symbol. One that states none is taken to be used by an executable.
    pub fn thread_local_model(&self) -> Option<TlsModel> {
        let may_be_missing = self.linkage == Linkage::Weak && !matches!(self.kind, SymbolKind::Data(_));
        let usual = if self.is_near() && !may_be_missing { TlsModel::LocalExec } else { TlsModel::InitialExec };
        self.thread_local.then_some(self.tls_model.unwrap_or(usual))
    }

    /// Whether the program may get another definition than this module's, which then proves nothing.
    pub fn is_replaceable(&self) -> bool {
        self.linkage == Linkage::Weak || self.interposable
    }

    /// Makes a plain declaration of an `inline_only` function whose body has gone.
    pub(crate) fn forget_inline_copy(&mut self) {
        self.attributes = FunctionAttributes { no_plt: self.attributes.no_plt, ..FunctionAttributes::default() };
        self.interposable = false;
    }

    /// Its definition, if it is a datum defined here that no other definition can replace.
    pub fn final_data(&self) -> Option<&Data> {
        match &self.kind {
            SymbolKind::Data(data) if !self.is_replaceable() => Some(data),
            _ => None,
        }
    }
}

/// All of a module but its function bodies. Index it with a [`SymbolId`], [`TypeId`] or [`NameId`].
#[derive(Clone, Debug, Default)]
pub struct Globals {
    /// The name of the target that the module was made for.
    pub target: Option<String>,
    /// Functions to run before `main`, each with its priority; lower runs first.
    pub constructors: Vec<(u32, SymbolId)>,
    /// Functions to run at exit, each with its priority; higher runs first.
    pub destructors: Vec<(u32, SymbolId)>,
    /// Each function and datum gets a section of its own, which the linker can drop if it is unused.
    pub separate_sections: bool,
    /// Lines of assembly that go before all else in its file.
    pub assembly: Vec<String>,
    /// What its object file is marked with.
    pub protections: Protections,
    /// Where it came from. With this, the backend makes line tables of the positions of its instructions.
    pub source: Option<super::SourceUnit>,
    /// What each function touches. It is filled only while the passes run, as an edit of the module could make it false.
    pub(crate) regions: IdMap<SymbolId, Regions>,
    pub(super) exception_types: IndexMap<SymbolId, ()>,
    symbols: Vec<Symbol>,
    by_name: HashMap<String, SymbolId>,
    types: Vec<AliasType>,
    names: Interner<String>,
}

impl Globals {
    /// Adds a symbol. If the name is taken, nothing changes and that symbol is returned.
    pub fn declare(&mut self, symbol: Symbol) -> SymbolId {
        self.find(&symbol.name).unwrap_or_else(|| {
            let id = SymbolId::new(self.symbols.len());
            self.by_name.insert(symbol.name.clone(), id);
            self.symbols.push(symbol);
            id
        })
    }

    /// Gives a symbol a name that no other has.
    #[cfg(feature = "cli")]
    pub(crate) fn rename(&mut self, id: SymbolId, name: String) {
        let old = std::mem::replace(&mut self.symbols[id.index()].name, name.clone());
        if self.by_name.get(&old) == Some(&id) {
            self.by_name.remove(&old);
        }
        self.by_name.insert(name, id);
    }

    /// The symbol with this name.
    pub fn find(&self, name: &str) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    /// Every symbol, in the order of declaration.
    pub fn symbols(&self) -> impl ExactSizeIterator<Item = SymbolId> + use<> {
        (0..self.symbols.len()).map(SymbolId::new)
    }

    /// Adds a type for type-based aliasing.
    pub fn add_type(&mut self, alias_type: AliasType) -> TypeId {
        self.types.push(alias_type);
        TypeId::new(self.types.len() - 1)
    }

    /// Every type, in the order of definition.
    pub fn types(&self) -> impl ExactSizeIterator<Item = TypeId> + use<> {
        (0..self.types.len()).map(TypeId::new)
    }

    /// The identifier of a string, for an [`Origin`](super::Origin).
    pub fn intern_name(&mut self, name: &str) -> NameId {
        NameId::new(self.names.intern(name.to_owned()))
    }

    /// How many strings are interned.
    pub fn name_count(&self) -> usize {
        self.names.values.len()
    }
}

impl Index<SymbolId> for Globals {
    type Output = Symbol;

    #[inline]
    fn index(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id.index()]
    }
}

impl IndexMut<SymbolId> for Globals {
    fn index_mut(&mut self, id: SymbolId) -> &mut Symbol {
        &mut self.symbols[id.index()]
    }
}

impl Index<TypeId> for Globals {
    type Output = AliasType;

    fn index(&self, id: TypeId) -> &AliasType {
        &self.types[id.index()]
    }
}

impl Index<NameId> for Globals {
    type Output = str;

    fn index(&self, id: NameId) -> &str {
        &self.names.values[id.index()]
    }
}

/// A unit of compilation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// What the functions share. Passes only read it, so functions can be optimised in parallel.
    pub globals: Globals,
    /// The function bodies.
    pub functions: Vec<Function>,
}

impl Module {
    /// The body of the function with this name.
    pub fn function(&self, name: &str) -> Option<&Function> {
        let symbol = self.globals.find(name)?;
        self.functions.iter().find(|func| func.symbol == symbol)
    }
}
