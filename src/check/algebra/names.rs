//! Finds the names of rules in the source.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The rules that one test answers for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Area {
    Fold,
    Expand,
    Select,
    Simd,
    Reciprocal,
}

impl Area {
    const ALL: [Area; 5] = [Area::Fold, Area::Expand, Area::Select, Area::Simd, Area::Reciprocal];

    pub(super) fn rules(self) -> Vec<String> {
        rules_under(Path::new(match self {
            Area::Fold => "src/passes/scalar/fold",
            Area::Expand => "src/passes/scalar/expand.rs",
            Area::Select => "src/passes/machine/select",
            Area::Simd => "src/passes/vector",
            Area::Reciprocal => "src/passes/loops/divide",
        }))
    }
}

fn rules_under(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let mut entries: Vec<PathBuf> = path.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        entries.sort();
        return entries.iter().flat_map(|entry| rules_under(entry)).collect();
    }
    if path.ends_with("framework/rule.rs") {
        return Vec::new();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let is_call = |before: &str| {
        let before = before.strip_suffix("sub_").unwrap_or(before);
        !before.ends_with(|letter: char| letter.is_alphanumeric() || "_.".contains(letter))
    };
    let calls = text.match_indices("rule(").filter(|&(start, _)| is_call(&text[..start]));
    let name = |(start, call): (usize, &str)| {
        let literal = text[start + call.len()..].trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
        literal.unwrap_or_else(|| panic!("the name of a rule in {} is no literal", path.display())).0.to_owned()
    };
    calls.map(name).collect()
}

#[test]
fn each_rule_has_a_name_of_its_own_and_a_test_that_answers_for_it() {
    let mut answered = BTreeSet::new();
    for name in Area::ALL.into_iter().flat_map(Area::rules) {
        assert!(answered.insert(name.clone()), "two rules are named {name:?}");
    }
    let all = rules_under(Path::new("src/passes"));
    let stray: Vec<_> = all.iter().filter(|&name| !answered.contains(name)).collect();
    assert!(all.len() == answered.len() && all.len() > 200, "{} rules, of which {stray:?} are in no area", all.len());
}
