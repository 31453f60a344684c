//! `cut` against exhaustive search of the same cost model, on random loops that do not fit.

use quickcheck::{Arbitrary, Gen};

use super::search::price_search;
use super::{Candidate, Class, LOOP_BUDGET, Model, Price, State, Value, cut, greedy};

const CASES: usize = 1000;

fn below(random: &mut Gen, bound: usize) -> usize {
    // Arbitrary numbers favour edge cases; a pick from a slice does not.
    let all: Vec<usize> = (0..bound).collect();
    *random.choose(&all).unwrap()
}

fn random_model(random: &mut Gen) -> Model {
    let classes = 1 + below(random, 2);
    let (inputs, invariants) = (1 + below(random, 6), 4 + below(random, 11));
    let mut model = Model::default();
    for index in 0..inputs + invariants {
        let frequency = [100, 100, 100, 50, 25][below(random, 5)];
        let candidate = (index >= inputs).then(|| {
            let cost = [4, 4, 4, 8, 12, 16, 80][below(random, 7)];
            let mut operands: Vec<usize> = (0..below(random, 3)).map(|_| below(random, index)).collect();
            operands.dedup();
            Candidate {
                saving: Price::from(cost) * (frequency - 5),
                operands: operands.into(),
                cost,
                ..Candidate::default()
            }
        });
        let spill = 40 + 8 * frequency * (1 + below(random, 3) as Price);
        model.values.push(Value {
            class: Some(below(random, classes)),
            spill,
            pinned: bool::arbitrary(random),
            candidate,
        });
    }
    for index in 0..model.values.len() {
        let readers = (0..model.values.len()).filter(|&user| model.operands(user).contains(&index)).count();
        let value = &mut model.values[index];
        value.pinned |= readers == 0;
        value.candidate.iter_mut().for_each(|candidate| candidate.is_private_step = readers == 1 && !value.pinned);
    }
    for _ in 0..classes {
        let mut prices = vec![0; 1 + below(random, 5)];
        prices.extend(vec![200; below(random, 3)]);
        model.classes.push(Class { size: prices.len() as u32 + 4, prices, copy: 4, spill_and_reload: 16 });
    }
    model
}

/// The cost of a choice, straight from the definition; `None` if it lacks a dependency.
fn cost_of(model: &Model, choice: &[bool]) -> Option<Price> {
    let mut needed: Vec<bool> = model.values.iter().map(|value| value.pinned).collect();
    let mut cost = 0;
    for value in 0..choice.len() {
        if !choice[value] {
            model.operands(value).iter().for_each(|&operand| needed[operand] = true);
        } else if model.operands(value).iter().all(|&operand| choice[operand]) {
            cost -= model.saving(value);
        } else {
            return None;
        }
    }
    for (index, class) in model.classes.iter().enumerate() {
        let live = (0..choice.len()).filter(|&v| choice[v] && needed[v] && model.values[v].class == Some(index));
        let mut spills: Vec<Price> = live.map(|value| model.values[value].spill).collect();
        spills.sort_by_key(|&spill| -spill);
        cost += spills
            .iter()
            .enumerate()
            .map(|(rank, &spill)| spill.min(*class.prices.get(rank).unwrap_or(&spill)))
            .sum::<Price>();
    }
    Some(cost)
}

fn exhaustive(model: &Model) -> Price {
    let mut choice = model.nothing();
    let first = choice.iter().filter(|&&outside| outside).count();
    let costs = (0..1u32 << (choice.len() - first)).filter_map(|bits| {
        choice[first..].iter_mut().enumerate().for_each(|(index, hoisted)| *hoisted = bits >> index & 1 == 1);
        cost_of(model, &choice)
    });
    costs.min().unwrap()
}

#[test]
fn cut_matches_exhaustive_search_and_never_loses() {
    let mut random = Gen::from_size_and_seed(100, 5);
    let (mut cases, mut optimal) = (0, [0; 4]);
    while cases < CASES {
        let model = random_model(&mut random);
        let everything = vec![true; model.values.len()];
        let mut state = State::new(&model, &everything);
        if state.register_cost() == 0 {
            continue;
        }
        cases += 1;
        let cost = |choice: &[bool]| cost_of(&model, choice).expect("a choice is closed under dependencies");
        assert_eq!(state.cost(), cost(&everything));
        let cuts = price_search(&model, &mut state, &mut { LOOP_BUDGET });
        let by_price = cuts.iter().map(|choice| cost(choice)).min().unwrap();
        let costs =
            [cost(&cut(&model, &mut { LOOP_BUDGET })), by_price, cost(&greedy(&model, |_, _| {})), cost(&everything)];
        assert!(costs.iter().all(|&other| costs[0] <= other), "{costs:?} for {model:#?}");
        assert!(cost(&cut(&model, &mut 0)) <= costs[2].min(costs[3]), "without a budget, for {model:#?}");
        let best = exhaustive(&model);
        optimal.iter_mut().zip(costs).for_each(|(count, cost)| *count += usize::from(cost == best));
    }
    println!("optimal of {CASES} for cut, the price search alone, greedy and all: {optimal:?}");
    assert!(optimal[0] * 100 >= CASES * 99, "{optimal:?}");
}
