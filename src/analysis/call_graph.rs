//! Which functions of a module refer to which, and an order in which callees come first.
//!
//! A function is known by its place in the module. Taking a function's address is an edge too, since inlining often
//! turns it into a direct call. Cycles are found by Tarjan's algorithm, with an explicit stack.

use crate::rtl::{Function, Globals, IdMap, Linkage, Module, Op, SymbolId, SymbolKind};

/// One mention of a function in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub(crate) to: usize,
    /// If not, its address is taken.
    pub(crate) is_call: bool,
}

#[derive(Clone, Debug, Default)]
struct Node {
    edges: Vec<Edge>,
    /// How many edges lead here that are calls, and how many that are not.
    calls: usize,
    addresses: usize,
    /// Whether its own edges are in those counts.
    is_counted: bool,
    is_root: bool,
    /// How many functions its cycle has; 0 if it is in none.
    cycle: usize,
}

pub(crate) struct CallGraph {
    places: IdMap<SymbolId, Option<usize>>,
    nodes: Vec<Node>,
    order: Vec<usize>,
}

impl CallGraph {
    pub(crate) fn new(Module { globals, functions }: &Module) -> CallGraph {
        let mut places = IdMap::filled(globals.symbols().len(), None);
        functions.iter().enumerate().for_each(|(place, func)| places[func.symbol] = Some(place));
        let mut graph = CallGraph { places, nodes: vec![Node::default(); functions.len()], order: Vec::new() };
        for (place, func) in functions.iter().enumerate() {
            graph.update(place, func);
            graph.nodes[place].is_root = is_needed_outside(func, globals);
        }
        for symbol in named_outside_code(globals) {
            if let Some(place) = graph.places[symbol] {
                graph.nodes[place].is_root = true;
            }
        }
        graph.find_cycles();
        graph
    }

    /// Reads a function's edges afresh. The order and the cycles stay as they were.
    pub(crate) fn update(&mut self, place: usize, func: &Function) {
        let mut edges = Vec::new();
        for (_, id) in func.all_insts() {
            let personality = func[id].handler().and_then(|handler| self.places[handler.personality]);
            edges.extend(personality.map(|to| Edge { to, is_call: false }));
            // The address called is the first leaf.
            let mut is_call = func.direct_callee(&func[id]).is_some();
            func.for_each_leaf(&func[id], |leaf| {
                let is_call = std::mem::take(&mut is_call);
                if let Op::Symbol(symbol) = leaf {
                    edges.extend(self.places[symbol].map(|to| Edge { to, is_call }));
                }
            });
        }
        self.set_counted(place, false);
        self.nodes[place].edges = edges;
        self.set_counted(place, true);
    }

    /// Stops counting the edges of a function that is likely to be dropped.
    pub(crate) fn discount(&mut self, place: usize) {
        self.set_counted(place, false);
    }

    /// Counts every edge again, and finds the order and the cycles afresh.
    pub(crate) fn recount(&mut self) {
        (0..self.nodes.len()).for_each(|place| self.set_counted(place, true));
        self.order.clear();
        self.find_cycles();
    }

    fn set_counted(&mut self, place: usize, is_counted: bool) {
        if std::mem::replace(&mut self.nodes[place].is_counted, is_counted) == is_counted {
            return;
        }
        for index in 0..self.nodes[place].edges.len() {
            let edge = self.nodes[place].edges[index];
            let node = &mut self.nodes[edge.to];
            let count = if edge.is_call { &mut node.calls } else { &mut node.addresses };
            *count = if is_counted { *count + 1 } else { *count - 1 };
        }
    }

    /// Makes a function one that is reached from outside the module's code.
    pub(crate) fn add_root(&mut self, place: usize) {
        self.nodes[place].is_root = true;
    }

    /// The place of a symbol's body, if it has one.
    pub(crate) fn place_of(&self, symbol: SymbolId) -> Option<usize> {
        self.places[symbol]
    }

