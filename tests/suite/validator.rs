//! The validator proves what the passes do, and never what the interpreter shows to be wrong.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loophoist::cfg::Flow;
use loophoist::check::{CheckOptions, Kinship, compare, generate, optimise_validated, prove, prove_module};
use loophoist::passes::{Changed, Pass};
use loophoist::pipeline::{Options, optimise};
use loophoist::rtl::{self, BlockId, Flags, Function, Inst, InstId, InstKind, Module, Op, Reg};
use quickcheck::{Arbitrary, Gen};

use crate::random::{Seed, numbers, target};

fn pick<T: Copy>(source: &mut Gen, choices: impl Iterator<Item = T>) -> Option<T> {
    source.choose(&choices.collect::<Vec<_>>()).copied()
}

fn movable(func: &Function) -> impl Iterator<Item = (BlockId, InstId)> {
    func.all_insts().filter(|&(_, inst)| !func[inst].is_terminator())
}

fn take_out(func: &mut Function, (block, inst): (BlockId, InstId)) {
    func[block].insts.retain(|&other| other != inst);
}

/// Moves an instruction whose operands the loop does not set to before the loop, whatever guards it,
/// whatever is stored in the loop and whatever else sets its register.
fn hoist(func: &mut Function, source: &mut Gen, wanted: fn(&Function, &Inst) -> bool) -> Option<()> {
    let flow = Flow::new(func);
    let is_invariant = |&(block, inst): &(BlockId, InstId)| {
        flow.loops.loop_of(block).is_some_and(|id| {
            let (mut read, mut varies) = (Vec::new(), false);
            func.for_each_use(&func[inst], |reg, _| read.push(reg));
            let others = flow.loops.blocks(id).iter().flat_map(|&block| &func[block].insts);
            others.for_each(|&other| func.for_each_write(&func[other], |reg, _| varies |= read.contains(&reg)));
            !varies
        })
    };
    let (block, inst) =
        pick(source, movable(func).filter(|&(_, inst)| wanted(func, &func[inst])).filter(is_invariant))?;
    let outside = flow.doms.idom(flow.loops.header(flow.loops.loop_of(block)?))?;
    take_out(func, (block, inst));
    let insts = &mut func[outside].insts;
    insts.insert(insts.len() - 1, inst);
    Some(())
}

/// Takes a value from an earlier instruction with the same operation.
fn merge(func: &mut Function, source: &mut Gen) -> Option<()> {
    let flow = Flow::new(func);
    let sets = || movable(func).filter_map(|(block, inst)| Some((block, inst, func[inst].as_set()?)));
    let (block, inst, (dest, src)) = pick(source, sets())?;
    let earlier = sets().take_while(|other| other.1 != inst).filter(|other| flow.doms.dominates(other.0, block));
    let alike = earlier
        .filter(|other| (func[other.2.1].op.name(), func[other.2.1].mode) == (func[src].op.name(), func[src].mode));
    let (_, _, (reg, _)) = pick(source, alike)?;
    func[inst] = Inst::set(dest, func.reg(reg));
    Some(())
}

/// Changes the top of the tree that some instruction sets a register from.
fn alter(func: &mut Function, source: &mut Gen, change: fn(&mut rtl::Expr) -> bool) -> Option<()> {
    let altered = |(_, inst): (BlockId, InstId)| {
        let InstKind::Set { dest, src } = func[inst].kind else { return None };
        let mut expr = func[src];
        change(&mut expr).then_some((inst, dest, expr))
    };
    let (inst, dest, expr) = pick(source, movable(func).filter_map(altered))?;
    func[inst].kind = InstKind::Set { dest, src: func.intern(expr) };
    Some(())
}

