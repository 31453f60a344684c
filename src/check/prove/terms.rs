//! One version of a function, read as terms. Copies are looked through.

use super::Point;
use super::layout::is_effect;
use crate::cfg::Flow;
use crate::dataflow::{Chains, Def, ValueId};
use crate::rtl::{BlockId, Dest, ExprId, Function, IdMap, InstId, InstKind, LaneMask, Mode, Op, Reg};
use crate::target::Target;

/// One lane of a tree, as an instruction evaluates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) inst: InstId,
    pub(super) tree: ExprId,
    pub(super) lane: u8,
}

/// What a claim can be about: a value that is no copy, or a part of a tree that is no register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Item {
    Value(ValueId),
    Node(Node),
}

/// What an item is, one level deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Node(Node),
    Saturated(Node),
    /// The register's old value with the node in its low bits.
    Low(Node, Reg),
    /// A lane of the destination with this index, of an effect, a call or an opaque instruction.
    Output {
        inst: InstId,
        index: u32,
        lane: u8,
    },
    Merge(ValueId),
    Param {
        index: u32,
        lane: u8,
    },
    Unset(ValueId),
    Poison,
}

pub(super) struct Analysis {
    pub(super) flow: Flow,
    pub(super) chains: Chains,
    terms: IdMap<ValueId, Term>,
    /// The value that each is a copy of, or itself.
    originals: IdMap<ValueId, Option<ValueId>>,
    /// How many effects of its block come before each instruction.
    segments: IdMap<InstId, u32>,
    effects: Vec<InstId>,
    effects_of: IdMap<BlockId, (u32, u32)>,
}

impl Analysis {
    pub(super) fn new(func: &Function, flow: Flow, target: &Target) -> Analysis {
        let chains = Chains::new(func, &flow);
        let count = chains.values().len();
        let (mut terms, mut originals) = (IdMap::filled(count, Term::Poison), IdMap::filled(count, None));
        let (mut segments, mut effects) = (IdMap::filled(func.inst_bound(), 0), Vec::new());
        let mut effects_of = IdMap::filled(func.block_bound(), (0, 0));
        for &block in flow.loops.order() {
            let first = effects.len() as u32;
            for &id in &func[block].insts {
                let inst = &func[id];
                segments[id] = effects.len() as u32 - first;
                let is_effect = is_effect(func, inst, target);
                effects.extend(is_effect.then_some(id));
                let clobbered = func[inst.clobbers].iter().map(|&reg| usize::from(func[reg].mode().lanes())).sum();
                let (mut values, mut index) = (chains.defs(id).skip(clobbered), 0);
                inst.for_each_dest(|dest| {
                    let src = match &inst.kind {
                        InstKind::Set { src, .. } if !is_effect => Some(*src),
                        InstKind::Parallel(sets) if !is_effect => Some(sets[index as usize].1),
                        _ => None,
                    };
                    for (lane, value) in lanes_written(func, dest).iter().zip(values.by_ref()) {
                        let node = src.map(|tree| Node { inst: id, tree, lane });
                        terms[value] = match (node, dest) {
                            (None, _) => Term::Output { inst: id, index, lane },
                            (Some(node), Dest::Low(reg)) => Term::Low(node, reg),
                            (Some(node), Dest::Lanes { saturate: true, .. }) => Term::Saturated(node),
                            (Some(node), _) => {
                                let source = func.as_reg(node.tree).and_then(|reg| read(&chains, id, reg, lane));
                                originals[value] = source.map(|source| originals[source].unwrap_or(source));
                                Term::Node(node)
                            }
                        };
                    }
                    index += 1;
                });
            }
            effects_of[block] = (first, effects.len() as u32);
        }
        let mut params = IdMap::default();
        func.signature.params.iter().zip(0..).for_each(|(param, index)| params[param.reg] = Some(index));
        for value in chains.values().rev().take_while(|&value| !matches!(chains[value].def, Def::Inst(_))) {
            terms[value] = match (chains[value].def, params[chains[value].reg]) {
                (Def::Entry, Some(index)) => Term::Param { index, lane: chains[value].lane },
                (Def::Entry, None) => Term::Unset(value),
                _ => Term::Merge(value),
            };
        }
        Analysis { flow, chains, terms, originals, segments, effects, effects_of }
    }
}

