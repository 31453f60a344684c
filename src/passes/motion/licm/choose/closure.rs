//! The best choice at a fixed price per register. It is a maximum-weight closure, and so the source
//! side of a minimum cut (Picard, "Maximal Closure of a Graph", 1976).
//!
//! A candidate weighs its saving less its price, and requires its operands. A value that only
//! candidates read has a second node, "dead in the loop", which wins the price back and requires
//! all of those readers.

use super::{Model, Price};

const NONE: u32 = u32::MAX;
const UNBOUNDED: Price = Price::MAX / 2;

/// Arcs come in pairs, so that `index ^ 1` is the reverse of `index`.
struct Arc {
    to: u32,
    next: u32,
    room: Price,
}

/// The requirements of one model. Node `2v` is "`v` is hoisted", and `2v + 1` "`v` is dead".
pub(super) struct Network<'a> {
    model: &'a Model,
    first_arc: Vec<u32>,
    arcs: Vec<Arc>,
    /// What each node can still take from the source, or, if negative, give to the sink.
    excess: Vec<Price>,
}

impl<'a> Network<'a> {
    pub(super) fn new(model: &'a Model) -> Network<'a> {
        let nodes = model.values.len() * 2;
        let mut network = Network { model, first_arc: vec![NONE; nodes], arcs: Vec::new(), excess: vec![0; nodes] };
        for (index, value) in model.values.iter().enumerate().filter(|(_, value)| value.candidate.is_some()) {
            if !value.pinned {
                network.require(index * 2 + 1, index * 2);
            }
            for &operand in model.operands(index) {
                if model.values[operand].candidate.is_some() {
                    network.require(index * 2, operand * 2);
                }
                if !model.values[operand].pinned {
                    network.require(operand * 2 + 1, index * 2);
                }
            }
        }
        network
    }

    fn require(&mut self, node: usize, needed: usize) {
        for (from, to) in [(node, needed), (needed, node)] {
            let next = std::mem::replace(&mut self.first_arc[from], self.arcs.len() as u32);
            self.arcs.push(Arc { to: to as u32, next, room: 0 });
        }
    }

    /// The least best choice when a register of each class has this price, or `None` if the
    /// `budget` of steps runs out.
    pub(super) fn best_choice(&mut self, prices: &[Price], budget: &mut usize) -> Option<Vec<bool>> {
        for (index, value) in self.model.values.iter().enumerate() {
            let price = value.class.map_or(0, |class| prices[class].min(value.spill));
            self.excess[index * 2] = value.candidate.as_ref().map_or(0, |candidate| candidate.saving - price);
            self.excess[index * 2 + 1] = if value.pinned { 0 } else { price };
        }
        self.arcs.iter_mut().zip([UNBOUNDED, 0].into_iter().cycle()).for_each(|(arc, room)| arc.room = room);
        let (mut reached, mut arrival) = (Vec::new(), Vec::new());
        loop {
            *budget = budget.checked_sub(self.excess.len() + self.arcs.len())?;
            self.explore(&mut reached, &mut arrival);
            if reached.iter().all(|&node| self.excess[node] >= 0) {
                let mut choice = self.model.nothing();
                reached.iter().filter(|&&node| node % 2 == 0).for_each(|&node| choice[node / 2] = true);
                return Some(choice);
            }
            for &node in &reached {
                if self.excess[node] < 0 {
                    *budget = budget.checked_sub(self.augment(node, &arrival))?;
                }
            }
        }
    }

    /// Finds, breadth first, what the nodes with excess reach, and the arc by which each is reached.
    fn explore(&self, reached: &mut Vec<usize>, arrival: &mut Vec<u32>) {
        reached.clear();
        reached.extend((0..self.excess.len()).filter(|&node| self.excess[node] > 0));
        arrival.clear();
        arrival.resize(self.excess.len(), NONE);
        let mut done = 0;
        while let Some(&node) = reached.get(done) {
            let mut index = self.first_arc[node];
            while let Some(arc) = self.arcs.get(index as usize) {
                let to = arc.to as usize;
                if arc.room > 0 && arrival[to] == NONE && self.excess[to] <= 0 {
                    arrival[to] = index;
                    reached.push(to);
                }
                index = arc.next;
            }
            done += 1;
        }
    }

    /// Sends what it can along the path that reached a node, and returns the path's length.
    fn augment(&mut self, end: usize, arrival: &[u32]) -> usize {
        let (mut amount, mut start, mut length) = (-self.excess[end], end, 0);
        while let Some(arc) = self.arcs.get(arrival[start] as usize) {
            amount = amount.min(arc.room);
            start = self.arcs[arrival[start] as usize ^ 1].to as usize;
            length += 1;
        }
        amount = amount.min(self.excess[start]);
        self.excess[start] -= amount;
        self.excess[end] += amount;
        let mut node = end;
        while node != start {
            let index = arrival[node] as usize;
            self.arcs[index].room -= amount;
            self.arcs[index ^ 1].room += amount;
            node = self.arcs[index ^ 1].to as usize;
        }
        length
    }
}
