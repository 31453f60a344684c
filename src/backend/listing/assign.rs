//! Gives each register its place, by colouring. Registers interfere only if the same lane of both is
//! live at once, so two that use different lanes can share a temporary.

use super::within;
use crate::cfg::Flow;
use crate::dataflow::Liveness;
use crate::rtl::{Function, Globals, HashSet, IdMap, InstKind, LaneMask, Mode, Reg};
use crate::target::{LaneRules, Target};

/// Where the registers of a function are.
pub(super) struct Places {
    names: IdMap<Reg, String>,
    /// Each class's name, with how many of its registers are used.
    pub(super) used: Vec<(String, usize)>,
}

impl Places {
    pub(super) fn new(
        func: &Function,
        globals: &Globals,
        target: &Target,
        rules: &LaneRules,
    ) -> Result<Places, String> {
        within(rules.inputs, func.signature.params.len(), "inputs")?;
        within(rules.outputs, func.signature.results.len(), "outputs")?;
        let flow = Flow::new(func);
        let mut order = Vec::new();
        let mut names = fixed_places(func, &flow, &mut order);
        let mut class_of = IdMap::filled(func.reg_bound(), None);
        for &reg in order.iter().filter(|&&reg| names[reg].is_empty()) {
            let mode = func[reg].mode();
            let lacking = || format!("the target has no register for `{}`, of mode {mode}", func.show(globals, reg));
            class_of[reg] = Some(target.class_of(mode).ok_or_else(lacking)?);
        }
        let graph = Interference::new(func, &flow, target, &class_of)?;

        let mut colours: IdMap<Reg, Option<usize>> = IdMap::default();
        let mut used = Vec::new();
        for (index, class) in target.classes().iter().enumerate() {
            let free =
                class.registers.iter().filter(|each| each.is_allocatable() && func.find_hard_reg(&each.name).is_none());
            let free: Vec<&str> = free.map(|each| each.name.as_str()).collect();
            let mut count = 0;
            for &reg in order.iter().filter(|&&reg| class_of[reg] == Some(index)) {
                let taken: HashSet<usize> = graph.with[reg].iter().filter_map(|&other| colours[other]).collect();
                let liked = graph.copies[reg].iter().filter_map(|&other| colours[other]);
                let colour = liked.chain(0..).find(|colour| !taken.contains(colour)).unwrap_or(0);
                colours[reg] = Some(colour);
                count = count.max(colour + 1);
                names[reg] = free.get(colour).copied().unwrap_or_default().to_owned();
            }
            within(free.len() as u32, count, &format!("registers of class `{}`", class.name.escape_debug()))?;
            used.push((class.name.clone(), count));
        }
        Ok(Places { names, used })
    }

    pub(super) fn of(&self, reg: Reg) -> &str {
        &self.names[reg]
    }
}

pub(super) fn input(index: usize) -> String {
    format!("v{index}")
}

pub(super) fn output(index: usize) -> String {
    format!("o{index}")
}

/// Hard registers are themselves. A parameter that is never set stays in its input, and a register
/// that is read only to be returned is set in its output. `order` gets every register in use.
fn fixed_places(func: &Function, flow: &Flow, order: &mut Vec<Reg>) -> IdMap<Reg, String> {
    let mut counts: IdMap<Reg, Option<(u32, u32)>> = IdMap::default();
    let mut note = |reg: Reg, reads, sets| {
        if counts[reg].is_none() {
            order.push(reg);
        }
        let so_far = counts[reg].unwrap_or_default();
        counts[reg] = Some((so_far.0 + reads, so_far.1 + sets));
    };
    func.signature.params.iter().for_each(|param| note(param.reg, 0, 0));
    let mut returns = Vec::new();
    for inst in flow.loops.order().iter().flat_map(|&block| &func[block].insts).map(|&id| &func[id]) {
        func.for_each_use(inst, |reg, _| note(reg, 1, 0));
        func.for_each_write(inst, |reg, _| note(reg, 0, 1));
        if let InstKind::Return(values) = &inst.kind {
            returns.push(values);
        }
    }
    let mut names = IdMap::filled(func.reg_bound(), String::new());
    // With several returns, what one sets in an output could be overwritten on the way to it.
    if let [values] = returns[..] {
        for (index, reg) in values.iter().enumerate().filter_map(|(index, &value)| Some((index, func.as_reg(value)?))) {
            if counts[reg].is_some_and(|(reads, _)| reads == 1) {
                names[reg] = output(index);
            }
        }
    }
    for (index, param) in func.signature.params.iter().enumerate() {
        let is_set = counts[param.reg].is_some_and(|(_, sets)| sets > 0);
        names[param.reg] = if is_set { String::new() } else { input(index) };
    }
    for &reg in order.iter().filter(|&&reg| func[reg].is_hard()) {
        names[reg] = func[reg].name().unwrap_or_default().escape_debug().to_string();
    }
    names
}

