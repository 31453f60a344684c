//! The invariants of one loop and their dependences.

use smallvec::SmallVec;

use super::merge::Numbering;
use crate::analysis::memory::Speculation;
use crate::rtl::{BlockId, ExprId, Flags, IdMap, InstId, Mode, Reg};

/// How an invariant leaves the instruction that computes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// The instruction moves as it is, since nothing else sets this register.
    InPlace(Reg),
    /// It is computed into a new register, and a copy to this one stays behind.
    Renamed(Reg),
    /// This tree is computed into a new register, which the instruction then reads.
    Part(ExprId),
}

/// One place where the loop computes an invariant.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site {
    pub(super) inst: InstId,
    pub(super) block: BlockId,
    pub(super) form: Form,
    /// By how much the loop's code gets cheaper here.
    pub(super) saves: u32,
}

/// A register that an invariant reads, and the invariant that sets it if the loop does.
pub(super) type Operand = (Reg, Option<usize>);

/// A class of equal invariants.
#[derive(Clone, Debug)]
pub(super) struct Invariant {
    /// The first is the one that moves.
    pub(super) sites: SmallVec<[Site; 1]>,
    /// Those of the first site.
    pub(super) operands: SmallVec<[Operand; 2]>,
    pub(super) mode: Mode,
    /// Of computing it once.
    pub(super) cost: u32,
    /// The flags that all sites have on the outermost operation.
    pub(super) flags: Flags,
    /// Whether it runs whenever the loop is entered.
    pub(super) certain: bool,
    /// If it loads without being certain to, the proof that it may.
    pub(super) proof: Option<Speculation>,
}

impl Invariant {
    pub(super) fn dependencies(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().filter_map(|operand| operand.1)
    }
}

/// What an instruction of the loop in hand was found to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Finding {
    #[default]
    Varies,
    /// Its operands are invariant, but it must stay.
    Stays,
    /// It is a site of this invariant.
    Site(usize, Form),
}

/// The invariants of one loop, each after those that it depends on. The tables are reused from
/// loop to loop.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) invariants: Vec<Invariant>,
    pub(super) numbering: Numbering,
    findings: IdMap<InstId, Finding>,
    found: Vec<InstId>,
}

impl Graph {
    pub(super) fn clear(&mut self) {
        self.invariants.clear();
        self.numbering.clear();
        self.found.drain(..).for_each(|inst| self.findings[inst] = Finding::Varies);
    }

    pub(super) fn finding(&self, inst: InstId) -> Finding {
        self.findings[inst]
    }

    pub(super) fn record(&mut self, inst: InstId, finding: Finding) {
        self.findings[inst] = finding;
        self.found.push(inst);
    }
}
