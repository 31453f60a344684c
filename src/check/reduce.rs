//! Shrinks a module while it stays interesting.
//!
//! Each kind of edit is tried on all of its places at once, then on halves, and so on down to single
//! ones. Every edit that is kept makes the module smaller, so the search ends.

use std::ops::Range;

use crate::cfg::Cfg;
use crate::rtl::{
    BlockId, ClobberSet, ExprId, Flags, Function, Globals, HashSet, IdMap, Inst, InstId, InstKind, LoopHints, Mode,
    Module, Op, Origin, SymbolId, SymbolKind, parse, verify,
};

/// Counts the places where an edit could be made, and says which to make.
struct Places {
    chosen: Range<usize>,
    seen: usize,
}

impl Places {
    fn next_is_chosen(&mut self) -> bool {
        self.seen += 1;
        self.chosen.contains(&(self.seen - 1))
    }
}

type Edit = fn(&mut Module, &mut Places);

/// The coarsest come first.
const EDITS: &[Edit] = &[
    |module, places| module.functions.retain(|_| !places.next_is_chosen()),
    |module, places| each_function(module, |func| take_one_way(func, places, false)),
    |module, places| each_function(module, |func| take_one_way(func, places, true)),
    |module, places| each_function(module, |func| delete_instructions(func, places, false)),
    |module, places| each_function(module, |func| delete_instructions(func, places, true)),
    |module, places| each_function(module, |func| bypass_blocks(func, places)),
    |module, places| each_function(module, |func| join_blocks(func, places)),
    |module, places| each_function(module, |func| simplify_trees(func, places, as_constant::<0>)),
    |module, places| each_function(module, |func| simplify_trees(func, places, as_constant::<1>)),
    |module, places| each_function(module, |func| simplify_trees(func, places, as_operand::<0>)),
    |module, places| each_function(module, |func| simplify_trees(func, places, as_operand::<1>)),
    |module, places| each_function(module, |func| simplify_trees(func, places, without_flags)),
    |module, places| each_function(module, |func| drop_attributes(func, places)),
    drop_unused_symbols,
];

/// The smallest module found that verifies and is still `interesting`. The module itself is taken to be.
pub fn reduce(module: &Module, mut interesting: impl FnMut(&Module) -> bool) -> Module {
    let mut best = module.clone();
    let mut progress = true;
    while std::mem::take(&mut progress) {
        for edit in EDITS {
            let attempt = |best: &Module, chosen| {
                let (mut candidate, mut places) = (best.clone(), Places { chosen, seen: 0 });
                edit(&mut candidate, &mut places);
                (candidate, places.seen)
            };
            let mut count = attempt(&best, 0..0).1;
            let mut width = count;
            while width > 0 {
                let mut start = 0;
                while start < count {
                    let mut candidate = attempt(&best, start..start + width).0;
                    candidate.functions.iter_mut().for_each(drop_unreachable);
                    if size(&candidate) < size(&best) && verify(&candidate).is_ok() && interesting(&candidate) {
                        (best, progress) = (candidate, true);
                        count = attempt(&best, 0..0).1;
                    } else {
                        start += width;
                    }
                }
                width = if width == 1 { 0 } else { width.div_ceil(2).min(count) };
            }
        }
    }
    best
}

/// Blocks, instructions, edges and nodes, symbols, and last the length of the text.
fn size(module: &Module) -> [usize; 5] {
    let mut size = [0, 0, 0, module.globals.symbols().len(), module.to_string().len()];
    for func in &module.functions {
        size[0] += func.layout().len();
        size[1] += func.inst_count();
        for (_, inst) in func.all_insts() {
            func[inst].for_each_tree(|tree| size[2] += func.tree_size(tree) + usize::from(func.has_register(tree)));
            func[inst].for_each_target(|_| size[2] += 1);
        }
    }
    size
}

fn each_function(module: &mut Module, edit: impl FnMut(&mut Function)) {
    module.functions.iter_mut().for_each(edit);
}

fn instructions(func: &Function) -> Vec<InstId> {
    func.all_insts().map(|(_, inst)| inst).collect()
}

fn targets(inst: &Inst) -> Vec<BlockId> {
    let mut targets = Vec::new();
    inst.for_each_target(|target| targets.push(target));
    targets
}

fn drop_unreachable(func: &mut Function) {
    let cfg = Cfg::new(func);
    let kept: Vec<BlockId> =
        func.layout().iter().copied().filter(|&b| cfg.is_reachable(b) || func[b].label.is_some()).collect();
    for &block in kept.iter().filter(|&&block| !cfg.is_reachable(block)) {
        func.retain_insts(block, |_, _| false);
        func.push(block, InstKind::Unreachable.into());
    }
    func.set_layout(kept);
}

fn take_one_way(func: &mut Function, places: &mut Places, last: bool) {
    for inst in instructions(func) {
        if let [first, .., other] = targets(&func[inst])[..]
            && places.next_is_chosen()
        {
            func[inst].kind = InstKind::Jump(if last { other } else { first });
        }
    }
}

/// With `keep_result`, a call or an opaque instruction becomes a constant.
fn delete_instructions(func: &mut Function, places: &mut Places, keep_result: bool) {
    if !keep_result {
        for block in func.layout().to_vec() {
            func.retain_insts(block, |_, inst| inst.is_terminator() || !places.next_is_chosen());
        }
        return;
    }
    for inst in instructions(func) {
        let mut results = Vec::new();
        func.for_each_def(&func[inst], |reg, _| results.push(reg));
        if let ([reg], Some(_)) = (&results[..], func[inst].effects())
            && places.next_is_chosen()
            && let Some(constant) = as_constant::<1>(func, func.reg(*reg))
        {
            func[inst] = Inst::set(*reg, constant);
        }
    }
}