struct Interference<'a> {
    target: &'a Target,
    class_of: &'a IdMap<Reg, Option<usize>>,
    with: IdMap<Reg, HashSet<Reg>>,
    /// The registers that each is copied to or from. Sharing a place with one saves the move.
    copies: IdMap<Reg, Vec<Reg>>,
    live: Vec<(Reg, LaneMask)>,
}

impl<'a> Interference<'a> {
    fn new(
        func: &Function,
        flow: &Flow,
        target: &'a Target,
        class_of: &'a IdMap<Reg, Option<usize>>,
    ) -> Result<Self, String> {
        let mut graph =
            Interference { target, class_of, with: IdMap::default(), copies: IdMap::default(), live: Vec::new() };
        let liveness = Liveness::new(func, flow);
        for &block in flow.loops.order() {
            graph.live = liveness.live_out(flow, block).filter(|live| class_of[live.0].is_some()).collect();
            for inst in func[block].insts.iter().rev().map(|&id| &func[id]) {
                graph.check_room()?;
                // The results of one instruction interfere with each other even when they are dead.
                func.for_each_def(inst, |reg, lanes| graph.make_live(reg, lanes));
                func.for_each_def(inst, |reg, lanes| graph.set(reg, lanes));
                func.for_each_use(inst, |reg, lanes| graph.make_live(reg, lanes));
                if let InstKind::Set { dest, src } = inst.kind
                    && let Some((dest, src)) = dest.reg().zip(func.as_reg(src))
                {
                    graph.copies[dest].push(src);
                    graph.copies[src].push(dest);
                }
            }
            if block == func.entry() {
                let params =
                    func.signature.params.iter().map(|param| (param.reg, LaneMask::of(func[param.reg].mode())));
                params.clone().for_each(|(reg, lanes)| graph.make_live(reg, lanes));
                params.for_each(|(reg, lanes)| graph.set(reg, lanes));
            }
        }
        Ok(graph)
    }

    /// Gives up as soon as one lane is short of registers, which keeps the list of live ones short.
    fn check_room(&self) -> Result<(), String> {
        for (index, class) in self.target.classes().iter().enumerate() {
            let in_lane = |lane| {
                self.live.iter().filter(|live| self.class_of[live.0] == Some(index) && live.1.contains(lane)).count()
            };
            let needed = (0..Mode::V4F32.lanes()).map(in_lane).max().unwrap_or(0);
            if needed > class.allocatable as usize {
                within(
                    class.allocatable,
                    needed,
                    &format!("or more registers of class `{}`", class.name.escape_debug()),
                )?;
            }
        }
        Ok(())
    }

    fn make_live(&mut self, reg: Reg, lanes: LaneMask) {
        match self.live.iter_mut().find(|live| live.0 == reg) {
            Some(live) => live.1 = live.1 | lanes,
            None if self.class_of[reg].is_some() && !lanes.is_empty() => self.live.push((reg, lanes)),
            None => {}
        }
    }

    fn set(&mut self, reg: Reg, lanes: LaneMask) {
        for (other, live) in &mut self.live {
            if *other == reg {
                *live = *live & !lanes;
            } else if self.class_of[*other] == self.class_of[reg] && !(*live & lanes).is_empty() {
                self.with[reg].insert(*other);
                self.with[*other].insert(reg);
            }
        }
        self.live.retain(|live| !live.1.is_empty());
    }
}
