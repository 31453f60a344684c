//! Names for algebraic rules, by which tests see that each one is checked.
//!
//! A function that folds or expands returns a [`Rewrite`], and only [`rule`] makes one, so no result is without a
//! name. `check::algebra` finds the names in the source, and fails unless its cases apply every one. Outside tests
//! a name is dropped at once, and costs nothing.

use crate::rtl::ExprId;

/// The tree that stands for a node, if some rule gives one.
pub(crate) type Rewrite = Option<Named<ExprId>>;

/// What a rule gives.
pub(crate) struct Named<T> {
    #[cfg(test)]
    name: &'static str,
    value: T,
}

/// The result of the rule with this name, which must be a literal that no other rule has.
#[inline(always)]
#[cfg_attr(not(test), expect(unused_variables))]
pub(crate) fn rule<T>(name: &'static str, value: T) -> Option<Named<T>> {
    Some(Named {
        #[cfg(test)]
        name,
        value,
    })
}

/// Names a step that only some uses of a rule take.
#[inline(always)]
#[cfg_attr(not(test), expect(unused_variables))]
pub(crate) fn sub_rule<T>(name: &'static str, value: T) -> T {
    #[cfg(test)]
    APPLIED.with_borrow_mut(|applied| applied.push(name));
    value
}

impl<T> Named<T> {
    /// Finishes a result, where several rules end alike.
    #[inline(always)]
    pub(crate) fn map<U>(self, finish: impl FnOnce(T) -> U) -> Named<U> {
        Named {
            #[cfg(test)]
            name: self.name,
            value: finish(self.value),
        }
    }

    /// The result, for code that is about to use it.
    #[inline(always)]
    pub(crate) fn apply(self) -> T {
        #[cfg(test)]
        sub_rule(self.name, ());
        self.value
    }
}

/// The start of code that may be thrown away. Rules that made only such code have not been checked.
pub(crate) struct Trial {
    #[cfg(test)]
    start: usize,
}

impl Trial {
    #[inline(always)]
    pub(crate) fn start() -> Trial {
        Trial {
            #[cfg(test)]
            start: APPLIED.with_borrow(Vec::len),
        }
    }

    #[inline(always)]
    pub(crate) fn discard(self) {
        #[cfg(test)]
        APPLIED.with_borrow_mut(|applied| applied.truncate(self.start));
    }
}

#[cfg(test)]
thread_local! {
    /// The rules that this thread has applied, in order.
    pub(crate) static APPLIED: std::cell::RefCell<Vec<&'static str>> = const { std::cell::RefCell::new(Vec::new()) };
}