/// Reads the source of a copy in place of its destination, whether or not either has changed since.
fn propagate(func: &mut Function, source: &mut Gen) -> Option<()> {
    let copy = |(_, inst): (BlockId, InstId)| func[inst].as_set().filter(|set| func[set.1].is_leaf());
    let (dest, src) = pick(source, movable(func).filter_map(copy))?;
    let reads = |&(_, inst): &(BlockId, InstId)| {
        let mut reads = false;
        func.for_each_use(&func[inst], |reg: Reg, _| reads |= reg == dest);
        reads
    };
    let (_, inst) = pick(source, func.all_insts().filter(reads))?;
    func.substitute_in(inst, |reg| (reg == dest).then_some(src)).then_some(())
}

type Blunder = fn(&mut Function, &mut Gen) -> Option<()>;

const BLUNDERS: &[(&str, Blunder)] = &[
    ("a hoist past a guard", |func, source| {
        hoist(func, source, |func, inst| inst.any_tree(|tree| func.has_unsafe_division(tree)))
    }),
    ("a hoist past a store", |func, source| {
        hoist(func, source, |func, inst| inst.any_tree(|tree| func.has_load(tree)))
    }),
    ("a hoist past a redefinition", |func, source| hoist(func, source, |_, inst| inst.effects().is_none())),
    ("a hoist of a call", |func, source| hoist(func, source, |_, inst| inst.effects().is_some())),
    ("a merge of unequal values", merge),
    ("a kept flag", |func, source| {
        alter(func, source, |expr| {
            expr.flags = expr.flags | Flags::NUW;
            matches!(expr.op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc)
        })
    }),
    ("swapped operands", |func, source| {
        alter(func, source, |expr| {
            expr.operands_mut().reverse();
            expr.operands().len() == 2 && !expr.op.is_commutative()
        })
    }),
    ("a stale copy", propagate),
    ("a deleted instruction", |func, source| {
        let (block, inst) = pick(source, movable(func))?;
        func.retain_insts(block, |other, _| other != inst);
        Some(())
    }),
    ("a swap of neighbours", |func, source| {
        let block = pick(source, func.layout().iter().copied().filter(|&block| func[block].insts.len() > 2))?;
        let place = pick(source, 0..func[block].insts.len() - 2)?;
        func[block].insts.swap(place, place + 1);
        Some(())
    }),
];

#[test]
fn no_transformation_that_the_interpreter_refutes_is_proved() {
    let (proved, mut source) = (AtomicUsize::new(0), numbers());
    let originals: Vec<Original> =
        (0..100 * OF_EACH_KIND).map(|_| (Seed::arbitrary(&mut source), OnceLock::new())).collect();
    // This is the longest test, so each kind gets a thread.
    std::thread::scope(|scope| {
        for (&(name, blunder), seed) in BLUNDERS.iter().zip(1..) {
            let (originals, proved) = (&originals, &proved);
            scope.spawn(move || try_blunder(name, blunder, originals, Gen::from_size_and_seed(40, seed), proved));
        }
    });
    assert!(proved.into_inner() > RIGHT_EDITS, "the edits that happen to be right are not proved either");
}

/// So many edits that happen to be right must be proved, or a prover that proves nothing would pass.
const RIGHT_EDITS: usize = 100;
/// So many wrong edits of each kind are tried.
const OF_EACH_KIND: usize = 110;

/// A module that is made when the first kind gets to it, and then serves all.
type Original = (Seed, OnceLock<Module>);

fn prepared(seed: Seed) -> Module {
    let (mut module, mut preparation) = (generate(seed.0, seed.target()), Options::default());
    preparation.only(["flatten", "copy-prop", "invert"].into_iter().take(seed.0 as usize % 4)).unwrap();
    optimise(&mut module, seed.target(), &preparation).unwrap();
    module
}

