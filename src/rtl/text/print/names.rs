//! Gives each register and block of a function a name of its own.

use crate::rtl::text::spelling::Spelled;
use crate::rtl::{BlockId, Function, HashMap, IdMap, InstId, Reg, RegInfo};

/// The names that the text of a function uses. They depend on the layout alone, not on the history
/// of edits: the first holder of a name keeps it, later ones get `.1`, `.2` and so on, and registers
/// without a name are numbered in the order in which they are set.
#[derive(Clone, Debug)]
pub struct Names {
    regs: IdMap<Reg, String>,
    blocks: IdMap<BlockId, String>,
    /// Where the mode of a pseudo register is written.
    first_set: IdMap<Reg, Option<InstId>>,
    declared: Vec<Reg>,
}

impl Names {
    /// Takes time in proportion to the size of the function.
    pub fn new(func: &Function) -> Names {
        let mut seen = IdMap::filled(func.reg_bound(), false);
        let mut first_sight = |reg: Reg| !std::mem::replace(&mut seen[reg], true);
        let mut order: Vec<Reg> = func.signature.params.iter().map(|param| param.reg).collect();
        order.retain(|&reg| first_sight(reg));

        let mut first_set = IdMap::filled(func.reg_bound(), None);
        for (_, inst) in func.all_insts() {
            func.for_each_def(&func[inst], |reg, _| {
                if !func[reg].is_hard() && first_sight(reg) {
                    first_set[reg] = Some(inst);
                    order.push(reg);
                }
            });
        }
        let mut declared = Vec::new();
        for (_, inst) in func.all_insts() {
            let mut declare = |reg, _| declared.extend(first_sight(reg).then_some(reg));
            func.for_each_use(&func[inst], &mut declare);
            func.for_each_write(&func[inst], &mut declare);
        }
        declared.sort_by_key(|&reg| func[reg].is_hard().then(|| func[reg].name()));
        order.extend(&declared);

        Names { regs: register_names(func, &order), blocks: block_names(func), first_set, declared }
    }

    /// A register as the text spells it, sigil included; empty for one that the function never mentions.
    pub fn reg(&self, reg: Reg) -> &str {
        &self.regs[reg]
    }

    /// A block as the text spells it.
    pub fn block(&self, block: BlockId) -> &str {
        &self.blocks[block]
    }

    pub(super) fn first_set(&self, reg: Reg) -> Option<InstId> {
        self.first_set[reg]
    }

    /// The registers whose mode neither a parameter nor a first set shows.
    pub(super) fn declared(&self) -> &[Reg] {
        &self.declared
    }
}

pub(super) fn sigil(info: &RegInfo) -> char {
    if info.is_hard() { '$' } else { '%' }
}

fn register_names(func: &Function, order: &[Reg]) -> IdMap<Reg, String> {
    let pseudos = order.iter().filter(|&&reg| !func[reg].is_hard());
    let mut unique = Unique::reserving(pseudos.filter_map(|&reg| func[reg].name()));
    let mut names = IdMap::filled(func.reg_bound(), String::new());
    let mut numbers = 0..;
    for &reg in order {
        names[reg] = match func[reg].name() {
            Some(name) if func[reg].is_hard() => format!("${}", Spelled::Register(name)),
            Some(name) => format!("%{}", Spelled::Register(&unique.claim(name))),
            None => format!("%{}", numbers.next().unwrap_or(0)),
        };
    }
    names
}

fn block_names(func: &Function) -> IdMap<BlockId, String> {
    let mut unique = Unique::reserving(func.layout().iter().filter_map(|&block| func[block].name.as_deref()));
    let mut names = IdMap::filled(func.block_bound(), String::new());
    for (position, &block) in func.layout().iter().enumerate() {
        let name = match &func[block].name {
            Some(name) => unique.claim(name),
            None => unique.invent(format!("b{position}")),
        };
        names[block] = Spelled::Word(&name).to_string();
    }
    names
}

/// Hands out distinct names. It maps each reserved name to the next suffix to try, 0 while unclaimed.
struct Unique<'a>(HashMap<&'a str, u32>);

impl<'a> Unique<'a> {
    fn reserving(names: impl Iterator<Item = &'a str>) -> Self {
        Unique(names.map(|name| (name, 0)).collect())
    }

    fn claim(&mut self, reserved: &'a str) -> String {
        let (name, suffix) = match self.0[reserved] {
            0 => (reserved.to_owned(), 0),
            next => self.with_free_suffix(reserved, next),
        };
        self.0.insert(reserved, suffix + 1);
        name
    }

    /// A name close to `wanted`, which is asked for only once.
    fn invent(&mut self, wanted: String) -> String {
        let Some((&reserved, &next)) = self.0.get_key_value(wanted.as_str()) else { return wanted };
        // Unlike a dot, the underscore cannot collide with what `claim` makes of the same name.
        (next..).map(|suffix| format!("{reserved}_{suffix}")).find(|name| self.is_free(name)).unwrap_or(wanted)
    }

    fn with_free_suffix(&self, base: &str, first: u32) -> (String, u32) {
        (first..)
            .map(|suffix| (format!("{base}.{suffix}"), suffix))
            .find(|(name, _)| self.is_free(name))
            .unwrap_or_default()
    }

    fn is_free(&self, name: &str) -> bool {
        !self.0.contains_key(name)
    }
}
