//! Makes a narrow counter wide where it is extended for use, so that the extensions go.
//!
//! ```text
//! loop:  %at:i64 = sext %i                 before:  %limit:i64 = sext %n
//!        %i:i32 = add.nsw %i, 1            loop:    %at:i64 = %wide
//!        branch (lt %i, %n), loop, done             %wide = add.nsw %wide, 1
//!                                                   branch (lt %wide, %limit), loop, done
//! ```
//!
//! A counter here is any phi in a loop, stepped on every trip or not. An operation on
//! it is done wide only where it cannot wrap, by its flag or by the ranges that guards allow; other
//! inputs are extended where they are made. Narrow users read the low bits of the wide value, and
//! comparisons, the exit test among them, become wide.

use crate::analysis::facts::Facts;
use crate::cfg::{EditCursor, Flow, LoopId};
use crate::dataflow::{Chains, Def, User};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Cond, Expr, ExprId, Flags, Function, HashMap, HashSet, Inst, InstId, InstKind, Mode, Op, Reg};

pub(crate) const PASS: Pass =
    Pass::new("widen", "makes narrow counters wide, so that their extensions go", run).for_loops();

/// Membership is searched linearly, and larger webs seldom shed an extension for each member.
const LARGEST_WEB: usize = 48;
/// How many loops a web may reach through, from the extension outwards.
const DEEPEST_NEST: usize = 3;
/// Each loop around an extension multiplies its weight by this, up to a depth at which sums still fit.
const LOOP_WEIGHT: u64 = 8;
const DEEPEST_WEIGHED: u32 = 12;

/// How a narrow register is extended.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Extension {
    to: Mode,
    signed: bool,
}

/// Narrow registers that become wide together.
#[derive(Default)]
struct Web {
    members: Vec<Reg>,
    /// Registers that members read, and that are extended where they are set.
    inputs: Vec<Reg>,
    /// Whether some member is a phi at the head of a loop.
    has_counter: bool,
    /// A step that may wrap.
    wrapping: Option<InstId>,
}

struct Widener<'a> {
    flow: &'a Flow,
    chains: &'a Chains,
    facts: Facts<'a>,
    /// Each register that is planned, with its extension.
    claimed: HashMap<Reg, Extension>,
    refused: HashSet<Reg>,
    wide: HashMap<(Reg, Extension), Reg>,
    edits: EditCursor,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let in_loop = |inst: InstId| chains.block_of(inst).and_then(|block| flow.loops.loop_of(block));
    let mut seeds: Vec<_> =
        chains.insts().filter_map(|inst| Some((as_extension(func, inst)?, in_loop(inst)?))).collect();
    seeds.retain(|&((reg, how), _)| {
        let op = if how.signed { Op::SExt } else { Op::ZExt };
        !cx.target.extension_is_free(op, func[reg].mode(), how.to) && how.to <= cx.target.pointer_mode()
    });
    if seeds.is_empty() {
        return Changed::Nothing;
    }
    seeds.sort_by_key(|&(_, id)| std::cmp::Reverse(flow.loops.depth(id)));
    let (claimed, refused, wide, edits) = Default::default();
    let mut widener =
        Widener { flow: &flow, chains: &chains, facts: cx.facts(func, &flow, &chains), claimed, refused, wide, edits };
    let mut webs = Vec::new();
    for ((reg, how), id) in seeds {
        if widener.claimed.contains_key(&reg) || widener.refused.contains(&reg) {
            continue;
        }
        let web = widener.gather(func, reg, how, id);
        let (header, globals) = (flow.loops.header(id), cx.globals);
        if widener.pays(func, &web, how) && cx.allow("counters") {
            let message = || format!("{} is now {}, and needs no extension", func.show(globals, reg), how.to);
            cx.remark(func, || Remark::done("widened", message()).in_loop(func, header));
            widener.claimed.extend(web.members.iter().map(|&member| (member, how)));
            webs.push((web, how));
            continue;
        }
        if web.has_counter
            && let Some(step) = web.wrapping
        {
            let remark = || Remark::declined("may-wrap", "the narrow counter may wrap");
            cx.remark(func, || remark().in_loop(func, header).blaming(func, globals, step));
        }
        widener.refused.insert(reg);
    }
    widener.rewrite(func, &webs);
    cx.finish(func, widener.edits)
}

