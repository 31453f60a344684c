//! Terms over machine integers, and a decision procedure for claims about them.
//!
//! [`terms`] and [`arithmetic`] put terms in a normal form, which settles most claims. For the rest, [`facts`] picks
//! what is relevant, [`translate`] states it in unbounded integers, and [`solver`] looks for a contradiction.
//! Every step may give up, and none may claim what is false.

mod arithmetic;
mod facts;
mod linear;
mod solver;
mod terms;
mod translate;

pub(crate) use facts::Facts;
pub(crate) use terms::{Node, Term, Terms};
