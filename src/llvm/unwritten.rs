//! Finds the internal data that nothing writes, though their addresses are passed to functions of the module. They
//! become constant, so that a structure of settings gives its callees constant bounds.
//!
//! ```text
//! @shape = internal global { i32, i32 } { i32 64, i32 3 }        ; constant, since @blur only loads through %s
//! call void @blur(ptr @shape)
//! ```

use crate::rtl::{HashMap, HashSet, SymbolId};

/// What holds a pointer: the name of a datum, or a function's parameter with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Datum(SymbolId),
    Param(SymbolId, usize),
}

/// The pointers that are passed in direct calls.
#[derive(Default)]
pub(super) struct Loans {
    /// For each parameter, who passes it a pointer.
    lenders: HashMap<Holder, Vec<Holder>>,
    /// The parameters through which their function only loads, or which it passes on.
    readers: HashSet<Holder>,
}

impl Loans {
    pub fn lend(&mut self, lender: Holder, param: Holder) {
        self.lenders.entry(param).or_default().push(lender);
    }

    pub fn add_reader(&mut self, param: Holder) {
        self.readers.insert(param);
    }

    /// The holders whose pointers reach a parameter that is no reader.
    pub fn written(mut self) -> HashSet<Holder> {
        let mut pending: Vec<Holder> = self.lenders.keys().copied().filter(|it| !self.readers.contains(it)).collect();
        let mut written = HashSet::default();
        while let Some(holder) = pending.pop() {
            written.insert(holder);
            pending.extend(self.lenders.remove(&holder).into_iter().flatten());
        }
        written
    }
}
