//! Brings the chains up to date after edits that leave every definition and merge where it was.

use std::sync::OnceLock;

use super::chains::{Chains, NO_ROW, Row, Use};
use crate::rtl::{Function, InstId};

impl Chains {
    /// The chains after some instructions were `rewritten` in place and others removed. `None` unless they
    /// set what they did, and only reads of SSA registers came or went.
    pub(crate) fn updated(mut self, func: &Function, mut rewritten: Vec<InstId>) -> Option<Chains> {
        if func.has_lane_regs() || self.returns_twice {
            return None;
        }
        rewritten.sort_unstable_by_key(|&inst| self.position(inst));
        rewritten.dedup();
        let mut rewritten = rewritten.into_iter().peekable();
        let (mut rows, mut uses) = (Vec::with_capacity(self.rows.len()), Vec::with_capacity(self.uses.len()));
        for &[row, next] in self.rows.array_windows() {
            let old_reads = &self.uses[row.first_use as usize..next.first_use as usize];
            let is_rewritten = rewritten.next_if_eq(&row.inst).is_some();
            if func.has_inst(row.inst) {
                self.row_of[row.inst] = rows.len() as u32;
                rows.push(Row { first_use: uses.len() as u32, ..row });
                if is_rewritten {
                    self.record_reads(func, [row, next], old_reads, &mut uses)?;
                } else {
                    uses.extend_from_slice(old_reads);
                }
            } else if row.first_value == next.first_value && old_reads.iter().all(|read| self.is_ssa(read.reg)) {
                self.row_of[row.inst] = NO_ROW;
            } else {
                return None;
            }
        }
        rows.push(Row { first_use: uses.len() as u32, ..*self.rows.last()? });
        Some(Chains { rows, uses, users: OnceLock::new(), ..self })
    }

    /// Adds the reads of a rewritten instruction to `uses`.
    fn record_reads(
        &self,
        func: &Function,
        [row, next]: [Row; 2],
        old_reads: &[Use],
        uses: &mut Vec<Use>,
    ) -> Option<()> {
        let (inst, start) = (&func[row.inst], uses.len());
        let mut made = self.values[row.first_value as usize..next.first_value as usize].iter();
        let mut follows = true;
        func.for_each_write(inst, |reg, _| follows &= made.next().is_some_and(|value| value.reg == reg));
        func.for_each_use(inst, |reg, _| {
            let read_before = || old_reads.iter().find(|read| read.reg == reg).map(|read| read.value);
            match self.ssa_value(reg).or_else(read_before) {
                Some(value) => uses.push(Use { reg, lane: 0, value }),
                None => follows = false,
            }
        });
        // The last read of any other register takes its merges with it.
        let is_kept = |old: &Use| self.is_ssa(old.reg) || uses[start..].iter().any(|new| new.reg == old.reg);
        (follows && made.next().is_none() && old_reads.iter().all(is_kept)).then_some(())
    }
}
