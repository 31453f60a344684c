//! Inline assembly as it is parsed. What empty assembly does follows from its constraints: each output gets the input
//! that is tied to it.

use crate::rtl::InlineAssembly;

/// Assembly that is for the backend.
#[derive(Debug)]
pub(super) struct AssemblySite {
    pub assembly: InlineAssembly,
    pub has_side_effect: bool,
    /// In [`Body::argument_attributes`](super::syntax::Body::argument_attributes).
    pub first_argument: usize,
}

/// The most outputs in memory that may have a tied input.
const MOST_STORES: usize = 4;

/// Empty assembly. Arguments are known by their places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Assembly {
    pub arguments: u8,
    /// The argument that becomes the result.
    pub result: Option<u8>,
    /// An address, and what is stored there.
    pub stores: [Option<(u8, u8)>; MOST_STORES],
    /// Whether it must run, in order, and the optimiser must assume that it reads and writes memory.
    pub is_barrier: bool,
}

impl Assembly {
    /// `None` if a result would be whatever a register held, or there are too many operands.
    pub fn new(constraints: &str, has_result: bool, has_side_effect: bool) -> Option<Assembly> {
        let is_barrier =
            has_side_effect || !has_result || constraints.contains("~{memory}") || constraints.contains('*');
        let mut assembly = Assembly { is_barrier, ..Assembly::default() };
        // For each output, the argument that gives its address, if it is in memory.
        let mut outputs: Vec<Option<u8>> = Vec::new();
        for constraint in constraints.split(',').filter(|each| !each.is_empty() && !each.starts_with('~')) {
            let argument = assembly.arguments;
            if constraint.starts_with('=') {
                outputs.push(constraint.contains('*').then_some(argument));
                if !constraint.contains('*') {
                    continue;
                }
            } else if let Some(tie) = constraint.split('|').find_map(|choice| choice.parse::<usize>().ok()) {
                match *outputs.get(tie)? {
                    Some(address) => {
                        *assembly.stores.iter_mut().find(|store| store.is_none())? = Some((address, argument))
                    }
                    None => assembly.result = Some(argument),
                }
            }
            assembly.arguments = argument.checked_add(1)?;
        }
        let in_registers = outputs.iter().filter(|address| address.is_none()).count();
        (in_registers == usize::from(has_result) && assembly.result.is_some() == has_result).then_some(assembly)
    }
}
