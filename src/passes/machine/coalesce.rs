//! Gives the two sides of a copy one register wherever their lives do not interfere, inner loops first.
//! This takes out the phi registers of split form, so that the RTL handed back has only real moves.
//!
//! ```text
//!       %phi = 0                         %i = 0
//! loop: %i = %phi            =>    loop:
//!       %next = add %i, 1                %i = add %i, 1
//!       %phi = %next
//! ```

use smallvec::SmallVec;

use crate::cfg::{EditCursor, Flow};
use crate::dataflow::{DisjointSets, Liveness};
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{BlockId, Dest, Function, HashSet, IdLists, IdMap, Inst, InstId, LaneMask, Reg};

pub(crate) const PASS: Pass = Pass::new("coalesce", "gives both sides of a copy one register", run).keeping_legal();

/// With more related registers than this live at once, interference is not listed and the copies stay.
const MOST_LIVE_RELATIVES: usize = 64;

fn as_copy(func: &Function, inst: &Inst) -> Option<(Reg, Reg)> {
    let (dest, src) = inst.as_plain_set()?;
    func.as_reg(src).filter(|&src| !func[src].is_hard() && !func[dest].is_hard()).map(|src| (dest, src))
}

/// If the last instruction is a copy, the registers that already hold its value: its source, and the
/// copies of that just before it, such as the phi register of another merge.
fn equal_registers(func: &Function, insts: &[InstId]) -> SmallVec<[Reg; 4]> {
    const MOST_COPIES: usize = 32;
    let (mut equal, mut overwritten) = (SmallVec::new(), SmallVec::<[Reg; 8]>::new());
    let Some((_, source)) = insts.last().and_then(|&last| as_copy(func, &func[last])) else { return equal };
    equal.push(source);
    let earlier = insts.iter().rev().skip(1).take(MOST_COPIES).map_while(|&id| func[id].as_set());
    for (dest, src) in earlier.take_while(|&(dest, _)| dest != source) {
        if src == func.reg(source) && !overwritten.contains(&dest) {
            equal.push(dest);
        }
        overwritten.push(dest);
    }
    equal
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let flow = cx.flow(func);
    let reachable = func.all_insts().filter(|&(block, _)| flow.cfg.is_reachable(block));
    let mut copies: Vec<_> =
        reachable.filter_map(|(block, id)| Some((flow.loops.block_depth(block), as_copy(func, &func[id])?))).collect();
    if copies.is_empty() {
        return Changed::Nothing;
    }
    copies.sort_by_key(|&(depth, _)| std::cmp::Reverse(depth));
    let mut interference = Interference::new(func, &flow, copies.iter().map(|copy| copy.1));

    let mut classes = DisjointSets::new();
    for &(_, (dest, src)) in &copies {
        let (dest, src) = (classes.find(dest), classes.find(src));
        if dest != src && !interference.between(dest, src) && cx.allow("joined") {
            let (kept, gone) = interference.join(func, dest, src);
            classes.join(kept, gone);
        }
    }
    for place in 0..func.signature.params.len() {
        func.signature.params[place].reg = classes.find(func.signature.params[place].reg);
    }
    let mut edits = EditCursor::default();
    for id in func.all_insts().map(|(_, id)| id).collect::<Vec<_>>() {
        edits.map_trees(func, id, |func, tree| {
            func.rewrite(tree, &mut |func, node| func.as_reg(node).map_or(node, |reg| func.reg(classes.find(reg))))
        });
        edits.rename_dests(func, id, |reg| classes.find(reg));
        if as_copy(func, &func[id]).is_some_and(|(dest, src)| dest == src) {
            edits.remove(id);
        }
    }
    cx.finish(func, edits)
}

/// Which registers are written while which others are live, among those related by copies.
#[derive(Default)]
struct Interference {
    /// Names the family of each register that some copy touches.
    family: IdMap<Reg, Option<Reg>>,
    crowded: IdMap<Reg, bool>,
    with: IdMap<Reg, HashSet<Reg>>,
    /// Per family, its live members during the backward walk of a block.
    live: IdMap<Reg, Vec<Reg>>,
}

