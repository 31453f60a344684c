//! Which lanes of which registers may still be read.

use super::SparseBits;
use super::dense::{self, Direction, Problem, Region, Solution};
use crate::cfg::Flow;
use crate::rtl::{BlockId, Function, Id, IdLists, IdMap, InstId, LaneMask, Reg};

const NO_BIT: u32 = u32::MAX;

/// Liveness as a dense problem. Only registers that cross a block boundary get bits, one per lane.
#[derive(Clone, Debug)]
pub struct LiveRegisters {
    first_bit: IdMap<Reg, u32>,
    owners: Vec<(Reg, u8)>,
    /// Per block, the bits read before they are written, and the bits written.
    exposed: IdLists<BlockId, u32>,
    written: IdLists<BlockId, u32>,
}

impl LiveRegisters {
    /// Numbers the registers and summarises the blocks.
    pub fn new(func: &Function, flow: &Flow) -> LiveRegisters {
        LiveRegisters::among(func, flow, |_| true)
    }

    fn among(func: &Function, flow: &Flow, is_wanted: impl Fn(Reg) -> bool) -> LiveRegisters {
        let mut first_bit = IdMap::filled(func.reg_bound(), NO_BIT);
        let (mut owners, mut exposed, mut written) = (Vec::new(), Vec::new(), Vec::new());
        let mut set_in = IdMap::filled(func.reg_bound(), (u32::MAX, LaneMask::NONE));
        for (place, &block) in (0..).zip(flow.loops.order()) {
            let set_here = |(at, lanes): (u32, LaneMask)| if at == place { lanes } else { LaneMask::NONE };
            for &inst in &func[block].insts {
                func.for_each_use(&func[inst], |reg, lanes| {
                    if !is_wanted(reg) {
                        return;
                    }
                    for lane in (lanes & !set_here(set_in[reg])).iter() {
                        if first_bit[reg] == NO_BIT {
                            first_bit[reg] = owners.len() as u32;
                            owners.extend((0..func[reg].mode().lanes()).map(|lane| (reg, lane)));
                        }
                        exposed.push((block, first_bit[reg] + u32::from(lane)));
                    }
                });
                func.for_each_write(&func[inst], |reg, lanes| {
                    set_in[reg] = (place, lanes | set_here(set_in[reg]));
                    written.push((block, reg, lanes));
                });
            }
        }
        let mut written_bits = Vec::new();
        for (block, reg, lanes) in written.into_iter().filter(|write| first_bit[write.1] != NO_BIT) {
            written_bits.extend(lanes.iter().map(|lane| (block, first_bit[reg] + u32::from(lane))));
        }
        let group = |pairs: Vec<(BlockId, u32)>| IdLists::group(func.block_bound(), pairs.iter().copied());
        LiveRegisters { first_bit, owners, exposed: group(exposed), written: group(written_bits) }
    }

    fn bits(&self, reg: Reg, lanes: LaneMask) -> impl Iterator<Item = u32> {
        let first = self.first_bit[reg];
        let lanes = if first == NO_BIT { LaneMask::NONE } else { lanes };
        lanes.iter().map(move |lane| first + u32::from(lane))
    }

    /// The registers of a fact, each once, with their live lanes.
    pub fn registers<'a>(&'a self, fact: &'a SparseBits) -> impl Iterator<Item = (Reg, LaneMask)> + 'a {
        let mut lanes = fact.iter().map(|bit| self.owners[bit as usize]).peekable();
        std::iter::from_fn(move || {
            let (reg, lane) = lanes.next()?;
            let mut mask = LaneMask::single(lane);
            while let Some((_, lane)) = lanes.next_if(|next| next.0 == reg) {
                mask = mask | LaneMask::single(lane);
            }
            Some((reg, mask))
        })
    }
}

impl Problem for LiveRegisters {
    type Fact = SparseBits;
    const DIRECTION: Direction = Direction::Backward;

    fn bottom(&self) -> SparseBits {
        SparseBits::default()
    }

    fn join(&self, fact: &mut SparseBits, other: &SparseBits) -> bool {
        fact.union_with(other)
    }

    fn transfer(&self, func: &Function, inst: InstId, fact: &mut SparseBits) {
        func.for_each_write(&func[inst], |reg, lanes| self.bits(reg, lanes).for_each(|bit| fact.remove(bit)));
        func.for_each_use(&func[inst], |reg, lanes| self.bits(reg, lanes).for_each(|bit| fact.insert(bit)));
    }

    fn transfer_block(&self, _: &Function, block: BlockId, fact: &mut SparseBits) {
        self.written[block].iter().for_each(|&bit| fact.remove(bit));
        self.exposed[block].iter().for_each(|&bit| fact.insert(bit));
    }

    fn describe(&self, func: &Function, fact: &SparseBits) -> String {
        let name = |(reg, _): (Reg, LaneMask)| func[reg].name().map_or_else(|| reg.index().to_string(), str::to_owned);
        self.registers(fact).map(name).collect::<Vec<_>>().join(" ")
    }
}

/// What is live at the ends of each block. Nothing is live in an unreachable block.
#[derive(Clone, Debug)]
pub struct Liveness {
    problem: LiveRegisters,
    solution: Solution<SparseBits>,
}

impl Liveness {
    /// Solves the whole function.
    pub fn new(func: &Function, flow: &Flow) -> Liveness {
        Liveness::among(func, flow, |_| true)
    }

    /// Solves it for some registers only. No other is ever live.
    pub(crate) fn among(func: &Function, flow: &Flow, is_wanted: impl Fn(Reg) -> bool) -> Liveness {
        let problem = LiveRegisters::among(func, flow, is_wanted);
        let solution = dense::solve(&problem, func, flow, Region::Function);
        Liveness { problem, solution }
    }

    /// The registers live before a block's first instruction.
    pub fn live_in(&self, flow: &Flow, block: BlockId) -> impl Iterator<Item = (Reg, LaneMask)> {
        self.solution.at_start(flow, block).into_iter().flat_map(|fact| self.problem.registers(fact))
    }

    /// The registers live after a block's terminator.
    pub fn live_out(&self, flow: &Flow, block: BlockId) -> impl Iterator<Item = (Reg, LaneMask)> {
        self.solution.at_end(flow, block).into_iter().flat_map(|fact| self.problem.registers(fact))
    }

    /// Whether any lane of the register is live before a block's first instruction.
    pub fn is_live_in(&self, flow: &Flow, block: BlockId, reg: Reg) -> bool {
        self.holds(self.solution.at_start(flow, block), reg)
    }

    /// Whether any lane of the register is live after a block's terminator.
    pub fn is_live_out(&self, flow: &Flow, block: BlockId, reg: Reg) -> bool {
        self.holds(self.solution.at_end(flow, block), reg)
    }

    fn holds(&self, fact: Option<&SparseBits>, reg: Reg) -> bool {
        let is_own = |&bit: &u32| self.problem.owners.get(bit as usize).is_some_and(|owner| owner.0 == reg);
        fact.is_some_and(|fact| self.problem.bits(reg, LaneMask::ALL).take_while(is_own).any(|bit| fact.contains(bit)))
    }
}
