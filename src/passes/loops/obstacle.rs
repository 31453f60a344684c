//! Why a loop was left as it was, with the instructions and the figures that show it.

use super::body::Refusal;
use crate::passes::Remark;
use crate::rtl::{BlockId, Function, Globals, InstId};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Obstacle {
    pub(crate) code: &'static str,
    reason: &'static str,
    inst: Option<InstId>,
    culprit: Option<InstId>,
    /// Two estimates that were compared, with their names.
    figures: Option<[(&'static str, f64); 2]>,
}

impl Obstacle {
    pub(crate) const fn new(code: &'static str, reason: &'static str) -> Obstacle {
        Obstacle { code, reason, inst: None, culprit: None, figures: None }
    }

    pub(crate) fn comparing(self, figures: [(&'static str, f64); 2]) -> Obstacle {
        Obstacle { figures: Some(figures), ..self }
    }

    pub(crate) fn about(self, inst: InstId) -> Obstacle {
        Obstacle { inst: self.inst.or(Some(inst)), ..self }
    }

    pub(crate) fn blaming(self, culprit: InstId) -> Obstacle {
        Obstacle { culprit: Some(culprit), ..self }
    }

    pub(crate) fn remark(self, func: &Function, globals: &Globals, header: BlockId) -> Remark {
        let mut remark = Remark::declined(self.code, self.reason).in_loop(func, header);
        if let Some(inst) = self.inst {
            remark = remark.about(func, globals, inst);
        }
        if let Some(culprit) = self.culprit {
            remark = remark.blaming(func, globals, culprit);
        }
        self.figures.into_iter().flatten().fold(remark, |remark, (name, value)| remark.figure(name, value))
    }
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Obstacle {
        Obstacle::new(refusal.code, refusal.reason)
    }
}
