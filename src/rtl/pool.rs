//! Constant pools: read-only arrays that belong to one function. A pass can make one where it could not
//! add a datum, since the module's symbols are shared between threads.

use super::{Expr, ExprId, Function, Id, Mode, Op, PoolId, SymbolId};

/// Constant pools.
impl Function {
    /// The address, in the target's pointer mode, of a read-only array that is aligned as its entries are. They
    /// must have one mode, and each must be [fixed](Function::is_pool_entry).
    pub fn pool_address(&mut self, mode: Mode, entries: &[ExprId]) -> ExprId {
        let id = PoolId::new(self.pools.intern(entries.to_vec()));
        self.intern(Expr::new(Op::Pool(id), mode, &[]))
    }

    /// The entries of a pool.
    pub fn pool(&self, id: PoolId) -> &[ExprId] {
        &self.pools.values[id.index()]
    }

    /// Every pool ever made, used or not.
    pub fn pools(&self) -> impl ExactSizeIterator<Item = PoolId> + use<> {
        (0..self.pools.values.len()).map(PoolId::new)
    }

    /// Whether a tree is an integer or float constant, or a symbol plus a constant.
    pub fn is_pool_entry(&self, tree: ExprId) -> bool {
        matches!(self[tree].op, Op::Int(_) | Op::Float(_)) || self.as_symbol_offset(tree).is_some()
    }

    /// The symbol and the constant, if the tree is their sum or just the symbol.
    pub(crate) fn as_symbol_offset(&self, tree: ExprId) -> Option<(SymbolId, i64)> {
        let (base, offset) = self.split_offset(tree);
        if let Op::Symbol(symbol) = self[base].op { Some((symbol, offset)) } else { None }
    }
}
