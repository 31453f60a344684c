//! How often a run took each edge of each function.

use super::Interpreter;
use crate::rtl::{BlockId, HashMap, IdMap, InstId};

/// How often each step that charges for instructions was reached. A key is a function's index, an earlier step in the
/// block that ran last, and the step itself.
pub(crate) type Visits = HashMap<(usize, usize, usize), u64>;

/// Of one function.
#[derive(Clone, Default)]
pub(crate) struct Profile {
    pub(crate) blocks: IdMap<BlockId, u64>,
    pub(crate) edges: HashMap<(BlockId, BlockId), u64>,
}

impl Interpreter<'_> {
    /// Starts to count edges.
    pub(crate) fn start_profile(&mut self) {
        self.state.visits = Some(Visits::default());
    }

    /// The counts so far, in the order of the module's functions.
    pub(crate) fn profiles(&self) -> Vec<Profile> {
        let mut profiles = vec![Profile::default(); self.functions.len()];
        let mut homes: HashMap<usize, IdMap<InstId, BlockId>> = HashMap::default();
        for (&(index, earlier, step), &count) in self.state.visits.iter().flatten() {
            let (func, Some(code)) = (self.functions[index], &self.code[index]) else { continue };
            let home = homes.entry(index).or_insert_with(|| {
                let mut home = IdMap::default();
                func.all_insts().for_each(|(block, inst)| home[inst] = block);
                home
            });
            let block = home[code.insts[step]];
            // The rest of a block after a call is charged for apart.
            if func[block].insts[0] != code.insts[step] {
                continue;
            }
            profiles[index].blocks[block] += count;
            if let Some(&from) = code.insts.get(earlier) {
                *profiles[index].edges.entry((home[from], block)).or_default() += count;
            }
        }
        profiles
    }
}
