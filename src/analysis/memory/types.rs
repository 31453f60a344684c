//! Type-based aliasing over struct paths: two accesses may overlap only if the path of one, followed
//! from its enclosing type down to a scalar and on to more general types, meets the other.

use crate::rtl::{Globals, TypeId, TypeTag};

/// Types nested deeper than this are taken to alias anything.
const MAX_PATH: usize = 64;

enum Walk {
    /// It met the other access's enclosing type, at the same offset or not.
    Met(bool),
    Root(TypeId),
}

fn walk(globals: &Globals, from: TypeTag, other: TypeTag) -> Walk {
    let (mut at, mut offset) = (from.base, from.offset);
    for _ in 0..MAX_PATH {
        if at == other.base {
            return Walk::Met(offset == other.offset);
        }
        let members = &globals[at].members;
        let Some(&(start, member)) = members[..members.partition_point(|member| member.0 <= offset)].last() else {
            return Walk::Root(at);
        };
        (at, offset) = (member, offset - start);
    }
    Walk::Met(true)
}

pub(super) fn may_alias(globals: &Globals, a: TypeTag, b: TypeTag) -> bool {
    match (walk(globals, a, b), walk(globals, b, a)) {
        (Walk::Met(same), _) | (_, Walk::Met(same)) => same,
        // Types under different roots come from different languages, and say nothing of each other.
        (Walk::Root(first), Walk::Root(second)) => first != second,
    }
}
