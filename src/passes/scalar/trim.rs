//! Dead code by registers: an instruction stays if it has an effect, or sets a register that one which
//! stays reads, anywhere. That needs no analysis, and in split form it finds all that `dce` does.
//!
//! ```text
//! %x = mul %a, %b
//! %y = add %x, 1     =>
//! return %a                return %a
//! ```

use crate::cfg::EditCursor;
use crate::passes::scalar::dce::moves_frame;
use crate::passes::{Changed, Context, Pass};
use crate::rtl::{Function, IdMap, InstId, Reg};

pub(crate) const PASS: Pass =
    Pass::new("trim", "removes instructions that set only registers which nothing needs", run)
        .in_family("dce")
        .keeping_legal();

/// An instruction that was passed while its register was not known to be needed.
struct Candidate {
    inst: InstId,
    /// The previous one for the same register. They count from 1.
    earlier: u32,
    is_needed: bool,
}

#[derive(Default)]
struct Marks {
    /// For each register, [`NEEDED`] or its latest candidate.
    regs: IdMap<Reg, u32>,
    candidates: Vec<Candidate>,
    /// Instructions that have turned out to be needed after all.
    pending: Vec<InstId>,
}

const NEEDED: u32 = u32::MAX;

impl Marks {
    #[inline]
    fn need_operands(&mut self, func: &Function, inst: InstId) {
        func.for_each_use(&func[inst], |reg, _| {
            let mut link = std::mem::replace(&mut self.regs[reg], NEEDED);
            while link != NEEDED && link > 0 {
                let candidate = &mut self.candidates[link as usize - 1];
                self.pending.push(candidate.inst);
                (candidate.is_needed, link) = (true, candidate.earlier);
            }
        });
    }
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    let mut marks = Marks { regs: IdMap::filled(func.reg_bound(), 0), ..Marks::default() };
    // Going backwards meets most readers before what they read.
    for &id in func.layout().iter().rev().flat_map(|&block| func[block].insts.iter().rev()) {
        let inst = &func[id];
        if let Some((reg, _)) = inst.as_plain_set()
            && marks.regs[reg] != NEEDED
            && !func.has_effect(inst)
            && !moves_frame(func, cx.target, inst)
        {
            let earlier = std::mem::replace(&mut marks.regs[reg], marks.candidates.len() as u32 + 1);
            marks.candidates.push(Candidate { inst: id, earlier, is_needed: false });
            continue;
        }
        let mut next = Some(id);
        while let Some(needed) = next {
            marks.need_operands(func, needed);
            next = marks.pending.pop();
        }
    }
    let mut edits = EditCursor::default();
    marks.candidates.retain(|candidate| !candidate.is_needed);
    // Dead instructions may read one another, so they go as one transformation.
    if marks.candidates.is_empty() || !cx.allow("sweeps") {
        return Changed::Nothing;
    }
    cx.count("removed", marks.candidates.len() as u64);
    marks.candidates.iter().for_each(|candidate| edits.remove(candidate.inst));
    cx.finish(func, edits)
}
