//! Masked accesses on a machine that has none.
//!
//! If one lane of a load is wanted, and the vector lies within a page, no part of it can fault:
//!
//! ```text
//! %v = load [masked %p, %m]   =>          branch (the vector crosses a page), lanes, whole
//!                                 whole:  %v = load [select (any %m), %p, #spare] {speculative}
//!                                 lanes:  %v = load [masked %p, %m]
//! ```
//!
//! The legaliser does the rest, which is that rare load and every masked store, one lane at a time.

use crate::analysis::induction::Emitter;
use crate::passes::Context;
use crate::passes::loops::split::weighed_branch;
use crate::rtl::{BlockId, Cond, Expr, ExprId, Function, Inst, InstId, InstKind, Mem, Mode, Op, Reg};
use crate::target::{Action, Cost, Target};

/// The weights of a vector's lying within a page and of its crossing.
const PAGE_ODDS: [u32; 2] = [100, 1];
/// The instructions for a load as above, and for one lane of an access that goes by lanes.
const LOAD_STEPS: u32 = 9;
const LANE_STEPS: u32 = 4;

pub(super) fn has_pages(target: &Target) -> bool {
    u64::from(target.limits().page_size) >= Mem::PAGE
}

/// What an access will cost once it has been written without its mask.
pub(super) fn cost(target: &Target, mode: Mode, is_store: bool) -> Cost {
    Cost::SIMPLE * if is_store || !has_pages(target) { LANE_STEPS * mode.count() } else { LOAD_STEPS }
}

/// A branch on whether so many bytes at an address lie within one page.
pub(super) fn page_test(func: &mut Function, emitter: &mut Emitter, address: ExprId, bytes: i64, ways: [BlockId; 2]) {
    let (mode, page) = (func[address].mode, Mem::PAGE as i64);
    let (address, low_bits, room) =
        (emitter.leaf(func, address), func.int(mode, page - 1), func.int(mode, page - bytes));
    let within = emitter.binary(func, Op::And, address, low_bits);
    emitter.code.push(weighed_branch(func.cmp(Cond::Leu, within, room), ways, PAGE_ODDS));
}

/// Rewrites the masked loads of a block for which the target has no instruction.
pub(super) fn read_whole_vectors(func: &mut Function, cx: &Context<'_>, block: BlockId) {
    if !has_pages(cx.target) {
        return;
    }
    // From the end, so that the loads yet to come stay in this block.
    for (place, id) in func[block].insts.clone().into_iter().enumerate().rev() {
        if let Some((reg, load)) = func[id].as_set()
            && matches!(func[load].op, Op::Load(_))
            && let Some((address, mask)) = func.split_mask(func[load].operand(0))
            && cx.target.cost_on_leaves(func, cx.globals, Action::Value(load)).is_none()
        {
            let [whole, lanes, rest] = [(); 3].map(|()| func.new_block());
            func[rest].insts = func[block].insts.split_off(place + 1);
            func[lanes].insts = func[block].insts.split_off(place);
            let mut test = Emitter::new(func[id].origin);
            page_test(func, &mut test, address, func[reg].mode().bytes().into(), [whole, lanes]);
            test.code.into_iter().for_each(|inst| _ = func.push(block, inst));
            read_whole(func, whole, id, reg, [address, mask]);
            [whole, lanes].into_iter().for_each(|way| _ = func.push(way, InstKind::Jump(rest).into()));
        }
    }
}

fn read_whole(func: &mut Function, block: BlockId, load: InstId, reg: Reg, [address, mask]: [ExprId; 2]) {
    let (mode, pointer, origin) = (func[reg].mode(), func[address].mode, func[load].origin);
    let spare = func.new_slot(mode.bytes().into(), 16);
    let (spare, any) = (func.slot_address(pointer, spare), func.intern(Expr::new(Op::Any, Mode::I32, &[mask])));
    let chosen = func.intern(Expr::new(Op::Select, pointer, &[any, address, spare]));
    let loaded = func.load(mode, chosen, Mem { speculative: true, ..Mem::default() });
    let value = func.intern(Expr::new(Op::Freeze, mode, &[loaded]));
    func.push(block, Inst::set(reg, value).at(origin));
}
