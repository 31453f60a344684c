//! The passes that recognise what some code computes as a whole, and put a quicker way in its place.
//! `docs/passes/idiom.md` describes them.

pub(crate) mod bit_count;
pub(crate) mod bulk;
pub(crate) mod bytes;

mod last_trip;
