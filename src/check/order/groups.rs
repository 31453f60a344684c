//! Proves the [alias groups](crate::rtl::AliasGroup) of a loop: that accesses which they set apart share no byte in one
//! execution of it.
//!
//! A bound or a base may be loaded in the loop, from a cell that only the groups themselves keep from being written. That
//! is no circle: the first two accesses to break a group would have got their addresses from loads that broke none.

use super::region::{Region, Site};
use super::symbols::{Symbols, View};
use crate::cfg::{Flow, LoopId};
use crate::check::prove::logic::Terms;
use crate::dataflow::Chains;
use crate::passes::claim::Reordering;
use crate::rtl::{Function, Globals, InstId};

/// The error is an access that may meet one that it is said to miss.
pub(crate) fn prove_groups(
    func: &Function,
    (flow, chains): (&Flow, &Chains),
    globals: &Globals,
    id: LoopId,
) -> Result<(), InstId> {
    let header = flow.loops.header(id);
    let whole_loop = Reordering::new(vec![header], u64::MAX);
    let region = Region::new(func, (flow, chains), globals, &whole_loop).ok_or(func.terminator(header))?;
    let group = |site: &Site| site.at.mem.group.filter(|group| Some(group.domain) == func[header].hints.alias_domain);
    let has = |groups: u32, index: u8| groups.checked_shr(index.into()).is_some_and(|bits| bits & 1 != 0);
    let (mut terms, mut steps) = (Terms::new(), 0);
    for (place, second) in region.sites.iter().enumerate() {
        for first in region.sites[..=place].iter().filter(|first| first.access.is_store || second.access.is_store) {
            let Some((a, b)) = group(first).zip(group(second)) else { continue };
            if !has(a.apart_from, b.index) && !has(b.apart_from, a.index) {
                continue;
            }
            let has_time = steps + terms.work() <= region.most_steps();
            let mut symbols = Symbols::new(&region, &mut terms);
            let other = symbols.any_view(id);
            if !has_time || !symbols.are_apart([(first, View::FIRST), (second, other)]) {
                return Err(second.inst);
            }
            steps += symbols.steps();
        }
    }
    Ok(())
}
