//! Support for moving garbage collectors. `docs/collectors.md` is the manual.
//!
//! Before any other pass runs, [`list`] makes each safepoint read every live reference and set it anew. From then on
//! a move is plain data flow, and no pass needs to know of it. [`verify`] checks that this stays so.

pub(crate) mod list;
pub(crate) mod polls;
pub(crate) mod prune;
pub(crate) mod verify;
