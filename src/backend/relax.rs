//! Branch relaxation: a branch that may not reach its label becomes the opposite branch over a jump.
//!
//! ```text
//! tbz w0, #3, far    =>    tbnz w0, #3, skip
//!                          b far
//!                        skip:
//! ```
//!
//! Each item is taken at the largest size that it can have, relaxed or not, so one sweep is enough.

use super::Unit;
use super::assembly::{Assembly, Item, Label, Operand, Targets};
use super::code::{Span, part};
use crate::target::Piece;

pub(super) fn relax(unit: &Unit<'_>, assembly: &mut Assembly<'_>) {
    let Some(reach) = unit.machine.syntax().reach else { return };
    let mut label_offsets = vec![0; assembly.label_count];
    let mut ends = Vec::with_capacity(assembly.items.len());
    let mut size = 0;
    for item in &assembly.items {
        if let Item::Label(label) = item {
            label_offsets[label.0] = size;
        }
        size += most_instructions(unit, assembly, item) * reach.longest_instruction;
        ends.push(size);
    }
    if size < reach.branch {
        return;
    }

    let mut start = 0;
    for (item, end) in std::mem::take(&mut assembly.items).into_iter().zip(ends) {
        let distance = |to: Label| label_offsets[to.0].abs_diff(start).max(label_offsets[to.0].abs_diff(end));
        let jump = |assembly: &mut Assembly<'_>, to| {
            if distance(to) < reach.jump {
                assembly.items.push(Item::Jump(to));
            } else {
                unit.machine.far_jump(assembly, to);
            }
        };
        match item {
            Item::Jump(to) => jump(assembly, to),
            Item::Pattern { rule, args, targets: Targets::Branch { mut sides, is_inverted } }
                if distance(sides[usize::from(is_inverted)]) >= reach.branch =>
            {
                let (far, skip) = (sides[usize::from(is_inverted)], assembly.new_label());
                sides[usize::from(!is_inverted)] = skip;
                let targets = Targets::Branch { sides, is_inverted: !is_inverted };
                assembly.items.push(Item::Pattern { rule, args, targets });
                jump(assembly, far);
                assembly.items.push(Item::Label(skip));
            }
            other => assembly.items.push(other),
        }
        start = end;
    }
}

fn most_instructions(unit: &Unit<'_>, assembly: &Assembly<'_>, item: &Item) -> usize {
    let grammar = &unit.target.grammar;
    let breaks = |template: &[Piece]| template.iter().filter(|&piece| *piece == Piece::Break).count();
    let with_forms = |template: &[Piece], args: &Span| {
        let in_forms = part(&assembly.args, args).iter().map(|arg| match arg.meaning {
            Operand::Form { rule, .. } => breaks(&grammar.rule(rule).text),
            _ => 0,
        });
        1 + breaks(template) + in_forms.sum::<usize>()
    };
    match item {
        Item::Pattern { rule, args, targets } => {
            let may_gain_jump = matches!(targets, Targets::Branch { .. });
            with_forms(&grammar.rule(*rule).text, args) + usize::from(may_gain_jump)
        }
        Item::Setup { rule, args } => with_forms(&grammar.rule(*rule).setup, args),
        Item::Text { most_instructions: Some(most), .. } => *most,
        // No branch is taken to reach across it.
        Item::Text { .. } => unit.machine.syntax().reach.map_or(0, |reach| reach.branch / reach.longest_instruction),
        Item::Inst { .. } | Item::Jump(_) => 1,
        // The machines with short branches do not align loops.
        Item::Label(_) | Item::Symbol(_) | Item::AlignLoop | Item::Cfi(_) | Item::Source(_) => 0,
    }
}
