//! A dataflow analysis of one's own: which registers may be read before they are set?

use std::collections::BTreeSet;

use loophoist::cfg::Flow;
use loophoist::dataflow::dense::{self, Direction, Problem, Region};
use loophoist::rtl::{self, Function, InstId, Reg};

const PROGRAM: &str = "rtl 1
function @f(%n:i32) -> i32 {
  %y = 1
  branch %n, set, join
set:
  %x = 2
  jump join
join:
  return add %x, %y
}";

/// The fact at a point is the registers that some path to it has not set.
struct MaybeUnset(BTreeSet<Reg>);

impl Problem for MaybeUnset {
    type Fact = BTreeSet<Reg>;
    const DIRECTION: Direction = Direction::Forward;

    fn bottom(&self) -> Self::Fact {
        BTreeSet::new()
    }
    fn boundary(&self) -> Self::Fact {
        self.0.clone()
    }
    fn join(&self, fact: &mut Self::Fact, other: &Self::Fact) -> bool {
        other.iter().fold(false, |grew, &reg| fact.insert(reg) | grew)
    }
    fn transfer(&self, func: &Function, inst: InstId, fact: &mut Self::Fact) {
        func.for_each_def(&func[inst], |reg, _| _ = fact.remove(&reg));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = rtl::parse(PROGRAM)?;
    let (func, flow) = (&module.functions[0], Flow::new(&module.functions[0]));
    let is_local = |&reg: &Reg| func.signature.params.iter().all(|param| param.reg != reg);
    let problem = MaybeUnset(func.regs().filter(is_local).collect());
    let solution = dense::solve(&problem, func, &flow, Region::Function);
    let mut suspects = Vec::new();
    for &block in func.layout() {
        let mut unset = solution.at_start(&flow, block).cloned().unwrap_or_default();
        for &inst in &func[block].insts {
            func.for_each_use(&func[inst], |reg, _| suspects.extend(unset.get(&reg).and(func[reg].name())));
            problem.transfer(func, inst, &mut unset);
        }
    }
    println!("may be read before they are set: {suspects:?}");
    assert_eq!(suspects, ["x"]);
    Ok(())
}
