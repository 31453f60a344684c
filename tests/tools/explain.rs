//! `explain` on the benchmark programs, and its page in a browser.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use loophoist::cfg::Flow;
use loophoist::passes::Verdict;
use loophoist::pipeline::{self, Options};
use loophoist::report::Explanation;
use loophoist::rtl::{Function, InstId, InstKind};
use loophoist::target::Target;

use super::{LOOPHOIST, stdout_of};

fn ir_of(source: &Path, folder: &Path) -> PathBuf {
    let ir = folder.join("program.ll");
    stdout_of(Command::new("bench/tools/front").args([source, &ir]).args(["-g", "--target=x86_64-linux-gnu"]));
    ir
}

/// The instructions in loops that read no register that their loop sets.
fn left_invariant(func: &Function) -> Vec<InstId> {
    let (loops, mut found) = (Flow::new(func).loops, Vec::new());
    for id in loops.all() {
        let mut written = BTreeSet::new();
        for &inst in loops.blocks(id).iter().flat_map(|&block| &func[block].insts) {
            func.for_each_write(&func[inst], |reg, _| _ = written.insert(reg));
        }
        for &inst in loops.own_blocks(id).flat_map(|block| &func[block].insts) {
            let mut varies = matches!(func[inst].kind, InstKind::Jump(_));
            func.for_each_use(&func[inst], |reg, _| varies |= written.contains(&reg));
            found.extend((!varies).then_some(inst));
        }
    }
    found
}

#[test]
fn every_invariant_instruction_left_in_a_kernel_has_a_reason() {
    let (folder, target) = (tempfile::tempdir().unwrap(), Target::builtin("x86_64").unwrap());
    let (mut explained, mut unexplained) = (0, Vec::new());
    for source in fs::read_dir("bench/programs/kernels").unwrap().map(|entry| entry.unwrap().path()) {
        if source.extension().is_none_or(|extension| extension != "c") {
            continue;
        }
        let mut module = loophoist::llvm::import(&fs::read_to_string(ir_of(&source, folder.path())).unwrap()).unwrap();
        for func in &mut module.functions {
            let insts: Vec<InstId> = func.all_insts().map(|(_, inst)| inst).collect();
            insts.into_iter().zip(1..).for_each(|(inst, tag)| func[inst].origin.tag = tag);
        }
        let explanation = Explanation::new(module.clone(), &target, &Options::default()).unwrap();
        let (remarks, text) = (explanation.remarks(), explanation.to_string());
        pipeline::optimise(&mut module, &target, &Options::default()).unwrap();
        for func in &module.functions {
            for inst in left_invariant(func) {
                let mut reasons = remarks.iter().filter(|remark| {
                    // A recomputation or a reload stands for the instruction that its remark names.
                    let is_about_it = remark.inst.as_ref().is_some_and(|site| match remark.code {
                        "recomputed" | "reloaded" => site.origin == func[inst].origin,
                        _ => site.id == inst && remark.verdict == Verdict::Declined,
                    });
                    is_about_it && remark.function == module.globals[func.symbol].name()
                });
                if reasons
                    .any(|reason| text.contains(if reason.code == "may-alias" { "overwrit" } else { &reason.message }))
                {
                    explained += 1;
                } else {
                    unexplained.push(format!("{}: {}", source.display(), func.show(&module.globals, inst)));
                }
            }
        }
    }
    assert!(explained > 0 && unexplained.is_empty(), "{explained} explained, but not {unexplained:#?}");
}

const INLINED: &str = "struct image { int width; unsigned char *pixels; };
static void dim(struct image *in, int low, int high) {
  for (int x = 0; x < in->width; x++)
    in->pixels[x] = in->pixels[x] > high - low ? in->pixels[x] / (high < 9 ? low : high) : 0;
}
static int width_of(const struct image *in) { return in->width; }
static void twice(struct image *in, int low) { dim(in, low, in->pixels[1]); }
void process(struct image *in, int low, int *out) {
  twice(in, low);
  for (int i = 0; out[i]; i++)
    out[i] += width_of(in);
}
";

#[test]
fn debug_information_gives_call_sites_and_expressions() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("dim.c");
    fs::write(&source, INLINED).unwrap();
    let text = stdout_of(Command::new(LOOPHOIST).arg("explain").arg(ir_of(&source, folder.path())));
    for words in [
        "dim.c:3: loop in `process`",
        "Inlined from `dim`, called at dim.c:7 in `twice`, called at dim.c:9",
        "`high - low`",
        "`(in->pixels[1] < 9) ? low : high`",
        "line 6 of width_of, inlined at line 11: `in->width`",
    ] {
        assert!(text.contains(words), "no {words:?} in\n{text}");
    }
    assert!(text.split('%').skip(1).all(|rest| !rest.starts_with(char::is_alphanumeric)), "{text}");
}

/// Uses the page as a reader would, and leaves what it saw in the title.
const READER: &str = include_str!("data/reader.js");

#[test]
fn the_page_of_a_large_program_works_in_chromium() {
    let folder = tempfile::tempdir().unwrap();
    let (ir, page) =
        (ir_of(Path::new("bench/programs/libraries/png.c"), folder.path()), folder.path().join("page.html"));
    stdout_of(Command::new(LOOPHOIST).arg("explain").arg(&ir).arg("--html").arg(&page));
    let html = fs::read_to_string(&page).unwrap();
    fs::write(&page, html.replace("</body>", &format!("<script>{READER}</script></body>"))).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]);
    chromium.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    let document = stdout_of(chromium.arg(format!("file://{}", page.display())));
    let title = document.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).unwrap().0;
    assert_eq!(title, "everything works");
}
