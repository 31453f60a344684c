//! For each pass that the prover covers, faults are planted in what the pass has made. None that the interpreter can
//! show may be proved.

use loophoist::check::{CheckOptions, Kinship, compare, prove};
use loophoist::pipeline::{Options, optimise_observed};
use loophoist::rtl::{self, BlockId, Cond, Dest, Expr, ExprId, Flags, Function, Inst, InstId, InstKind, Module, Op};
use quickcheck::Gen;

use crate::random::{numbers, target};

const LOOPS: &str = include_str!("data/reshaped_loops.rtl");

/// Changes an instruction, if it is of a kind that suits.
type Fault = fn(&mut Function, (BlockId, InstId), &mut Gen) -> Option<()>;

/// Changes one node, at any depth, of an instruction's trees.
fn alter(func: &mut Function, id: InstId, source: &mut Gen, change: impl Fn(Expr) -> Option<Expr>) -> Option<()> {
    let mut nodes: Vec<ExprId> = Vec::new();
    func.map_inst_trees(id, |func, tree| {
        func.rewrite(tree, &mut |func, node| {
            nodes.extend(change(func[node]).map(|_| node));
            node
        })
    });
    let old = *source.choose(&nodes)?;
    let new = func.intern(change(func[old])?);
    let replace = |func: &mut Function, tree| func.rewrite(tree, &mut |_, node| if node == old { new } else { node });
    func.map_inst_trees(id, replace).then_some(())
}

fn with_op(mut expr: Expr, op: Op) -> Option<Expr> {
    expr.op = op;
    Some(expr.with_flags(Flags::NONE))
}

const FAULTS: &[(&str, Fault)] = &[
    ("a constant that is one out", |func, (_, id), source| {
        let by = *source.choose(&[-1, 1])?;
        alter(func, id, source, |expr| match expr.op {
            Op::Int(value) => with_op(expr, Op::Int(value.wrapping_add(by))),
            _ => None,
        })
    }),
    ("another comparison", |func, (_, id), source| {
        let cond = *source.choose(&Cond::ALL[..10])?;
        alter(func, id, source, |expr| match expr.op {
            Op::Cmp(old) if old != cond && !old.is_float() => with_op(expr, Op::Cmp(cond)),
            _ => None,
        })
    }),
    ("the wrong sign", |func, (_, id), source| {
        let pairs = [(Op::SExt, Op::ZExt), (Op::AShr, Op::LShr), (Op::SMax, Op::UMax), (Op::Add, Op::Sub)];
        alter(func, id, source, |expr| {
            let (first, second) = pairs.into_iter().find(|pair| expr.op == pair.0 || expr.op == pair.1)?;
            with_op(expr, if expr.op == first { second } else { first })
        })
    }),
    ("a promise against wrapping", |func, (_, id), source| {
        let flag = *source.choose(&[Flags::NSW, Flags::NUW])?;
        alter(func, id, source, |expr| {
            let suits = matches!(expr.op, Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc);
            (suits && !expr.flags.contains(flag)).then(|| expr.with_flags(expr.flags | flag))
        })
    }),
    ("another register", |func, (_, id), source| {
        let mut set = Vec::new();
        func.all_insts().for_each(|(_, other)| func.for_each_def(&func[other], |reg, _| set.push(reg)));
        let reg = *source.choose(&set)?;
        let mode = func[reg].mode();
        alter(func, id, source, |expr| match expr.op {
            Op::Reg(old) if old != reg && expr.mode == mode => with_op(expr, Op::Reg(reg)),
            _ => None,
        })
    }),
    ("a lost `freeze`", |func, (_, id), _| {
        let (reg, tree) = func[id].as_set().filter(|set| func[set.1].op == Op::Freeze)?;
        func[id] = Inst::set(reg, func[tree].operand(0));
        Some(())
    }),
    ("a lost instruction", |func, (block, id), _| {
        (!func[id].is_terminator()).then(|| func.retain_insts(block, |other, _| other != id))
    }),
    ("an instruction that has moved", |func, (block, id), source| {
        let to = *source.choose(func.layout()).filter(|_| !func[id].is_terminator())?;
        func[block].insts.retain(|&other| other != id);
        let place = *source.choose(&[0, func[to].insts.len() - 1])?;
        func[to].insts.insert(place, id);
        Some(())
    }),
    ("a lost test", |func, (_, id), source| {
        let InstKind::Branch { targets, .. } = func[id].kind else { return None };
        func[id] = Inst::jump(*source.choose(&targets)?);
        Some(())
    }),
    ("an edge to another block", |func, (_, id), source| {
        let mut targets = Vec::new();
        func[id].for_each_target(|target| targets.push(target));
        let (old, new) = (*source.choose(&targets)?, *source.choose(&func.layout()[1..])?);
        func[id].map_targets(|target| if target == old { new } else { target });
        (old != new).then_some(())
    }),
    ("a load that nothing needs", |func, (block, id), source| {
        let (_, load) = func[id].as_set().filter(|set| func.has_load(set.1))?;
        let (reg, to) = (func.new_reg(func[load].mode), *source.choose(func.layout()).filter(|&&to| to != block)?);
        func.push_before_terminator(to, Inst::set(reg, load));
        Some(())
    }),
    ("a false fact about memory", |func, (_, id), source| {
        let (kind, mut changed) = (*source.choose(&[0, 1])?, false);
        let is_store = matches!(func[id].kind, InstKind::Set { dest: Dest::Mem { .. }, .. });
        func.map_mems(id, |func, access| {
            let mut mem = func[access.mem];
            if kind == 0 || is_store {
                mem.align *= 4
            } else {
                mem.read_only = true
            }
            changed = true;
            func.intern_mem(mem)
        });
        changed.then_some(())
    }),
];