    /// Every function, after those that it refers to unless they are in one cycle.
    pub(crate) fn callees_first(&self) -> &[usize] {
        &self.order
    }

    pub(crate) fn edges(&self, place: usize) -> &[Edge] {
        &self.nodes[place].edges
    }

    /// How many direct calls of the function there are.
    pub(crate) fn calls(&self, place: usize) -> usize {
        self.nodes[place].calls
    }

    /// How many edges lead to the function.
    pub(crate) fn mentions(&self, place: usize) -> usize {
        self.nodes[place].calls + self.nodes[place].addresses
    }

    /// Whether something other than the module's code may need it.
    pub(crate) fn is_root(&self, place: usize) -> bool {
        self.nodes[place].is_root
    }

    /// Whether this module needs the function for its direct calls alone.
    pub(crate) fn is_only_called(&self, place: usize) -> bool {
        !self.nodes[place].is_root && self.nodes[place].addresses == 0
    }

    /// How many functions are in its cycle: 0 for none, and 1 if it only refers to itself.
    pub(crate) fn cycle_size(&self, place: usize) -> usize {
        self.nodes[place].cycle
    }

    fn find_cycles(&mut self) {
        const UNSEEN: usize = 0;
        const FINISHED: usize = usize::MAX;
        // For each function, the lowest height in `open` that it is known to reach, from 1.
        let mut lowest = vec![UNSEEN; self.nodes.len()];
        let mut open = Vec::new();
        // A function, its height in `open`, and how many of its edges have been followed.
        let mut path: Vec<(usize, usize, usize)> = Vec::new();
        for start in 0..self.nodes.len() {
            let mut next = (lowest[start] == UNSEEN).then_some(start);
            loop {
                if let Some(place) = next.take() {
                    open.push(place);
                    lowest[place] = open.len();
                    path.push((place, open.len(), 0));
                }
                let Some(&mut (place, height, ref mut followed)) = path.last_mut() else { break };
                match self.nodes[place].edges.get(*followed) {
                    Some(edge) if lowest[edge.to] == UNSEEN => next = Some(edge.to),
                    Some(edge) => {
                        lowest[place] = lowest[place].min(lowest[edge.to]);
                        *followed += 1;
                    }
                    None => {
                        path.pop();
                        if lowest[place] == height {
                            let members = open.split_off(height - 1);
                            members.iter().for_each(|&member| lowest[member] = FINISHED);
                            self.add_component(&members);
                        }
                    }
                }
            }
        }
    }

    fn add_component(&mut self, members: &[usize]) {
        for &place in members.iter().rev() {
            let node = &mut self.nodes[place];
            let is_cycle = members.len() > 1 || node.edges.iter().any(|edge| edge.to == place);
            node.cycle = if is_cycle { members.len() } else { 0 };
            self.order.push(place);
        }
    }
}

fn is_needed_outside(func: &Function, globals: &Globals) -> bool {
    let symbol = &globals[func.symbol];
    let is_visible = symbol.linkage != Linkage::Internal && !symbol.attributes.discardable;
    // A linker script may collect a named section, and data may hold the address of a label.
    is_visible
        || symbol.retained
        || symbol.attributes.used
        || symbol.section.is_some()
        || func.layout().iter().any(|&block| func[block].label.is_some())
}

/// The symbols that data, aliases, attributes and the lists of constructors name.
fn named_outside_code(globals: &Globals) -> Vec<SymbolId> {
    let mut named: Vec<SymbolId> = globals.constructors.iter().chain(&globals.destructors).map(|row| row.1).collect();
    named.extend(globals.exception_types());
    for symbol in globals.symbols().map(|id| &globals[id]) {
        named.extend(symbol.attributes.symbols().chain(symbol.defined_by()));
        if let SymbolKind::Data(data) = &symbol.kind {
            named.extend(data.relocations.iter().flat_map(|entry| entry.minus.into_iter().chain([entry.symbol])));
        }
    }
    named
}
