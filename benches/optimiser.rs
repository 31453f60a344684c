//! Times the solvers and invariant motion on functions of growing size. Throughput is in
//! instructions, so it stays level where the time is linear.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use loophoist::cfg::Flow;
use loophoist::dataflow::dense::{self, Region};
use loophoist::dataflow::sparse::{self, Facts};
use loophoist::dataflow::{Chains, Liveness, ReachingDefinitions, ValueId};
use loophoist::pipeline::{self, Options};
use loophoist::rtl::{Builder, InstId, Mode, Module, Op};
use loophoist::target::Target;

/// A run of `loops` loops, each with `invariants` products that could leave it.
fn module(loops: i64, invariants: i64) -> Module {
    let mut module = Module::default();
    let mut b = Builder::new(&mut module, "f", &[Mode::I64]);
    let [n, scale, sum] = ["n", "scale", "sum"].map(|name| b.param(Mode::I64, name));
    for number in 0..loops {
        let counter = b.variable(Mode::I64, "i");
        let open = b.begin_counted_loop(counter, 0, n);
        for index in 0..invariants {
            let product = b.binary(Op::Mul, scale, 3 + number + index);
            let product = b.compute(product);
            let mixed = b.binary([Op::Add, Op::Xor][index as usize % 2], sum, product);
            b.set(sum, mixed);
        }
        b.end_loop(open);
    }
    b.ret(&[sum.into()]);
    b.finish().expect("the function is sound");
    module
}

/// Which values depend on a parameter.
struct Taint<'a>(&'a Chains);

impl sparse::Problem for Taint<'_> {
    type Fact = bool;

    fn bottom(&self) -> bool {
        false
    }

    fn entry(&mut self, _: ValueId) -> bool {
        true
    }

    fn transfer(&mut self, inst: InstId, _: ValueId, facts: &Facts<bool>) -> bool {
        self.0.uses(inst).iter().any(|read| facts[read.value])
    }

    fn join(&mut self, _: ValueId, known: &bool, incoming: &bool) -> bool {
        known | incoming
    }
}

fn solvers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("solvers");
    for loops in [10, 100, 1000] {
        let module = module(loops, 4);
        let func = black_box(&module.functions[0]);
        let flow = Flow::new(func);
        let chains = Chains::new(func, &flow);
        let id = |name| BenchmarkId::new(name, loops);
        group.throughput(Throughput::Elements(func.inst_count() as u64));
        group.bench_function(id("liveness"), |bencher| bencher.iter(|| Liveness::new(func, &flow)));
        group.bench_function(id("reaching"), |bencher| {
            bencher.iter(|| dense::solve(&ReachingDefinitions::new(func), func, &flow, Region::Function))
        });
        group.bench_function(id("chains"), |bencher| bencher.iter(|| Chains::new(func, &flow)));
        group.bench_function(id("sparse"), |bencher| {
            bencher.iter(|| sparse::solve(&mut Taint(&chains), func, &flow, &chains))
        });
    }
}

fn licm(criterion: &mut Criterion) {
    let target = Target::builtin("x86_64").expect("it is built in");
    let mut options = Options::default();
    options.only(["licm"]).expect("it is built in");
    let mut group = criterion.benchmark_group("licm");
    for (loops, invariants) in [(10, 4), (1000, 4), (1, 100), (1, 10_000)] {
        let module = module(loops, invariants);
        group.throughput(Throughput::Elements(module.functions[0].inst_count() as u64));
        group.bench_function(format!("{loops} loops of {invariants} invariants"), |bencher| {
            let run = |module: &mut Module| pipeline::optimise(module, &target, &options).expect("the pass succeeds");
            bencher.iter_batched_ref(|| module.clone(), run, BatchSize::LargeInput);
        });
    }
}

criterion_group!(benches, solvers, licm);
criterion_main!(benches);
