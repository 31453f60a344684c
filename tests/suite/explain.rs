//! The explanation in each of its forms.

use loophoist::dataflow::LiveRegisters;
use loophoist::pipeline::Options;
use loophoist::report::{self, Explanation};
use loophoist::rtl::{self, Module};
use loophoist::target::Target;

/// `hot` is the inner loop of the second function; `NAME` names the first.
const PROGRAM: &str = r#"rtl 1
function @NAME(%p:i64, %n:i64) file "a.c" {
entry:
  jump head
head:
  store.i64 [%p], %n at 3:1
  %p = add %p, 8 at 3:1
  %n = sub %n, 1 at 2:1
  branch (gt %n, 0), head, exit at 2:1
exit:
  return
}
function @scale(%p:i64, %out:i64, %k:i32, %rows:i32) file "a.c" {
entry:
  jump outer
outer:
  %i:i32 = 0 at 31:1
  jump hot at 31:1
hot:
  %square = mul %k, %k at 32:9 subject "k * k"
  %width = load.i32 [%p] at 31:20 subject "p->width"
  %value = add %square, %i at 33:5
  store.i32 [%out], %value at 33:5 subject "out[i]"
  %out = add %out, 4 at 33:5
  %i = add %i, 1 at 31:1
  branch (lt %i, %width), hot, next at 31:1
next:
  %rows = sub %rows, 1 at 30:1
  branch (gt %rows, 0), outer, exit at 30:1
exit:
  return
}
"#;

fn program(name: &str) -> Module {
    rtl::parse(&PROGRAM.replace("NAME", name)).unwrap()
}

fn explain(name: &str) -> Explanation {
    let mut options = Options::default();
    options.disable("version").unwrap();
    Explanation::new(program(name), &Target::builtin("x86_64").unwrap(), &options).unwrap()
}

#[test]
fn the_hottest_loop_comes_first_with_its_culprit() {
    let text = explain("fill").to_string();
    let first = text.split("\n\n").nth(1).unwrap();
    assert!(first.starts_with("a.c:31: loop in `scale`, depth 2"), "{text}");
    assert!(first.contains("`p->width` may be overwritten by the store to `out[i]` at line 33"), "{text}");
    assert!(first.contains("`k * k`: moved before the loop"), "{text}");
    assert!(text.contains("a.c:2: loop in `fill`"), "{text}");
}

#[test]
fn a_refusal_that_versioning_overcame_is_told_of_the_fallback_only() {
    let counted = PROGRAM.replace("NAME", "fill").replace("%value = add %square, %i", "%value = mul %width, %i");
    let module = rtl::parse(&counted.replace("(lt %i, %width)", "(lt %i, %k)")).unwrap();
    let text = Explanation::new(module, &Target::builtin("x86_64").unwrap(), &Options::default()).unwrap().to_string();
    let (main, fallback) = text.split("\n\n").nth(1).unwrap().split_once("In a remainder or fallback").expect(&text);
    assert!(main.contains("`p->width`: moved before the loop") && !main.contains("overwritten"), "{text}");
    assert!(fallback.contains("`p->width` may be overwritten"), "{text}");
}

#[test]
fn it_can_be_narrowed_to_a_function() {
    let mut explanation = explain("fill");
    explanation.retain_functions(|name| name == "fill");
    let text = explanation.to_string();
    assert!(text.contains("`fill`") && !text.contains("`scale`"), "{text}");
    assert!(explanation.remarks().iter().all(|remark| remark.function == "fill"));
}

#[cfg(feature = "report")]
#[test]
fn each_record_is_a_line_of_json() {
    let explanation = explain("fill");
    let lines = report::json_lines(&explanation.remarks(), explanation.globals());
    let records: Vec<serde_json::Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(records.len(), explanation.remarks().len());
    let refusal = records.iter().find(|record| record["code"] == "may-alias" && record["pass"] == "licm").unwrap();
    assert_eq!((&refusal["function"], &refusal["verdict"]), (&"scale".into(), &"declined".into()));
    assert_eq!((&refusal["instruction"]["subject"], &refusal["culprit"]["line"]), (&"p->width".into(), &33.into()));
    assert!(refusal["instruction"].get("tag").is_none() && refusal["loop"]["file"] == "a.c", "{refusal}");
}

