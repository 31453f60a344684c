//! Instruction patterns and operand forms, as they are kept once read.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::immediate::Immediates;
use super::index::{Keys, Listed};
use super::opaque::OpaquePattern;
use super::template::Template;
use super::{Cost, HardRegister};
use crate::rtl::{Cond, Mode, Op, dense_id};

dense_id! {
    /// A pattern, or one alternative of a form.
    pub(crate) RuleId;
}

/// A set of modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ModeSet(u32);

impl ModeSet {
    pub(super) const ALL: ModeSet = ModeSet(u32::MAX);
    /// Every mode that is not SIMD.
    pub(super) const BASIC: ModeSet = ModeSet((1 << Mode::BASIC.len()) - 1);

    #[inline]
    pub(crate) fn contains(self, mode: Mode) -> bool {
        self.0 >> mode as u32 & 1 != 0
    }

    pub(super) fn and(self, other: ModeSet) -> ModeSet {
        ModeSet(self.0 & other.0)
    }
}

impl FromIterator<Mode> for ModeSet {
    fn from_iter<I: IntoIterator<Item = Mode>>(modes: I) -> ModeSet {
        ModeSet(modes.into_iter().fold(0, |set, mode| set | 1 << mode as u32))
    }
}

/// A small number for an operation, blind to all that it carries but a comparison's condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OpKey(u8);

impl OpKey {
    pub(super) const COUNT: usize = Cond::ALL.len() + Op::PLAIN.len() + Self::WITH_PAYLOAD;
    /// At least the number of operations that are not in [`Op::PLAIN`].
    const WITH_PAYLOAD: usize = 16;

    #[inline]
    pub(super) fn of(op: Op) -> OpKey {
        if let Op::Cmp(cond) = op {
            return OpKey(cond as u8);
        }
        // Hashing is the safe way to the number inside a discriminant.
        let mut variant = LastByte(0);
        std::mem::discriminant(&op).hash(&mut variant);
        OpKey(Cond::ALL.len() as u8 + variant.0)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

struct LastByte(u8);

impl Hasher for LastByte {
    fn finish(&self) -> u64 {
        self.0.into()
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(0, |all, byte| all | byte);
    }
}

/// Where a register operand must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// In any register of its class.
    Register,
    /// In the register that takes the last result.
    Tied,
    /// In a register or a spill slot.
    Anywhere,
    /// In the register at this position of its class.
    Fixed(u16),
}

/// How code reaches a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Near,
    Far,
    NearThreadLocal,
    FarThreadLocal,
}

/// What one node of a shape accepts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Accepts {
    /// An operation over the nodes at these indices.
    Op(OpKey, [u8; 3]),
    Register(Place),
    /// A constant from the set with this index.
    Immediate(u16),
    Literal(i64),
    /// Any SIMD constant.
    Elements,
    Symbol(Reach),
    /// A near symbol whose address is a multiple of the size of the access.
    Aligned,
    Slot,
    Form(u16),
    /// The tree that this node's name already stands for.
    Same,
    /// The address just after that of the first access of a pair.
    Next,
}

/// One node of a shape.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub(super) accepts: Accepts,
    pub(super) modes: ModeSet,
    /// The letter by which templates refer to it.
    pub(super) name: u8,
}

/// What an instruction, or one half of a pair, does with trees of type `T`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action<T> {
    /// Sets a register.
    Value(T),
    /// Sets the memory at an address to a value.
    Store(T, T),
    Branch(T),
    Table(T),
    Goto(T),
}

impl<T: Copy> Action<T> {
    /// The built-in form that lists patterns of this kind.
    #[inline]
    pub(super) fn form(self) -> usize {
        match self {
            Action::Value(_) => 0,
            Action::Store(..) => 1,
            Action::Branch(_) => 2,
            Action::Table(_) => 3,
            Action::Goto(_) => 4,
        }
    }

    /// The tree by which patterns are looked up.
    #[inline]
    pub(crate) fn subject(self) -> T {
        let (Action::Value(tree)
        | Action::Store(_, tree)
        | Action::Branch(tree)
        | Action::Table(tree)
        | Action::Goto(tree)) = self;
        tree
    }
}

/// The built-in form that lists pairs; it is the last of them.
pub(super) const PAIRS: usize = 5;

/// A register that a pattern needs for itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Temporary {
    pub(crate) name: u8,
    pub(crate) mode: Mode,
    /// The operand or result whose mode it has instead.
    pub(crate) like: Option<u8>,
    pub(crate) place: Place,
}

