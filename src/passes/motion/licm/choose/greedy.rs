//! The classic rule of GCC's RTL loop optimiser, kept as a baseline: again and again, hoist the
//! invariant whose cost, with that of its unmoved dependencies, most exceeds the price of the
//! registers that it takes.

use super::{Class, Model};

/// Registers taken to be in use whatever the loop reads.
const BASE_REGISTERS: u32 = 2;
/// A new register is free while this many stay spare.
const SPARE_REGISTERS: u32 = 3;
/// How many invariants may be scored again after picks; then the last scores stand.
const RESCORING_BUDGET: usize = 20_000;

/// The cost and the new registers of an invariant together with its unmoved dependencies.
#[derive(Clone, Copy, Default)]
struct Score {
    cost: u32,
    registers: u32,
}

fn register_price(class: &Class, in_use: u32, new: u32) -> i64 {
    let above = |limit: u32| i64::from(in_use.saturating_add(new).saturating_sub(limit.max(in_use)));
    let spilled = above(class.size);
    let tight = above(class.size.saturating_sub(SPARE_REGISTERS)) - spilled;
    tight * i64::from(class.copy) + spilled * i64::from(class.spill_and_reload)
}

fn rescore(model: &Model, choice: &[bool], scores: &mut [Score]) {
    for (index, value) in model.values.iter().enumerate().filter(|&(index, _)| !choice[index]) {
        let Some(candidate) = &value.candidate else { continue };
        // A constant in a register stack is in the way of every other value there, so it counts as several.
        let mut score = Score { cost: candidate.cost, registers: if candidate.is_stacked_constant { 3 } else { 1 } };
        for &operand in candidate.operands.iter().filter(|&&operand| !choice[operand]) {
            let is_private = model.values[operand].candidate.as_ref().is_some_and(|step| step.is_private_step);
            score.cost = score.cost.saturating_add(scores[operand].cost);
            score.registers = score.registers.saturating_add(scores[operand].registers - u32::from(is_private));
        }
        scores[index] = score;
    }
}

/// The greedy choice. `picked` hears of each pick, with its gain.
pub(in super::super) fn greedy(model: &Model, mut picked: impl FnMut(usize, i64)) -> Vec<bool> {
    let mut choice = model.nothing();
    let mut in_use = vec![BASE_REGISTERS; model.classes.len()];
    let mut is_read: Vec<bool> = model.values.iter().map(|value| value.pinned).collect();
    (0..choice.len()).flat_map(|value| model.operands(value)).for_each(|&operand| is_read[operand] = true);
    for (index, value) in model.values.iter().enumerate().filter(|&(index, _)| choice[index]) {
        if let Some(class) = value.class {
            in_use[class] += u32::from(is_read[index]);
        }
    }
    let gain = |in_use: &[u32], index: usize, score: Score| {
        let price = |class: usize| register_price(&model.classes[class], in_use[class], score.registers);
        i64::from(score.cost) - model.values[index].class.map_or(0, price)
    };
    let mut scores = vec![Score::default(); choice.len()];
    let (mut order, mut pending) = (Vec::new(), Vec::new());
    let mut budget = RESCORING_BUDGET;
    loop {
        rescore(model, &choice, &mut scores);
        budget = budget.saturating_sub(choice.len().max(1));
        let rank = |&index: &usize| (-gain(&in_use, index, scores[index]), index);
        let unmoved = (0..choice.len()).filter(|&index| !choice[index]);
        if budget > 0 {
            order.extend(unmoved.min_by_key(rank));
        } else {
            order.extend(unmoved);
            order.sort_by_cached_key(rank);
        }
        let mut progressed = false;
        for index in order.drain(..) {
            let gain = gain(&in_use, index, scores[index]);
            if choice[index] || gain <= 0 {
                continue;
            }
            picked(index, gain);
            progressed = true;
            if let Some(class) = model.values[index].class {
                in_use[class] = in_use[class].saturating_add(scores[index].registers);
            }
            pending.push(index);
            while let Some(value) = pending.pop() {
                if !std::mem::replace(&mut choice[value], true) {
                    pending.extend(model.operands(value));
                }
            }
        }
        if !progressed || budget == 0 {
            return choice;
        }
    }
}
