//! Keeps what the analysis has found out from one pass to the next.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Answers, Atoms, Induction};
use crate::analysis::facts::Facts;
use crate::rtl::Mode;

type Tables = (Atoms, Answers);

/// The analysis's tables while no pass has them.
#[derive(Clone, Debug, Default)]
pub(crate) struct InductionMemo(Arc<Mutex<Tables>>);

impl InductionMemo {
    pub(crate) fn resume<'a>(&self, facts: Facts<'a>, widest_int: Mode) -> CachedInduction<'a> {
        let mut induction = Induction::with_facts(facts, widest_int);
        self.exchange(&mut induction);
        CachedInduction { induction, memo: self.clone() }
    }

    fn exchange(&self, induction: &mut Induction<'_>) {
        let (atoms, known) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::swap(atoms, &mut induction.atoms);
        std::mem::swap(known, &mut induction.known);
    }
}

/// An [`Induction`] that hands its tables back when it is dropped.
pub(crate) struct CachedInduction<'a> {
    induction: Induction<'a>,
    memo: InductionMemo,
}

impl Drop for CachedInduction<'_> {
    fn drop(&mut self) {
        self.induction.drop_assumptions();
        self.memo.exchange(&mut self.induction);
    }
}

impl<'a> Deref for CachedInduction<'a> {
    type Target = Induction<'a>;

    fn deref(&self) -> &Induction<'a> {
        &self.induction
    }
}

impl DerefMut for CachedInduction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.induction
    }
}
