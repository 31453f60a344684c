//! Plain reaching definitions. Its facts take blocks × definitions, so passes use
//! [`Chains`](super::Chains), for which this is the oracle.

use fixedbitset::FixedBitSet;

use super::dense::{Direction, Problem};
use crate::rtl::{Function, HashMap, Id, InstId, Reg};

/// One write of one lane of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    /// The instruction that sets or clobbers it; `None` for its value on entry.
    pub inst: Option<InstId>,
    /// The register.
    pub reg: Reg,
    /// 0 for a scalar.
    pub lane: u8,
}

/// Reaching definitions as a dense problem.
#[derive(Clone, Debug, Default)]
pub struct ReachingDefinitions {
    definitions: Vec<Definition>,
    bits_of_lane: HashMap<(Reg, u8), Vec<usize>>,
}

impl ReachingDefinitions {
    /// Numbers the definitions.
    pub fn new(func: &Function) -> ReachingDefinitions {
        let mut problem = ReachingDefinitions::default();
        let mut add = |inst, reg, lane| {
            problem.bits_of_lane.entry((reg, lane)).or_default().push(problem.definitions.len());
            problem.definitions.push(Definition { inst, reg, lane });
        };
        func.regs().for_each(|reg| (0..func[reg].mode().lanes()).for_each(|lane| add(None, reg, lane)));
        for (_, inst) in func.all_insts() {
            func.for_each_write(&func[inst], |reg, lanes| lanes.iter().for_each(|lane| add(Some(inst), reg, lane)));
        }
        problem
    }

    /// The definitions of a fact.
    pub fn definitions<'a>(&'a self, fact: &'a FixedBitSet) -> impl Iterator<Item = Definition> + 'a {
        fact.ones().map(|bit| self.definitions[bit])
    }
}

impl Problem for ReachingDefinitions {
    type Fact = FixedBitSet;
    const DIRECTION: Direction = Direction::Forward;

    fn bottom(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.definitions.len())
    }

    fn boundary(&self) -> FixedBitSet {
        let mut fact = self.bottom();
        fact.insert_range(..self.definitions.partition_point(|definition| definition.inst.is_none()));
        fact
    }

    fn join(&self, fact: &mut FixedBitSet, other: &FixedBitSet) -> bool {
        let grows = !other.is_subset(fact);
        fact.union_with(other);
        grows
    }

    fn transfer(&self, func: &Function, inst: InstId, fact: &mut FixedBitSet) {
        func.for_each_write(&func[inst], |reg, lanes| {
            for &bit in lanes.iter().flat_map(|lane| &self.bits_of_lane[&(reg, lane)]) {
                fact.set(bit, self.definitions[bit].inst == Some(inst));
            }
        });
    }

    fn describe(&self, func: &Function, fact: &FixedBitSet) -> String {
        let name = |Definition { inst, reg, .. }| Some(format!("{}@{}", func[reg].name().unwrap_or(""), inst?.index()));
        self.definitions(fact).filter_map(name).collect::<Vec<_>>().join(" ")
    }
}
