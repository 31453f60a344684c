//! Scoped `noalias`, which LLVM's inliner leaves of `restrict` parameters, as the alias groups of loops.
//!
//! A scope starts anew each time that its declaration runs. So it holds throughout a loop that has no declaration of it,
//! and says nothing across the trips of one that has.

use crate::analysis::memory::separate_in_loop;
use crate::cfg::{Flow, LoopId};
use crate::llvm::metadata::{Field, Metadata, Node};
use crate::llvm::syntax::ScopeLists;
use crate::rtl::{BlockId, Function, HashMap, HashSet, IdMap, InstId};

/// Longer lists are not read, which bounds the time.
const LONGEST_LIST: usize = 64;

/// What one function says of scopes.
#[derive(Default)]
pub(super) struct Scopes {
    pub accesses: HashMap<InstId, ScopeLists>,
    /// Each with its list of scopes.
    pub declarations: Vec<(BlockId, Node)>,
}

impl Scopes {
    pub fn make_groups(&self, func: &mut Function, metadata: &Metadata<'_>) {
        if self.accesses.is_empty() {
            return;
        }
        let Flow { loops, .. } = Flow::new(func);
        let mut declared: IdMap<LoopId, HashSet<Node>> = IdMap::default();
        let mut has_declaration: IdMap<LoopId, bool> = IdMap::default();
        for &(block, list) in &self.declarations {
            let Some(id) = loops.loop_of(block) else { continue };
            declared[id].extend(metadata.fields(list).values().filter_map(Field::node));
            has_declaration[id] = true;
        }
        for id in loops.all().rev() {
            if let Some(parent) = loops.parent(id) {
                has_declaration[parent] |= has_declaration[id];
            }
        }
        let mut lists: HashMap<Node, Vec<(Node, Node)>> = HashMap::default();
        for list in self.accesses.values().flat_map(|lists| [lists.inside, lists.apart_from]).flatten() {
            lists.entry(list).or_insert_with(|| read_list(metadata, list).unwrap_or_default());
        }
        // An access has one group, which serves best on the outermost loop that it holds for.
        let is_chosen = |id: LoopId| match has_declaration[id] {
            true => loops.is_innermost(id),
            false => loops.parent(id).is_none_or(|parent| has_declaration[parent]),
        };
        for id in loops.all().filter(|&id| is_chosen(id)) {
            // They are apart if, in some domain, the second is apart from every scope that the first is inside.
            let are_apart = |first: ScopeLists, second: ScopeLists| {
                let Some((inside, apart_from)) = first.inside.zip(second.apart_from) else { return false };
                let holds =
                    |scope: &(Node, Node)| lists[&apart_from].contains(scope) && !declared[id].contains(&scope.1);
                lists[&inside].chunk_by(|a, b| a.0 == b.0).any(|domain| domain.iter().all(holds))
            };
            separate_in_loop(func, &loops, id, |inst, _| self.accesses.get(&inst).copied(), are_apart);
        }
    }
}

/// The domain and the scope of each entry, by domain.
fn read_list(metadata: &Metadata<'_>, list: Node) -> Option<Vec<(Node, Node)>> {
    let fields = metadata.fields(list);
    if fields.values().count() > LONGEST_LIST {
        return None;
    }
    let with_domain = |field: Field<'_>| Some((metadata.fields(field.node()?).values().nth(1)?.node()?, field.node()?));
    let mut scopes: Vec<(Node, Node)> = fields.values().map(with_domain).collect::<Option<_>>()?;
    scopes.sort_by_key(|&(domain, _)| domain.0);
    Some(scopes)
}
