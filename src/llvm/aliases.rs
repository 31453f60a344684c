//! Aliases and indirect functions: what each finally names, and where its uses may name that instead.

use super::fault::quoted;
use super::unit::Unit;
use super::{Fault, MAX_NESTING, Result};
use crate::rtl::{Function, IdMap, SymbolAlias, SymbolId, SymbolKind};

/// An `alias` or an `ifunc` of the input.
#[derive(Clone, Copy)]
pub(super) struct Alias {
    pub name: SymbolId,
    /// It is `unnamed_addr`.
    pub address_is_insignificant: bool,
    /// In the source.
    pub offset: u32,
}

impl Unit<'_> {
    /// Makes each alias name a definition, once every symbol is declared.
    pub fn resolve_aliases(&mut self, definitions: impl Iterator<Item = SymbolId>) -> Result<()> {
        let mut has_body: IdMap<SymbolId, bool> = IdMap::default();
        definitions.for_each(|symbol| has_body[symbol] = true);
        for alias in self.aliases.clone() {
            self.resolve_alias(alias.name, &has_body).map_err(|fault| fault.at(alias.offset))?;
        }
        for entry in &mut self.structors {
            if let SymbolKind::Alias(SymbolAlias { target, offset: 0, .. }) = self.globals[entry.function].kind {
                entry.function = target;
            }
        }
        Ok(())
    }

    fn resolve_alias(&mut self, id: SymbolId, has_body: &IdMap<SymbolId, bool>) -> Result<()> {
        let (alias, named) = (&self.globals[id], self.globals[id].defined_by().unwrap_or(id));
        let is_indirect = matches!(alias.kind, SymbolKind::Indirect(_));
        let (target_id, offset) = self.follow_aliases(if is_indirect { named } else { id })?;
        let target = &self.globals[target_id];
        let is_defined = match target.kind {
            SymbolKind::Function => has_body[target_id] && (offset == 0 || !is_indirect),
            SymbolKind::Data(_) => !is_indirect && !target.common,
            SymbolKind::Indirect(_) => !is_indirect && offset == 0,
            _ => false,
        };
        if !is_defined || target.thread_local != alias.thread_local {
            let (name, target) = (quoted(alias.name()), quoted(target.name()));
            return Err(Fault::new(format!(
                "{name} needs a definition of its own kind in this file: {target} is none"
            )));
        }
        // Where the linker or the loader may bind either name to something else, each use must keep its name.
        let is_final = [alias, target].iter().all(|symbol| symbol.is_near() && !symbol.is_replaceable());
        let (kind, is_retained) = match (&alias.kind, &target.kind) {
            (_, &SymbolKind::Indirect(resolver)) => (SymbolKind::Indirect(self.follow_aliases(resolver)?.0), false),
            (&SymbolKind::Alias(own), _) => {
                (SymbolKind::Alias(SymbolAlias { target: target_id, offset, ..own }), alias.retained)
            }
            _ => (SymbolKind::Indirect(target_id), alias.retained),
        };
        self.globals[id].kind = kind;
        self.globals[target_id].retained |= is_retained;
        self.facts[target_id].escapes = true;
        self.facts[id].stands_for = is_final.then_some((target_id, offset));
        Ok(())
    }

    /// The symbol at the end of a chain of aliases, and the offset from it.
    fn follow_aliases(&self, mut symbol: SymbolId) -> Result<(SymbolId, i64)> {
        let mut offset = 0i64;
        for _ in 0..=MAX_NESTING {
            let SymbolKind::Alias(alias) = self.globals[symbol].kind else { return Ok((symbol, offset)) };
            (symbol, offset) = (alias.target, offset.wrapping_add(alias.offset));
        }
        Err(Fault::new(format!("aliases form a cycle, or a chain of more than {MAX_NESTING}")))
    }

    /// rustc merges equal functions into aliases whose address does not matter. For a backend that may not know aliases,
    /// a copy serves.
    pub fn copy_aliased(&mut self, functions: &mut Vec<Function>) {
        let mut bodies: IdMap<SymbolId, Option<usize>> = IdMap::default();
        functions.iter().enumerate().for_each(|(index, func)| bodies[func.symbol] = Some(index));
        for alias in self.aliases.iter().filter(|alias| alias.address_is_insignificant) {
            let SymbolKind::Alias(SymbolAlias { target, offset: 0, .. }) = self.globals[alias.name].kind else {
                continue;
            };
            let has_no_label = |func: &&Function| func.layout().iter().all(|&block| func[block].label.is_none());
            let Some(mut copy) = bodies[target].map(|index| &functions[index]).filter(has_no_label).cloned() else {
                continue;
            };
            copy.symbol = alias.name;
            let original = self.globals[target].clone();
            let symbol = &mut self.globals[alias.name];
            (symbol.kind, symbol.section, symbol.comdat) = (SymbolKind::Function, original.section, original.comdat);
            (symbol.attributes, symbol.function_align) = (original.attributes, original.function_align);
            // The alias has a linkage of its own.
            (symbol.attributes.one_definition, symbol.attributes.discardable) = (false, false);
            functions.push(copy);
        }
    }
}
