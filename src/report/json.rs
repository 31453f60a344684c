//! Remarks as JSON Lines.

use serde_json::{Map, Value, json};

use crate::passes::{Choice, InstSite, Remark, Verdict};
use crate::rtl::{Globals, InlinedCall, Origin};

/// One JSON object per remark, each on a line of its own. `docs/explain.md` lists the keys.
pub fn json_lines(remarks: &[Remark], globals: &Globals) -> String {
    remarks.iter().map(|remark| record(remark, globals).to_string() + "\n").collect()
}

/// Leaves out what is not known.
fn present(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

fn placed(mut object: Value, origin: Origin, inlined: &[InlinedCall], globals: &Globals) -> Value {
    let known = |number: u32| (number != 0).then_some(number);
    let calls = inlined.iter().map(|call| {
        let file = call.file.map(|file| &globals[file]);
        present(
            json!({ "callee": &*call.callee, "file": file, "line": known(call.line), "column": known(call.column) }),
        )
    });
    object["inlined"] = if inlined.is_empty() { Value::Null } else { calls.collect() };
    object["file"] = json!(origin.file.map(|file| &globals[file]));
    object["line"] = json!(known(origin.line));
    object["column"] = json!(known(origin.column));
    object["tag"] = json!(known(origin.tag));
    present(object)
}

fn instruction(site: &InstSite, globals: &Globals) -> Value {
    placed(
        json!({ "rtl": site.text, "subject": site.origin.subject.map(|subject| &globals[subject]) }),
        site.origin,
        &site.inlined,
        globals,
    )
}

fn choice(choice: &Choice, globals: &Globals) -> Value {
    let nodes = choice.nodes.iter().map(|node| {
        let instruction = instruction(&node.inst, globals);
        json!({ "instruction": instruction, "saving": node.saving, "needs": node.dependencies, "hoisted": node.hoisted })
    });
    let pressure = choice.pressure.iter().map(|class| {
        json!({ "class": class.class, "available": class.available, "before": class.before, "after": class.after })
    });
    json!({ "invariants": nodes.collect::<Value>(), "pressure": pressure.collect::<Value>() })
}

fn record(remark: &Remark, globals: &Globals) -> Value {
    let verdict = match remark.verdict {
        Verdict::Done => "done",
        Verdict::Declined => "declined",
        Verdict::Note => "note",
    };
    let figures: Map<String, Value> =
        remark.figures.iter().map(|&(name, value)| (name.to_owned(), json!(value))).collect();
    present(json!({
        "pass": remark.pass,
        "function": remark.function,
        "late": remark.late,
        "verdict": verdict,
        "code": remark.code,
        "message": remark.message,
        "loop": remark.site.as_ref().map(|site| placed(json!({ "header": site.name }), site.origin, &site.inlined, globals)),
        "instruction": remark.inst.as_ref().map(|site| instruction(site, globals)),
        "culprit": remark.culprit.as_ref().map(|site| instruction(site, globals)),
        "figures": figures,
        "choice": remark.choice.as_ref().map(|graph| choice(graph, globals)),
    }))
}