impl Interference {
    fn new(func: &Function, flow: &Flow, copies: impl Iterator<Item = (Reg, Reg)> + Clone) -> Interference {
        let mut families = DisjointSets::new();
        copies.clone().for_each(|(dest, src)| families.join(src, dest));
        let mut interference = Interference::default();
        copies.flat_map(<[Reg; 2]>::from).for_each(|reg| interference.family[reg] = Some(families.find(reg)));

        // Hoisted values can be many and live everywhere, and no copy touches most of them.
        let liveness = Liveness::among(func, flow, |reg| interference.family[reg].is_some());
        let pairs: Vec<_> = func.regs().filter_map(|reg| Some((interference.family[reg]?, reg))).collect();
        let members = IdLists::group(func.reg_bound(), pairs.iter().copied());
        for &block in flow.loops.order() {
            let mut touched = interference.live_relatives(func, flow, &liveness, &members, block);
            touched.iter().for_each(|&reg| interference.make_live(reg));
            for (place, &id) in func[block].insts.iter().enumerate().rev() {
                interference.step_back(func, &func[id], &equal_registers(func, &func[block].insts[..=place]));
                func.for_each_use(&func[id], |reg, _| touched.push(reg));
                func.for_each_def(&func[id], |reg, _| touched.push(reg));
            }
            if block == func.entry() {
                func.signature.params.iter().for_each(|param| interference.make_live(param.reg));
                touched.extend(func.signature.params.iter().map(|param| param.reg));
                // The entry writes every parameter and every unset register.
                for &reg in &touched {
                    if interference.is_live(reg) {
                        interference.write(reg, &[]);
                    }
                }
            }
            for family in touched.into_iter().filter_map(|reg| interference.family[reg]) {
                interference.live[family].clear();
            }
        }
        interference
    }

    /// What is live at the end of a block, in at least the families that it writes. Thousands of other
    /// families may be live there too, so small ones are asked about member by member.
    fn live_relatives(
        &self,
        func: &Function,
        flow: &Flow,
        liveness: &Liveness,
        members: &IdLists<Reg, Reg>,
        block: BlockId,
    ) -> Vec<Reg> {
        let mut families = Vec::new();
        for &id in &func[block].insts {
            func.for_each_def(&func[id], |reg, _| families.extend(self.family[reg]));
        }
        if block == func.entry() || families.iter().any(|&family| members[family].len() > MOST_LIVE_RELATIVES) {
            return liveness.live_out(flow, block).map(|(reg, _)| reg).collect();
        }
        families.sort_unstable();
        families.dedup();
        let relatives = families.into_iter().flat_map(|family| &members[family]);
        relatives.copied().filter(|&reg| liveness.is_live_out(flow, block, reg)).collect()
    }

    fn is_live(&self, reg: Reg) -> bool {
        self.family[reg].is_some_and(|family| self.live[family].contains(&reg))
    }

    fn make_live(&mut self, reg: Reg) {
        if let Some(family) = self.family[reg]
            && !self.crowded[family]
            && !self.is_live(reg)
        {
            self.live[family].push(reg);
            self.crowded[family] = self.live[family].len() > MOST_LIVE_RELATIVES;
        }
    }

    fn step_back(&mut self, func: &Function, inst: &Inst, equal: &[Reg]) {
        // Results of one instruction interfere with each other even when they are dead.
        func.for_each_def(inst, |reg, _| self.make_live(reg));
        func.for_each_def(inst, |reg, _| self.write(reg, equal));
        inst.for_each_dest(|dest| {
            if let Dest::Reg(reg) | Dest::Lanes { reg, mask: LaneMask::ALL, .. } = dest
                && let Some(family) = self.family[reg]
            {
                self.live[family].retain(|&other| other != reg);
            }
        });
        func.for_each_use(inst, |reg, _| self.make_live(reg));
    }

    fn write(&mut self, reg: Reg, equal: &[Reg]) {
        let Some(family) = self.family[reg].filter(|&family| !self.crowded[family]) else { return };
        for &other in self.live[family].iter().filter(|&&other| other != reg && !equal.contains(&other)) {
            self.with[reg].insert(other);
            self.with[other].insert(reg);
        }
    }

    fn between(&self, first: Reg, second: Reg) -> bool {
        self.family[first].is_none_or(|family| self.crowded[family]) || self.with[first].contains(&second)
    }

    /// Merges two classes, and returns the register kept and the one given up.
    fn join(&mut self, func: &Function, dest: Reg, src: Reg) -> (Reg, Reg) {
        let weight = |reg: Reg| (self.with[reg].len(), func[reg].name().is_some());
        let (kept, gone) = if weight(dest) >= weight(src) { (dest, src) } else { (src, dest) };
        for other in std::mem::take(&mut self.with[gone]) {
            self.with[other].insert(kept);
            self.with[kept].insert(other);
        }
        (kept, gone)
    }
}
