//! How a symbol is linked, from its keywords and the module's flags.

use super::attributes::Requests;
use crate::rtl::{Data, Linkage, Symbol, SymbolKind, TlsModel};

/// The keywords before the type of a global or a function.
#[derive(Default)]
pub(super) struct Prefix {
    pub linkage: Linkage,
    /// It is declared without an initialiser.
    pub external: bool,
    /// What is written here is only a copy of the definition.
    pub defined_elsewhere: bool,
    /// The linker joins it to arrays of the same name.
    pub appending: bool,
    pub common: bool,
    /// Every definition of it does the same.
    pub one_definition: bool,
    /// It need not be kept where it is not used.
    pub discardable: bool,
    pub dso_local: bool,
    pub hidden: bool,
    pub protected: bool,
    /// The most general model that it needs.
    pub thread_local: Option<TlsModel>,
    pub address_is_insignificant: bool,
    /// It may hold something other than its initialiser when the program starts.
    pub externally_initialised: bool,
}

impl Prefix {
    /// Sets the linkage of a symbol, whose kind and section are set already.
    pub fn apply(&self, symbol: &mut Symbol, is_defined: bool, module: &Requests<'_>) {
        let in_library = module.is_pic && !module.is_pie;
        (symbol.linkage, symbol.hidden, symbol.protected) = (self.linkage, self.hidden, self.protected);
        symbol.thread_local = self.thread_local.is_some();
        let is_zero = matches!(&symbol.kind, SymbolKind::Data(data) if data.is_zero());
        symbol.common = self.common && is_zero && !symbol.thread_local && symbol.section.is_none();

        // `dso_local` is not always taken at its word. IR made without `-fPIE` calls everything local, but
        // the output must link as PIE; and a linker will not bind a library to its own visible symbols.
        let is_bound_here = self.hidden || self.protected || self.linkage == Linkage::Internal;
        let is_present = is_defined || self.linkage != Linkage::Weak;
        symbol.dso_local = (self.dso_local && is_defined && !in_library)
            || (self.hidden && is_present)
            || (self.protected && is_defined);
        symbol.interposable = module.semantic_interposition && is_defined && !is_bound_here && !self.dso_local;

        let by_flags = match (in_library, symbol.is_near()) {
            (true, false) => TlsModel::GeneralDynamic,
            (true, true) => TlsModel::LocalDynamic,
            (false, false) => TlsModel::InitialExec,
            (false, true) => TlsModel::LocalExec,
        };
        symbol.tls_model = self.thread_local.map(|declared| declared.max(by_flags));
    }
}

/// The attribute by which `#pragma clang section` names the section of this kind of datum.
pub(super) fn section_attribute(data: &Data) -> &'static str {
    match data.constant {
        true if data.relocations.is_empty() => "rodata-section",
        true => "relro-section",
        false if data.is_zero() => "bss-section",
        false => "data-section",
    }
}
