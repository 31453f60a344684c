//! Simplifies the SIMD code that the input has, which is mostly moves of elements between vectors and scalars.
//!
//! ```text
//! %a = insert 0:i32x2, %x, 0
//! %b = insert %a, %x, 1            =>    %b = splat %x
//! %y = element %b, 1                     %y = %x
//! ```
//!
//! One sweep visits definitions before their uses, and notes where each element of a moved value comes from. What it
//! makes dead is left to `dce`.

use super::lower::SimdBuilder;
use crate::cfg::EditCursor;
use crate::dataflow::Chains;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Cond, Expr, ExprId, Flags, Function, HashMap, HashSet, Mode, Op, ScalarCode, by_elements};

pub(crate) const PASS: Pass =
    Pass::new("simd-fold", "folds SIMD constants, and follows elements through shuffles", run);

/// Where an element comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Constant(u64),
    Scalar(ExprId),
    /// A SIMD leaf, and a place in it.
    Element(ExprId, u32),
    /// Something is computed.
    Unknown,
}

/// Runs the operations that only move elements.
struct Mover;

impl ScalarCode for Mover {
    type Value = Source;

    fn constant(&mut self, _: Mode, bits: u64) -> Source {
        Source::Constant(bits)
    }

    fn known(&self, value: Source) -> Option<u64> {
        if let Source::Constant(bits) = value { Some(bits) } else { None }
    }

    fn apply(&mut self, op: Op, _: Flags, _: [Mode; 2], operands: &[Source]) -> Source {
        match (op, operands) {
            (Op::Select, &[Source::Constant(condition), then, otherwise]) => {
                [then, otherwise][usize::from(condition == 0)]
            }
            _ => Source::Unknown,
        }
    }
}

/// Everything is keyed by the leaf of an SSA register, and names only SSA leaves.
struct Folder<'a> {
    builder: SimdBuilder<'a>,
    chains: &'a Chains,
    definitions: HashMap<ExprId, Expr>,
    sources: HashMap<ExprId, Vec<Source>>,
    /// The leaves that can stand for others.
    copies: HashMap<ExprId, ExprId>,
    /// The values whose every element is -1, 0 or poison.
    masks: HashSet<ExprId>,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if !func.has_simd() {
        return Changed::Nothing;
    }
    let (flow, chains) = (cx.flow(func), cx.chains(func));
    let (definitions, sources, copies, masks) = Default::default();
    let builder = SimdBuilder::new(func, cx.target, cx.globals);
    let mut folder = Folder { builder, chains: &chains, definitions, sources, copies, masks };
    let mut edits = EditCursor::default();
    for &block in flow.loops.order() {
        for id in folder.builder.func[block].insts.clone() {
            let Some((dest, src)) = folder.builder.func[id].as_plain_set() else { continue };
            let Some(mut value) = folder.with_copies(src) else { continue };
            value = folder.simpler(value).unwrap_or(value);
            if value != src && cx.allow("instructions") {
                edits.set(folder.builder.func, id, dest, value);
            }
            if chains.is_ssa(dest) {
                folder.record(folder.builder.func.reg(dest), value);
            }
        }
    }
    cx.finish(func, edits)
}

