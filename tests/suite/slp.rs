//! The work that `slp` does where it finds nothing, measured by the trees that it builds and throws away.

use loophoist::pipeline::{self, Options, find_pass};
use loophoist::rtl;
use loophoist::target::Target;

/// The trees built for each store of `x[i] = 3 * x[i - lag] + q[i]`, unrolled, with `x` in registers too.
fn trees_per_store(lag: usize) -> usize {
    const STORES: usize = 100;
    let mut text = "rtl 1\nfunction @f(%p:i64 no_alias, %q:i64) {\n".to_owned();
    for i in 0..STORES {
        let (earlier, offset) = (i.checked_sub(lag).map_or("1:i32".to_owned(), |i| format!("%x{i}")), 4 * i);
        text += &format!("%m{i} = mul {earlier}, 3\n%q{i} = load.i32 [%q + {}] {{in argument 1}}\n", 3 * offset);
        text += &format!("%x{i} = add %m{i}, %q{i}\nstore.i32 [%p + {offset}] {{in argument 0}}, %x{i}\n");
    }
    let mut module = rtl::parse(&(text + "return\n}")).unwrap();
    let target = Target::builtin("x86_64").unwrap().with_cpu("x86-64-v3").unwrap();
    let mut options = Options::default();
    options.passes = Some(vec![*find_pass("slp").unwrap()]);
    pipeline::optimise(&mut module, &target, &options).unwrap();
    module.functions[0].expr_bound() / STORES
}

#[test]
fn a_recurrence_is_not_followed_from_every_store() {
    for lag in [1, 3, 9] {
        let trees = trees_per_store(lag);
        assert!(trees < 500, "{trees} trees for each store at a lag of {lag}");
    }
}