/// The register that an instruction extends. A zero extension of what is not negative counts as signed.
fn as_extension(func: &Function, inst: InstId) -> Option<(Reg, Extension)> {
    let expr = func[func[inst].as_plain_set()?.1];
    if !matches!(expr.op, Op::SExt | Op::ZExt) || !expr.mode.is_int() {
        return None;
    }
    let signed = expr.op == Op::SExt || expr.flags.contains(Flags::NNEG);
    Some((func.as_reg(expr.operand(0))?, Extension { to: expr.mode, signed }))
}

impl Widener<'_> {
    /// What a register is computed from, if it can be computed wide from those extended.
    fn operands(&self, func: &Function, reg: Reg, how: Extension, web: &mut Web) -> Option<Vec<ExprId>> {
        let (flow, chains) = (self.flow, self.chains);
        let inst = chains.def_inst(reg)?;
        let (block, (_, src)) = (chains.block_of(inst)?, func[inst].as_plain_set()?);
        if let Some(merge) = chains.merge_behind(func, reg) {
            web.has_counter |= flow.loops.headed_by(block).is_some();
            return chains.merge_inputs(merge).iter().map(|&input| chains.leaf_behind(func, input)).collect();
        }
        let expr = func[src];
        if !matches!(expr.op, Op::Add | Op::Sub) || !chains.is_ssa_tree(func, src) {
            return None;
        }
        if !self.facts.cannot_wrap(func, src, block, how.signed) {
            web.wrapping = Some(inst);
            return None;
        }
        Some(expr.operands().to_vec())
    }

    /// The registers behind `seed` within the nest around it.
    fn gather(&self, func: &Function, seed: Reg, how: Extension, id: LoopId) -> Web {
        let (flow, chains) = (self.flow, self.chains);
        let nest = flow.loops.ancestors(Some(id)).take(DEEPEST_NEST).last().unwrap_or(id);
        let (mut web, mut pending) = (Web::default(), vec![seed]);
        while let Some(reg) = pending.pop() {
            if self.claimed.get(&reg) == Some(&how) {
                web.has_counter = true;
                continue;
            }
            if web.members.contains(&reg) || web.inputs.contains(&reg) {
                continue;
            }
            let is_open = !self.claimed.contains_key(&reg)
                && web.members.len() < LARGEST_WEB
                && chains.ssa_value(reg).is_some_and(|value| chains.is_defined_in(flow, value, nest));
            let operands = if is_open { self.operands(func, reg, how, &mut web) } else { None };
            let is_plain = |&leaf: &ExprId| func.as_reg(leaf).is_some() || func.as_int(leaf).is_some();
            match operands.filter(|operands| operands.len() <= LARGEST_WEB && operands.iter().all(is_plain)) {
                Some(operands) => {
                    web.members.push(reg);
                    pending.extend(operands.into_iter().filter_map(|leaf| func.as_reg(leaf)));
                }
                None => web.inputs.push(reg),
            }
        }
        web
    }

    /// Whether the extensions that go weigh more than those that come. An extending load is free.
    fn pays(&self, func: &Function, web: &Web, how: Extension) -> bool {
        let (flow, chains) = (self.flow, self.chains);
        let depth = |inst: InstId| chains.block_of(inst).map_or(0, |block| flow.loops.block_depth(block));
        let weight = |inst: InstId| LOOP_WEIGHT.pow(depth(inst).min(DEEPEST_WEIGHED));
        let extensions_of = |&reg: &Reg| {
            let readers = chains.ssa_value(reg).into_iter().flat_map(|value| chains.users(value));
            readers.take(4 * LARGEST_WEB).filter_map(move |&user| match user {
                User::Inst(inst) if as_extension(func, inst) == Some((reg, how)) => Some(weight(inst)),
                _ => None,
            })
        };
        let is_load = |&inst: &InstId| func[inst].as_set().is_some_and(|(_, src)| matches!(func[src].op, Op::Load(_)));
        let gain: u64 = web.members.iter().flat_map(extensions_of).sum();
        let inputs = web.inputs.iter().filter_map(|&reg| chains.def_inst(reg));
        let cost: u64 = inputs.filter(|inst| !is_load(inst)).map(weight).sum();
        web.has_counter && web.inputs.iter().all(|&reg| chains.is_ssa(reg)) && gain > cost
    }

    /// The wide leaf for a constant, a member, or an input, which is extended on first need.
    fn wide_leaf(&mut self, func: &mut Function, leaf: ExprId, how: Extension) -> ExprId {
        let Some(reg) = func.as_reg(leaf) else {
            let value = func.as_int(leaf).unwrap_or(0);
            return func.int(how.to, if how.signed { value } else { func[leaf].mode.unsigned(value) as i64 });
        };
        let wide = *self.wide.entry((reg, how)).or_insert_with(|| {
            let wide = func.new_reg(how.to);
            let extended = Inst::set(wide, func.convert(if how.signed { Op::SExt } else { Op::ZExt }, how.to, leaf));
            match self.chains.def_inst(reg) {
                Some(def) => self.edits.insert_after(func, def, extended.at(func[def].origin)),
                None => self.edits.prepend(func, func.entry(), extended),
            };
            wide
        });
        func.reg(wide)
    }

    fn rewrite(&mut self, func: &mut Function, webs: &[(Web, Extension)]) {
        let members: Vec<_> = webs.iter().flat_map(|(web, how)| web.members.iter().map(|&reg| (reg, *how))).collect();
        for &(reg, how) in &members {
            self.wide.insert((reg, how), func.new_reg(how.to));
        }
        let chains = self.chains;
        // Every definition is read before any is changed.
        let definitions: Vec<_> = members.iter().map(|&(reg, how)| self.define_wide(func, reg, how)).collect();
        for (&(reg, how), definition) in members.iter().zip(definitions) {
            let (Some(inst), Some(value), Some(src)) = (chains.def_inst(reg), chains.ssa_value(reg), definition) else {
                continue;
            };
            let wide = self.wide[&(reg, how)];
            self.edits.insert_before(func, inst, Inst::set(wide, src).at(func[inst].origin));
            let low_bits = func.convert(Op::Trunc, func[reg].mode(), func.reg(wide));
            self.edits.map_trees(func, inst, |_, _| low_bits);
            for &user in chains.users(value) {
                if let User::Inst(reader) = user {
                    self.widen_reader(func, reader, reg, how);
                }
            }
        }
    }

    fn define_wide(&mut self, func: &mut Function, reg: Reg, how: Extension) -> Option<ExprId> {
        let chains = self.chains;
        let Some(merge) = chains.merge_behind(func, reg) else {
            let narrow = func[func[chains.def_inst(reg)?].as_set()?.1];
            let operands = [0, 1].map(|index| self.wide_leaf(func, narrow.operand(index), how));
            // The result fits the narrow mode, so in the wide one it is far from wrapping.
            return Some(func.intern(Expr::new(narrow.op, how.to, &operands).with_flags(Flags::NSW)));
        };
        let phi_reg = func.new_reg(how.to);
        for &input in chains.merge_inputs(merge) {
            let Def::Inst(copy) = chains[input].def else { continue };
            let leaf = self.wide_leaf(func, chains.leaf_behind(func, input)?, how);
            self.edits.insert_after(func, copy, Inst::set(phi_reg, leaf).at(func[copy].origin));
        }
        Some(func.reg(phi_reg))
    }

    /// Lets an extension or a branch read the wide value.
    fn widen_reader(&mut self, func: &mut Function, reader: InstId, reg: Reg, how: Extension) {
        let (flow, chains) = (self.flow, self.chains);
        if as_extension(func, reader) == Some((reg, how)) {
            let wide = func.reg(self.wide[&(reg, how)]);
            self.edits.map_trees(func, reader, |_, _| wide);
        }
        let InstKind::Branch { condition, .. } = func[reader].kind else { return };
        let (test, Some(id)) = (func[condition], chains.block_of(reader).and_then(|block| flow.loops.loop_of(block)))
        else {
            return;
        };
        let is_cheap = |&leaf: &ExprId| match func.as_reg(leaf) {
            Some(other) => {
                self.wide.contains_key(&(other, how))
                    || chains.ssa_value(other).is_some_and(|value| !chains.is_defined_in(flow, value, id))
            }
            None => func.as_int(leaf).is_some(),
        };
        // Sign extension keeps both orders, and zero extension only the unsigned one.
        let keeps_order = |cond: Cond| !cond.is_float() && (how.signed || !cond.is_signed());
        if matches!(test.op, Op::Cmp(cond) if keeps_order(cond))
            && test.operands().contains(&func.reg(reg))
            && test.operands().iter().all(is_cheap)
        {
            let wide = func.map_operands(condition, |func, leaf| self.wide_leaf(func, leaf, how));
            self.edits.map_trees(func, reader, |_, _| wide);
        }
    }
}
