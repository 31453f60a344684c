//! Says what the passes decided: as text, as a web page, as JSON Lines, and as graphs.
//!
//! All of these read the same [`Remark`](crate::passes::Remark)s. `docs/explain.md` describes them.

mod dot;
mod explanation;
mod finding;
#[cfg(feature = "report")]
mod graph;
mod heat;
#[cfg(feature = "report")]
mod html;
#[cfg(feature = "report")]
mod json;
mod leftovers;
mod lineage;
mod records;
mod story;
mod text;
mod wording;
mod work;

pub use dot::{dot, dot_with_facts};
pub use explanation::{Explanation, RunError};
#[cfg(feature = "report")]
pub use json::json_lines;

/// Text from the input, with control characters spelt out so that they cannot act on a terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|each| if each.is_control() { each.escape_default().to_string() } else { each.to_string() })
        .collect()
}

/// A number with at most one decimal, and none if it is large or whole.
fn rounded(value: f64) -> f64 {
    let scale = if value.abs() < 100.0 { 10.0 } else { 1.0 };
    // Adding zero turns -0 into 0.
    (value * scale).round() / scale + 0.0
}