fn try_blunder(name: &str, blunder: Blunder, originals: &[Original], mut source: Gen, proved: &AtomicUsize) {
    let mut options = CheckOptions::default();
    (options.runs, options.fuel) = (8, 5000);
    let wrong = originals.iter().filter(|(seed, module)| {
        let (target, before) = (seed.target(), module.get_or_init(|| prepared(*seed)));
        let mut after = before.clone();
        if blunder(&mut after.functions[0], &mut source).is_none() {
            return false;
        }
        rtl::verify(&after).unwrap();
        let is_proved =
            || prove(&before.functions[0], &after.functions[0], Kinship::Edited, &before.globals, target).is_ok();
        let Some(difference) = compare(before, &after, target, &options).difference else {
            if proved.load(Relaxed) <= RIGHT_EDITS && is_proved() {
                proved.fetch_add(1, Relaxed);
            }
            return false;
        };
        assert!(!is_proved(), "{name}, {seed:?}: {difference}\n{before}\n{after}");
        true
    });
    assert_eq!(wrong.take(OF_EACH_KIND).count(), OF_EACH_KIND, "{name}");
}

#[test]
fn nearly_all_runs_of_the_four_passes_are_proved() {
    let (mut source, mut counts) = (numbers(), [(0, 0); 4]);
    let mut options = Options::default();
    let names = ["licm", "copy-prop", "cse", "dce"];
    options.only(["licm", "flatten", "copy-prop", "cse", "licm", "copy-prop", "cse", "dce"]).unwrap();
    for _ in 0..300 {
        let seed = Seed::arbitrary(&mut source);
        let (_, validation) =
            optimise_validated(&mut generate(seed.0, seed.target()), seed.target(), &options).unwrap();
        assert_eq!(validation.refutation, None, "{seed:?}");
        for (name, (proved, all)) in names.iter().zip(&mut counts) {
            let tally = validation.tallies.get(name).copied().unwrap_or_default();
            (*proved, *all) = (*proved + tally.proved, *all + tally.proved + tally.tested + tally.unknown);
        }
    }
    for (name, (proved, all)) in names.iter().zip(counts) {
        assert!(all > 100 && proved * 100 >= all * 90, "{name}: {proved} of {all}");
    }
}

const GUARDED: &str = "rtl 1
function @f(%n:i32, %d:i32, %p:i64) -> i32 {
entry:
  %sum = 0
  jump head
head:
  %x = load.i32 [%p]
  %sum = add %sum, %x
  branch (gt %d, 0), divide, latch
divide:
  %q = udiv 100, %d
  %sum = add %sum, %q
  jump latch
latch:
  %n = sub %n, 1
  branch (gt %n, 0), head, exit
exit:
  return %sum
}";

#[test]
fn a_wrong_pass_is_refuted_at_its_instruction() {
    let careless = Pass::new("careless", "hoists divisions", |func, _| {
        hoist(func, &mut numbers(), |func, inst| inst.any_tree(|tree| func.has_unsafe_division(tree)));
        Changed::Instructions
    });
    let mut options = Options::default();
    options.passes = Some(vec![careless]);
    let (_, validation) = optimise_validated(&mut rtl::parse(GUARDED).unwrap(), target("tiny"), &options).unwrap();
    assert_eq!(validation.to_string(), "validated careless: 0 proved, 0 tested, 0 unknown, 1 refuted\n");
    let message = validation.refutation.unwrap().to_string();
    assert!(message.contains("division by zero") && message.contains("udiv 100, %d"), "{message}");
}

#[test]
fn separate_files_are_proved_across_a_new_preheader() {
    let hoisted = |line: &str| {
        let text =
            GUARDED.replace(line, "").replace("  jump head\n", &format!("  jump new\nnew:\n{line}  jump head\n"));
        prove_module(&rtl::parse(GUARDED).unwrap(), &rtl::parse(&text).unwrap(), target("tiny"))
            .map_err(|error| error.1.why)
    };
    assert_eq!(hoisted("  %x = load.i32 [%p]\n"), Ok(()));
    assert_eq!(hoisted("  %q = udiv 100, %d\n"), Err("it may fail where the original does not"));
}
