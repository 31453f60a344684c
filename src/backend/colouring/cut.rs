//! A minimum cut of a small network, by augmenting along all paths of a breadth-first tree at once.

use super::Weight;
use crate::rtl::{Id, IdLists, dense_id};

/// After so many trees the flow counts as the greatest. The cut is then still a cut, if not the least.
const MOST_ROUNDS: usize = 12;
const NO_ARC: u32 = u32::MAX;

dense_id! {
    Node;
}

#[derive(Default)]
pub(super) struct Network {
    /// For each node, what the source can still send it, or if negative, what it can still send to the sink.
    excess: Vec<Weight>,
    /// The head and the remaining capacity of each arc. Arcs `2n` and `2n + 1` are each other's reverse.
    arcs: Vec<(Node, Weight)>,
}

impl Network {
    pub(super) const UNBOUNDED: Weight = Weight::MAX / 4;

    pub(super) fn reset(&mut self, nodes: usize) {
        self.excess.clear();
        self.excess.resize(nodes, 0);
        self.arcs.clear();
    }

    /// Adds an arc from the source, or for a negative capacity, to the sink.
    pub(super) fn pull(&mut self, node: usize, capacity: Weight) {
        self.excess[node] += capacity;
    }

    pub(super) fn connect(&mut self, from: usize, to: usize, forward: Weight, backward: Weight) {
        self.arcs.extend([(Node::new(to), forward), (Node::new(from), backward)]);
    }

    /// For each node, whether it is on the sink's side of the cut that makes that side smallest.
    pub(super) fn side_of_sink(&mut self) -> Vec<bool> {
        let Network { excess, arcs } = self;
        let count = excess.len();
        let leaving = IdLists::group(count, (0..arcs.len()).map(|arc| (arcs[arc ^ 1].0, arc)));
        let (mut is_reached, mut order, mut onward) = (vec![false; count], Vec::new(), vec![NO_ARC; count]);
        let mut offers = vec![0; count];
        for round in 0..=MOST_ROUNDS {
            // The tree grows backwards from the sink, and `onward` is the arc that leads towards it.
            order.clear();
            for node in 0..count {
                (is_reached[node], onward[node]) = (excess[node] < 0, NO_ARC);
                order.extend(is_reached[node].then_some(node));
            }
            let mut next = 0;
            while let Some(&node) = order.get(next) {
                next += 1;
                if excess[node] > 0 {
                    continue;
                }
                for &arc in &leaving[Node::new(node)] {
                    let other = arcs[arc].0.index();
                    if arcs[arc ^ 1].1 > 0 && !std::mem::replace(&mut is_reached[other], true) {
                        onward[other] = arc as u32 ^ 1;
                        order.push(other);
                    }
                }
            }
            if round == MOST_ROUNDS || order.iter().all(|&node| excess[node] <= 0) {
                break;
            }
            // Each node offers its parent what its subtree can send, and then takes from that what the parent accepts.
            order.iter().for_each(|&node| offers[node] = excess[node].max(0));
            for &node in order.iter().rev().filter(|&&node| onward[node] != NO_ARC) {
                let (parent, capacity) = arcs[onward[node] as usize];
                offers[node] = offers[node].min(capacity);
                offers[parent.index()] += offers[node];
            }
            for &node in &order {
                if onward[node] == NO_ARC {
                    offers[node] = offers[node].min(-excess[node]);
                    excess[node] += offers[node];
                    continue;
                }
                let arc = onward[node] as usize;
                let parent = arcs[arc].0.index();
                offers[node] = offers[node].min(offers[parent]);
                offers[parent] -= offers[node];
                arcs[arc].1 -= offers[node];
                arcs[arc ^ 1].1 += offers[node];
                if excess[node] > 0 {
                    excess[node] -= offers[node];
                }
            }
        }
        is_reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node 0 is with the source, and leads through node 1 to two nodes that each send 3 to the sink.
    fn fork(stem: Weight) -> Vec<bool> {
        let mut network = Network::default();
        network.reset(4);
        network.pull(0, Network::UNBOUNDED);
        network.connect(0, 1, stem, 0);
        for leaf in [2, 3] {
            network.connect(1, leaf, 10, 0);
            network.pull(leaf, -3);
        }
        network.side_of_sink()
    }

    #[test]
    fn the_cut_is_at_the_narrowest_place_and_nearest_the_sink() {
        assert_eq!(fork(5), [false, true, true, true]);
        assert_eq!(fork(6), [false; 4]);
        assert_eq!(fork(7), [false; 4]);
    }
}