/// What a pattern says after its shape.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    /// The position in its class of the register that takes the result.
    pub(crate) result: Option<u16>,
    /// The same for the second result of a pair or a signature.
    pub(super) second_result: Option<u16>,
    /// The result is written before the last operand is read.
    pub(crate) early: bool,
    pub(crate) temporaries: Vec<Temporary>,
    pub(crate) clobbers: Vec<HardRegister>,
    /// The template is the name of a C library function.
    pub(crate) call: bool,
    /// It branches inside, so it is no gain over a branch.
    pub(crate) branches: bool,
    /// It leaves the flags that a comparison of its result with zero would.
    pub(crate) sets_flags: bool,
    /// It leaves the flags alone, once the setup of its operands has run.
    pub(crate) keeps_flags: bool,
    /// Its setup only compares its operand with zero.
    pub(crate) tests_zero: bool,
}

impl Notes {
    pub(crate) fn results(&self) -> [Option<u16>; 2] {
        [self.result, self.second_result]
    }
}

/// A pattern, or one alternative of a form.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The shape as written, without notes.
    pub(super) shape: Box<str>,
    pub(super) form: usize,
    pub(super) nodes: Vec<Node>,
    pub(super) actions: SmallVec<[Action<u8>; 2]>,
    pub(crate) cost: Cost,
    pub(crate) notes: Notes,
    /// Instructions that come before the one that has this operand.
    pub(crate) setup: Template,
    pub(crate) text: Template,
}

impl Rule {
    /// Whether it does two things at once.
    #[cfg(feature = "backend")]
    pub(crate) fn is_pair(&self) -> bool {
        self.form == PAIRS
    }

    /// Whether its shape is one operation on one register.
    pub(super) fn is_on_one_register(&self) -> bool {
        matches!(self.actions[..], [Action::Value(_)])
            && matches!(self.nodes[..], [Node { accepts: Accepts::Register(_), .. }, _])
    }
}

/// A named choice of shapes, indexed by the operation at their root.
#[derive(Clone, Debug, Default)]
pub(super) struct Form {
    pub(super) name: String,
    /// How deeply other forms nest inside it.
    pub(super) depth: u32,
    /// All that the root of an alternative may be.
    pub(super) keys: Keys,
    pub(super) by_key: Vec<Vec<Listed>>,
}

/// All the patterns of a target, and the names that they use.
#[derive(Clone, Debug)]
pub(crate) struct Grammar {
    pub(super) rules: Vec<Rule>,
    /// Sorted by name.
    pub(super) opaque: Vec<OpaquePattern>,
    pub(super) forms: Vec<Form>,
    pub(super) mode_sets: Vec<(String, ModeSet)>,
    pub(super) immediates: Vec<(String, Immediates)>,
    /// Each has a text for every mode.
    pub(super) suffixes: Vec<(String, Vec<String>)>,
    /// Each has rows of words.
    pub(super) families: Vec<(String, Vec<Vec<String>>)>,
    /// Whether `near_tls` takes a constant added to its symbol.
    pub(crate) offsets_thread_locals: bool,
}

impl Default for Grammar {
    fn default() -> Grammar {
        Grammar {
            rules: Vec::new(),
            opaque: Vec::new(),
            forms: vec![Form::default(); PAIRS + 1],
            mode_sets: Vec::new(),
            immediates: Vec::new(),
            suffixes: Vec::new(),
            families: Vec::new(),
            offsets_thread_locals: true,
        }
    }
}

impl Grammar {
    #[inline]
    pub(crate) fn rule(&self, id: RuleId) -> &Rule {
        self.rules.get(id.0 as usize).unwrap_or_else(|| &self.opaque[id.0 as usize - self.rules.len()].rule)
    }

    /// Whether any pattern does two things at once.
    pub(crate) fn has_pairs(&self) -> bool {
        self.forms[PAIRS].by_key.iter().any(|rules| !rules.is_empty())
    }

    /// Whether any pattern pairs a load or a store with something.
    #[cfg(feature = "backend")]
    pub(crate) fn has_paired_transfers(&self) -> bool {
        let mut listed = self.forms[PAIRS].by_key.iter().flatten();
        let product = OpKey::of(Op::Mul).index();
        listed.any(|listed| {
            let rule = self.rule(listed.rule);
            match rule.actions[0] {
                Action::Value(root) => {
                    !matches!(rule.nodes[usize::from(root)].accepts, Accepts::Op(key, _) if key.index() == product)
                }
                action => !matches!(action, Action::Branch(_)),
            }
        })
    }

    /// Whether any pattern jumps through a table.
    pub(crate) fn has_tables(&self) -> bool {
        self.forms[Action::Table(()).form()].by_key.iter().any(|rules| !rules.is_empty())
    }

    /// Whether any pattern destroys a hard register.
    pub(crate) fn has_clobbers(&self) -> bool {
        let mut rules = self.rules.iter().chain(self.opaque.iter().map(|pattern| &pattern.rule));
        rules.any(|rule| !rule.notes.clobbers.is_empty())
    }

    /// The text of a suffix table for a mode.
    pub(crate) fn suffix(&self, table: u16, mode: Mode) -> &str {
        &self.suffixes[usize::from(table)].1[mode as usize]
    }
}
