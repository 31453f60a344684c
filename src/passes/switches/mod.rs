//! The passes that remove the jump of a `switch`. `docs/passes/switches.md` describes them.

pub(crate) mod lookup;
pub(crate) mod thread;