pub(super) fn lanes_written(func: &Function, dest: Dest) -> LaneMask {
    match dest {
        Dest::Reg(reg) | Dest::Low(reg) => LaneMask::of(func[reg].mode()),
        Dest::Lanes { mask, .. } => mask,
        Dest::Mem { .. } => LaneMask::NONE,
    }
}

fn read(chains: &Chains, inst: InstId, reg: Reg, lane: u8) -> Option<ValueId> {
    chains.uses(inst).iter().find(|read| read.reg == reg && read.lane == lane).map(|read| read.value)
}

/// A function with its analysis.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) func: &'a Function,
    pub(super) analysis: &'a Analysis,
}

impl<'a> Side<'a> {
    pub(super) fn value(self, value: ValueId) -> Item {
        Item::Value(self.analysis.originals[value].unwrap_or(value))
    }

    /// A register that the chains do not know to be read stays a node, which nothing refines.
    pub(super) fn item(self, inst: InstId, tree: ExprId, lane: u8) -> Item {
        let lane = if self.func[tree].mode.lanes() == 1 { 0 } else { lane };
        let value = self.func.as_reg(tree).and_then(|reg| read(&self.analysis.chains, inst, reg, lane));
        value.map_or(Item::Node(Node { inst, tree, lane }), |value| self.value(value))
    }

    pub(super) fn operand(self, node: Node, index: usize, lane: u8) -> Item {
        self.item(node.inst, self.func[node.tree].operand(index), lane)
    }

    pub(super) fn term(self, item: Item) -> Term {
        match item {
            Item::Value(value) => self.analysis.terms[value],
            Item::Node(node) => Term::Node(node),
        }
    }

    /// The node and its operation, if that is what the item is.
    pub(super) fn node(self, item: Item) -> Option<(Node, Op)> {
        if let Term::Node(node) = self.term(item) { Some((node, self.func[node.tree].op)) } else { None }
    }

    pub(super) fn mode(self, item: Item) -> Mode {
        match item {
            Item::Value(value) => self.func[self.analysis.chains[value].reg].mode(),
            Item::Node(node) => self.func[node.tree].mode,
        }
    }

    /// The block in which an item gets its value; none for one that never changes.
    pub(super) fn home(self, item: Item) -> Option<BlockId> {
        let chains = &self.analysis.chains;
        match (item, self.node(item)) {
            (_, Some((node, _))) if self.func.is_speculatable(node.tree) && !self.func.has_register(node.tree) => None,
            (Item::Node(node), _) => chains.block_of(node.inst),
            (Item::Value(value), _) => (chains[value].def != Def::Entry).then_some(chains[value].block),
        }
    }

    /// What a merge gets from one of its block's predecessors.
    pub(super) fn input(self, merge: ValueId, pred: BlockId) -> Option<Item> {
        let Analysis { flow, chains, .. } = self.analysis;
        let index = flow.cfg.pred_index(chains[merge].block, pred)?;
        chains.merge_inputs(merge).get(index).map(|&input| self.value(input))
    }

    /// The place of a reachable instruction, in its own version's blocks.
    pub(super) fn point(self, inst: InstId) -> Point {
        Point { block: self.analysis.chains.block_of(inst).unwrap_or_default(), segment: self.analysis.segments[inst] }
    }

    /// The effects of a block, its terminator last.
    pub(super) fn effects(self, block: BlockId) -> &'a [InstId] {
        let (start, end) = self.analysis.effects_of[block];
        &self.analysis.effects[start as usize..end as usize]
    }
}
