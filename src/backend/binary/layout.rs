//! Gives each branch its size and each alignment its padding, and so each label its offset.
//!
//! Branches start at their shortest, and sweeps over the code lengthen those that do not reach, until none changes.

use super::encoder::{Code, Gap, Position, Unencodable};
use super::machine::Machine;

/// Real code settles in a few sweeps. After this many, every branch takes its longest form, so time stays linear.
const MOST_SWEEPS: usize = 32;
/// No short form reaches this far.
const FAR: i64 = 1 << 30;

pub(super) struct Layout {
    /// For each number of gaps, how many bytes the first so many take.
    growth: Vec<u32>,
}

impl Layout {
    pub(super) fn new(machine: Machine, code: &Code) -> Result<Layout, Unencodable> {
        let mut layout = Layout { growth: vec![0; code.gaps.len() + 1] };
        let is_lost = |&(_, gap): &(u32, Gap)| matches!(gap, Gap::Branch { to, .. } if code.labels[to.0].is_none());
        if code.gaps.iter().any(is_lost) {
            return Err("a branch leads out of the function's code");
        }
        layout.sweep(machine, code, Some(0));
        for _ in 0..MOST_SWEEPS {
            if !layout.sweep(machine, code, None) {
                return Ok(layout);
            }
        }
        layout.sweep(machine, code, Some(FAR));
        Ok(layout)
    }

    /// Sizes each gap anew, for the real distances or for an assumed one. Says whether any size changed.
    fn sweep(&mut self, machine: Machine, code: &Code, assumed: Option<i64>) -> bool {
        let is_padding = |gap: &(u32, Gap)| matches!(gap.1, Gap::Align { .. });
        // The growth before the gap at hand in the last sweep, and the next gap that is padding.
        let (mut old_growth, mut next_padding, mut has_changed) = (0, 0, false);
        for (index, &(bytes, gap)) in code.gaps.iter().enumerate() {
            if next_padding <= index {
                next_padding = index + 1 + code.gaps[index + 1..].iter().take_while(|gap| !is_padding(gap)).count();
            }
            let (start, old_size) = (bytes + self.growth[index], self.growth[index + 1] - old_growth);
            let size = match gap {
                Gap::Align { align, most } => {
                    Some(start.wrapping_neg() % align).filter(|&size| size <= most).unwrap_or(0)
                }
                Gap::Branch { branch, to } => {
                    let label = code.labels[to.0].unwrap_or_default();
                    let mut distance = i64::from(self.offset(label)) - i64::from(start);
                    if label.gaps as usize > index {
                        // A label ahead has yet to move as this branch has, unless padding between them takes that up.
                        let shift = i64::from(self.growth[index]) - i64::from(old_growth);
                        let is_cushioned = shift > 0 && label.gaps as usize > next_padding;
                        distance = (distance + if is_cushioned { 0 } else { shift }).max(0);
                    }
                    old_size.max(machine.encoder.branch_size(branch, assumed.unwrap_or(distance)).into())
                }
            };
            has_changed |= size != old_size;
            old_growth = self.growth[index + 1];
            self.growth[index + 1] = self.growth[index] + size;
        }
        has_changed
    }

    #[inline]
    pub(super) fn offset(&self, position: Position) -> u32 {
        position.bytes + self.growth[position.gaps as usize]
    }

    /// The code with its gaps filled.
    pub(super) fn bytes(&self, machine: Machine, code: &Code) -> Result<Vec<u8>, Unencodable> {
        let mut out = Vec::with_capacity(self.offset(code.position()) as usize);
        let mut done = 0;
        for (&(bytes, gap), growth) in code.gaps.iter().zip(self.growth.windows(2)) {
            out.extend_from_slice(&code.bytes[done..bytes as usize]);
            done = bytes as usize;
            let size = growth[1] - growth[0];
            match gap {
                Gap::Align { .. } => machine.pad(size as usize, &mut out),
                Gap::Branch { branch, to } => {
                    let distance = i64::from(self.offset(code.labels[to.0].unwrap_or_default())) - out.len() as i64;
                    machine.encoder.write_branch(branch, size as u8, distance, &mut out)?;
                }
            }
        }
        out.extend_from_slice(&code.bytes[done..]);
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use super::super::token::{Place, Token, Word};
    use super::*;
    use crate::backend::assembly::Label;
    use crate::backend::{BackendOptions, Unit};
    use crate::rtl::Globals;
    use crate::target::Target;

    /// The size of x86 jumps that each cross the next, and reach only while that is short. The last never does.
    fn size_of_chain(count: usize) -> usize {
        let (globals, target, options) =
            (Globals::default(), Target::builtin("x86_64").unwrap(), BackendOptions::default());
        let machine = Machine::new(&Unit::new(&globals, [].into_iter(), &target, &options).unwrap()).unwrap();
        let mut code = Code { labels: vec![None; count], ..Code::default() };
        let jump = |code: &mut Code, to| {
            let tokens = [Token::Word(Word::new(b"jmp").unwrap()), Token::Place(Place::Label(Label(to)), 0)];
            machine.encoder.encode(&tokens, code).unwrap();
        };
        for label in 0..count {
            jump(&mut code, label);
            if label > 0 {
                code.labels[label - 1] = Some(code.position());
            }
            code.bytes.extend([0x90; 125]);
        }
        code.bytes.extend([0x90; 3]);
        code.labels[count - 1] = Some(code.position());
        // This one reaches whatever the others do.
        let next = code.label_here();
        jump(&mut code, next.0);
        Layout::new(machine, &code).unwrap().bytes(machine, &code).unwrap().len() - code.bytes.len()
    }

    #[test]
    fn a_jump_that_grows_lengthens_those_that_cross_it() {
        assert_eq!(size_of_chain(10), 10 * 5 + 2);
    }

    #[test]
    fn a_chain_too_long_to_follow_makes_every_jump_far() {
        assert_eq!(size_of_chain(1000), 1000 * 5 + 5);
    }
}
