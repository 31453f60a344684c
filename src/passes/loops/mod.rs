//! The passes that change the shape of one loop, or its counters.

pub(crate) mod body;
pub(crate) mod checks;
pub(crate) mod closed_form;
pub(crate) mod dead_loop;
pub(crate) mod distribute;
pub(crate) mod divide;
pub(crate) mod end_flag;
pub(crate) mod guard;
pub(crate) mod index_split;
pub(crate) mod invert;
pub(crate) mod obstacle;
pub mod peel;
pub(crate) mod shorten;
pub(crate) mod split;
pub(crate) mod strength;
pub mod unroll;
pub mod unswitch;
pub(crate) mod version;
pub(crate) mod widen;