/// The module before and after the last run of a pass, with only the function of this name in it.
fn run(function: &str, passes: &str, settings: &[(&str, &str)]) -> [Module; 2] {
    let text = LOOPS.split("\n\n").find(|part| part.contains(&format!("function @{function}("))).unwrap();
    let mut module = rtl::parse(&format!("rtl 1\n{text}")).unwrap();
    let (mut options, mut versions) = (Options::default(), [module.clone(), module.clone()]);
    options.only(passes.split(' ')).unwrap();
    settings.iter().for_each(|(key, value)| options.set(key, value).unwrap());
    let mut last = "";
    optimise_observed(&mut module, target("x86_64"), &options, |step| {
        (versions[0].functions[0], versions[1].functions[0]) = (step.before.clone(), step.after.clone());
        last = step.pass;
        std::ops::ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!(Some(last), passes.split(' ').next_back(), "the pass has nothing to do in `{function}`");
    versions
}

/// The pass's own work is proved, and none of so many wrong variants of it is.
fn plant(function: &str, passes: &str, settings: &[(&str, &str)]) {
    const WRONG: usize = 40;
    let [before, after] = run(function, passes, settings);
    let (machine, old) = (target("x86_64"), &before.functions[0]);
    let proof = |after: &Module| prove(old, &after.functions[0], Kinship::Edited, &before.globals, machine);
    assert_eq!(proof(&after), Ok(()), "{before}\n{after}");

    let (mut source, mut options) = (numbers(), CheckOptions::default());
    (options.runs, options.fuel) = (12, 3000);
    let insts: Vec<(BlockId, InstId)> = after.functions[0].all_insts().collect();
    let wrong = FAULTS.iter().cycle().take(200 * WRONG).filter(|(name, fault)| {
        let mut faulty = after.clone();
        let is_planted = (0..8).any(|_| {
            let place = *source.choose(&insts).unwrap();
            fault(&mut faulty.functions[0], place, &mut source).is_some()
        });
        if !is_planted || rtl::verify(&faulty).is_err() {
            return false;
        }
        let Some(difference) = compare(&before, &faulty, machine, &options).difference else { return false };
        assert!(proof(&faulty).is_err(), "{name} is proved: {difference}\n{before}\n{faulty}");
        true
    });
    assert_eq!(wrong.take(WRONG).count(), WRONG);
}

macro_rules! planted {
    ($($test:ident: $function:literal, $passes:literal $(, $key:literal = $value:literal)*;)*) => {$(
        #[test]
        fn $test() {
            plant($function, $passes, &[$(($key, $value)),*]);
        }
    )*};
}

planted! {
    inversion: "scale", "flatten invert";
    inversion_of_a_nest: "rows", "flatten invert";
    control_flow_clean_up: "search", "flatten simplify-cfg";
    split_branches: "either", "flatten copy-prop split-branch";
    if_conversion: "clamp", "flatten copy-prop if-convert";
    implied_tests: "bounded", "flatten invert copy-prop implied";
    folding: "neighbours", "flatten invert copy-prop fold";
    reassociation: "rows", "flatten invert copy-prop reassociate";
    selection: "scale", "flatten invert copy-prop fold select";
    peeling: "scale", "flatten invert copy-prop peel", "peel.count" = "2";
    full_unrolling: "four", "flatten invert copy-prop fold simplify-cfg unroll-full";
    unrolling_with_a_prologue: "wide", "flatten copy-prop unroll", "unroll.factor" = "4", "unroll.remainder" = "prologue";
    unrolling_with_an_epilogue: "wide", "flatten copy-prop unroll", "unroll.factor" = "2", "unroll.remainder" = "epilogue";
    unswitching: "choose", "flatten invert copy-prop unswitch";
    splitting: "halves", "flatten copy-prop split";
    guarded_copies: "gain", "flatten copy-prop version";
    promotion: "total", "flatten invert copy-prop promote";
    dead_stores: "twice", "flatten copy-prop dse";
    widening: "compact", "flatten invert copy-prop widen";
    strength_reduction: "scale", "flatten invert copy-prop fold simplify-cfg licm strength";
    check_removal: "checked", "flatten copy-prop checks";
    dead_loops: "idle", "flatten copy-prop dead-loop";
}