/// Sends edges past blocks that only jump.
fn bypass_blocks(func: &mut Function, places: &mut Places) {
    let mut onward = IdMap::default();
    for &block in &func.layout()[1..] {
        if let InstKind::Jump(target) = func[func[block].insts[0]].kind
            && places.next_is_chosen()
        {
            onward[block] = Some(target);
        }
    }
    instructions(func).into_iter().for_each(|inst| func[inst].map_targets(|target| onward[target].unwrap_or(target)));
}

/// Appends blocks to their only predecessor.
fn join_blocks(func: &mut Function, places: &mut Places) {
    let cfg = Cfg::new(func);
    for &block in cfg.rpo().iter().rev() {
        let jump = func.terminator(block);
        if let InstKind::Jump(next) = func[jump].kind
            && cfg.preds(next) == [block]
            && next != block
            && places.next_is_chosen()
        {
            let moved = std::mem::take(&mut func[next].insts);
            func.push(next, InstKind::Unreachable.into());
            func.retain_insts(block, |inst, _| inst != jump);
            func[block].insts.extend(moved);
        }
    }
}

type Simplification = fn(&mut Function, ExprId) -> Option<ExprId>;

fn simplify_trees(func: &mut Function, places: &mut Places, simplify: Simplification) {
    for inst in instructions(func) {
        func.map_inst_trees(inst, |func, tree| simplify_tree(func, tree, places, simplify));
    }
}

fn simplify_tree(func: &mut Function, tree: ExprId, places: &mut Places, simplify: Simplification) -> ExprId {
    match simplify(func, tree).filter(|&simpler| simpler != tree && places.next_is_chosen()) {
        Some(simpler) => simpler,
        None => func.map_operands(tree, |func, operand| simplify_tree(func, operand, places, simplify)),
    }
}

fn as_constant<const VALUE: u8>(func: &mut Function, tree: ExprId) -> Option<ExprId> {
    match func[tree].mode {
        Mode::Flags => None,
        Mode::V4F32 => Some(func.vector([VALUE.into(); 4])),
        mode if mode.is_float() => Some(func.float(mode, VALUE.into())),
        mode => Some(func.int(mode, VALUE.into())),
    }
}

fn as_operand<const INDEX: usize>(func: &mut Function, tree: ExprId) -> Option<ExprId> {
    func[tree].operands().iter().copied().filter(|&operand| func[operand].mode == func[tree].mode).nth(INDEX)
}

fn without_flags(func: &mut Function, tree: ExprId) -> Option<ExprId> {
    Some(func.intern(func[tree].with_flags(Flags::NONE)))
}

fn drop_attributes(func: &mut Function, places: &mut Places) {
    for inst in instructions(func) {
        let plain = Inst { clobbers: ClobberSet::EMPTY, precise: false, ..func[inst].clone() };
        if plain != func[inst] && places.next_is_chosen() {
            func[inst] = plain;
        }
        if func[inst].origin != Origin::default() && places.next_is_chosen() {
            func[inst].origin = Origin::default();
        }
    }
    for block in func.layout().to_vec() {
        if func[block].hints != LoopHints::default() && places.next_is_chosen() {
            func[block].hints = LoopHints::default();
        }
    }
}

/// Symbols cannot be taken out of a module, so this leaves their lines out of its text.
fn drop_unused_symbols(module: &mut Module, places: &mut Places) {
    let used = used_symbols(module);
    let unused = module.globals.symbols().filter(|symbol| !used.contains(symbol));
    let dropped: Vec<SymbolId> = unused.filter(|_| places.next_is_chosen()).collect();
    let mut text = module.to_string();
    for symbol in dropped {
        let mut alone = Module { globals: Globals::default(), functions: Vec::new() };
        let empty = alone.to_string().len();
        if let SymbolKind::Data(data) = &mut module.globals[symbol].kind
            && !data.relocations.is_empty()
        {
            // What it points to goes in a later round.
            return data.relocations.clear();
        }
        alone.globals.declare(module.globals[symbol].clone());
        text = text.replacen(&format!("\n{}\n", alone.to_string()[empty..].trim()), "\n", 1);
    }
    if let Ok(smaller) = parse(&text) {
        *module = smaller;
    }
}

fn used_symbols(module: &Module) -> HashSet<SymbolId> {
    let globals = &module.globals;
    let mut used: HashSet<SymbolId> =
        globals.constructors.iter().chain(&globals.destructors).map(|entry| entry.1).collect();
    used.extend(globals.exception_types().chain(module.functions.iter().filter_map(|func| func.personality())));
    for symbol in globals.symbols() {
        used.extend(globals[symbol].defined_by().into_iter().flat_map(|target| [symbol, target]));
        if let SymbolKind::Data(data) = &globals[symbol].kind {
            used.extend(
                data.relocations.iter().flat_map(|relocation| [relocation.symbol].into_iter().chain(relocation.minus)),
            );
        }
    }
    for func in &module.functions {
        used.extend(func.layout().iter().filter_map(|&block| func[block].label).chain([func.symbol]));
        let mut trees = Vec::new();
        func.all_insts().for_each(|(_, inst)| func[inst].for_each_tree(|tree| trees.push(tree)));
        while let Some(tree) = trees.pop() {
            if let Op::Symbol(symbol) = func[tree].op {
                used.insert(symbol);
            }
            trees.extend(func[tree].operands());
        }
    }
    used
}
