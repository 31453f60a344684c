//! The passes that tidy straight-line code and branches. Each is one quick sweep, since it runs
//! several times on every function. `docs/passes/scalar.md` describes them.

pub(crate) mod const_prop;
pub(crate) mod constant;
pub(crate) mod copy_prop;
pub(crate) mod cse;
pub(crate) mod dce;
pub(crate) mod dse;
pub(crate) mod expand;
pub(crate) mod flatten;
pub(crate) mod fold;
pub(crate) mod if_convert;
pub(crate) mod implied;
pub(crate) mod join_loads;
pub(crate) mod overflow;
pub(crate) mod short_copies;
pub(crate) mod simplify_cfg;
pub(crate) mod split_branch;
pub(crate) mod split_slots;
pub(crate) mod trim;
pub(crate) mod unselect;

mod thread;