const MARKUP: &str = r#""</template><script>x</script>\"|{\n""#;

#[test]
fn names_stay_text() {
    assert!(explain(MARKUP).to_string().contains(r#"`</template><script>x</script>"|{\n`"#));
    let module = program(MARKUP);
    let graph = report::dot(&module.functions[0], &module.globals);
    assert!(graph.starts_with(r#"digraph "\</template\>\<script\>x\</script\>\"\|\{\\n" {"#), "{graph}");
    #[cfg(feature = "report")]
    assert_eq!(explain(MARKUP).html("<script>").matches("<script>").count(), 1);
}

#[test]
fn graphs_nest_their_loops_and_show_facts() {
    let module = program("fill");
    let func = module.function("scale").unwrap();
    let graph =
        report::dot_with_facts(func, &module.globals, &LiveRegisters::new(func, &loophoist::cfg::Flow::new(func)));
    let marks = ["loop, depth 1", "{outer|", "loop, depth 2", "{hot|in:", "  }\n", "{next|", "  }\n", "{exit|", "->"];
    let in_order = marks.iter().try_fold(&graph[..], |rest, mark| rest.split_once(mark).map(|(_, after)| after));
    assert!(in_order.is_some(), "{graph}");
    let entering = graph.split("{hot|in:").nth(1).and_then(|rest| rest.split('|').next()).unwrap();
    assert!(entering.contains("rows") && !entering.contains("width"), "{entering}");
}

#[test]
fn a_vector_loop_tells_its_width_and_its_cost_for_one_trip() {
    let target = Target::builtin("x86_64").unwrap().with_cpu("x86-64-v3").unwrap();
    let text = Explanation::new(program("fill"), &target, &Options::default()).unwrap().to_string();
    let story = text.split("loop in `fill`").nth(1).unwrap();
    assert!(story.contains("trips at a time"), "{text}");
    let costs = story.split("cost per trip ").nth(1).unwrap().split(';').next().unwrap();
    let costs: Vec<f64> = costs.split(" -> ").map(|cost| cost.parse().unwrap()).collect();
    assert!(costs[1] < costs[0] / 2.0, "{text}");
}

#[test]
fn lanes_in_step_share_the_cost_of_their_inner_loop() {
    let text = r#"rtl 1
        function @columns(%a:i64, %sums:i64) file "a.c" {
          %i:i64 = 0
          jump outer
        outer:
          %j:i64 = 0 at 1:1
          %sum:f32 = 0.0 at 1:1
          jump inner at 1:1
        inner:
          %sum = fadd %sum, load.f32 [add %a, (add (shl %j, 9), (shl %i, 2))] at 2:1
          %j = add %j, 1 at 2:1
          branch (lt %j, 100), inner, next at 2:1
        next:
          store.f32 [add %sums, (shl %i, 2)], %sum at 1:1
          %i = add %i, 1 at 1:1
          branch (lt %i, 128), outer, done at 1:1
        done:
          return
        }"#;
    let target = Target::builtin("x86_64").unwrap().with_cpu("x86-64").unwrap();
    for (pass, key, lanes) in [("jam", "jam.factor", "8"), ("vectorize-outer", "vectorize-outer.width", "32")] {
        let mut options = Options::default();
        options.only(["flatten", "copy-prop", pass, "copy-prop", "cse", "dce", "simplify-cfg"]).unwrap();
        options.set(key, lanes).unwrap();
        let shown = Explanation::new(rtl::parse(text).unwrap(), &target, &options).unwrap().to_string();
        let inner = shown.split_once("a.c:2: loop").expect(&shown).1;
        let costs = inner.split_once("cost per trip ").and_then(|rest| rest.1.split_once(';')).expect(&shown).0;
        let costs: Vec<f64> = costs.split(" -> ").map(|cost| cost.parse().unwrap()).collect();
        assert!(shown.contains(&format!("{pass}: ")) && costs[1] < 1.5 * costs[0], "{shown}");
    }
}