impl Folder<'_> {
    /// The tree with the best leaf for each operand, if it is one operation that gives or reads SIMD values.
    fn with_copies(&mut self, tree: ExprId) -> Option<ExprId> {
        let func = &mut *self.builder.func;
        let mut expr = func[tree];
        let is_simd = expr.mode.is_simd() || expr.operands().first().is_some_and(|&first| func[first].mode.is_simd());
        let is_flat = expr.operands().iter().all(|&operand| func[operand].is_leaf());
        if !is_simd || !is_flat || func.has_load(tree) || !self.chains.is_ssa_tree(func, tree) {
            return None;
        }
        expr.operands_mut().iter_mut().for_each(|operand| *operand = *self.copies.get(operand).unwrap_or(operand));
        Some(self.copies.get(&tree).copied().unwrap_or_else(|| func.intern(expr)))
    }

    fn record(&mut self, reg: ExprId, value: ExprId) {
        let expr = self.builder.func[value];
        if expr.is_leaf() {
            self.copies.insert(reg, value);
        } else if expr.mode.is_simd() {
            self.definitions.insert(reg, expr);
            self.sources.extend(self.moved(expr).map(|sources| (reg, sources)));
            if self.gives_mask(expr) {
                self.masks.insert(reg);
            }
        }
    }

    fn gives_mask(&self, expr: Expr) -> bool {
        let of_masks = expr.operands().iter().all(|operand| self.masks.contains(operand));
        match expr.op {
            Op::Cmp(_) => true,
            Op::And | Op::Or | Op::Xor | Op::SExt | Op::Trunc | Op::SPack => of_masks,
            Op::Bitcast => {
                let from = self.builder.mode_of(expr.operand(0));
                of_masks && expr.mode.element().is_int() && expr.mode.count() >= from.count()
            }
            _ => false,
        }
    }

    fn sources_of(&self, leaf: ExprId) -> Vec<Source> {
        let mode = self.builder.mode_of(leaf);
        match (self.builder.constant_elements(leaf), self.sources.get(&leaf)) {
            (Some(bits), _) => bits.into_iter().map(Source::Constant).collect(),
            (_, Some(sources)) => sources.clone(),
            _ if mode.is_simd() => (0..mode.count()).map(|place| Source::Element(leaf, place)).collect(),
            _ => vec![Source::Scalar(leaf)],
        }
    }

    /// Where each element of the result comes from, if the operation only moves them.
    fn moved(&self, expr: Expr) -> Option<Vec<Source>> {
        use Op::{
            Blend, Concat, Element, Even, High, Insert, Low, Odd, Permute, Select, Slide, Splat, ZipHigh, ZipLow,
        };
        let is_shuffle = matches!(expr.op, Concat | Even | High | Low | Odd | Permute | Slide | ZipHigh | ZipLow);
        if !is_shuffle && !matches!(expr.op, Blend | Element | Insert | Select | Splat) {
            return None;
        }
        let operands: Vec<Vec<Source>> = expr.operands().iter().map(|&operand| self.sources_of(operand)).collect();
        let modes = [expr.mode, self.builder.mode_of(expr.operand(0))];
        let sources = by_elements(&mut Mover, expr.op, Flags::NONE, modes, &operands);
        (!sources.contains(&Source::Unknown)).then_some(sources)
    }

    fn simpler(&mut self, tree: ExprId) -> Option<ExprId> {
        let expr = self.builder.func[tree];
        let &first = expr.operands().first()?;
        if let Some(leaf) = self.builder.without_code(expr) {
            return Some(leaf);
        }
        if let Some(sources) = self.moved(expr) {
            return self.assembled(expr.mode, &sources);
        }
        let func = &mut *self.builder.func;
        match (expr.op, self.definitions.get(&first)) {
            (Op::Bitcast, Some(inner)) if inner.op == Op::Bitcast => {
                let original = inner.operand(0);
                Some(if func[original].mode == expr.mode {
                    original
                } else {
                    func.convert(expr.op, expr.mode, original)
                })
            }
            (Op::Cmp(Cond::Lt | Cond::Ne), _) if func[expr.operand(1)].op == Op::Uniform(0) => {
                self.masks.contains(&first).then_some(first)
            }
            _ => None,
        }
    }

    /// A leaf or one cheap operation that gives these elements.
    fn assembled(&mut self, mode: Mode, sources: &[Source]) -> Option<ExprId> {
        let func = &mut *self.builder.func;
        match sources[0] {
            Source::Constant(_) => {
                let bits: Vec<u64> = sources.iter().map(|&source| Mover.known(source)).collect::<Option<_>>()?;
                Some(func.elements(mode, &bits))
            }
            Source::Scalar(scalar) if !mode.is_simd() => Some(scalar),
            Source::Scalar(scalar) if sources.iter().all(|&source| source == sources[0]) => {
                Some(func.convert(Op::Splat, mode, scalar))
            }
            Source::Element(vector, place) if !mode.is_simd() => {
                let place = func.int(Mode::I32, place.into());
                Some(func.intern(Expr::new(Op::Element, mode, &[vector, place])))
            }
            Source::Element(vector, start)
                if (start..).zip(sources).all(|(at, &it)| it == Source::Element(vector, at)) =>
            {
                match (start, func[vector].mode.count() - mode.count()) {
                    (0, 0) => Some(vector),
                    (0, _) => Some(func.convert(Op::Low, mode, vector)),
                    (_, rest) if start == rest && rest == mode.count() => Some(func.convert(Op::High, mode, vector)),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
