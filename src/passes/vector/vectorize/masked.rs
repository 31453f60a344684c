//! Masked accesses on a machine that has none.
//!
//! If one lane of a load is wanted, and the vector lies within a page, no part of it can fault:
//!
//! ```text
//! %v = load [masked %p, %m]   =>          %q = select (any %m), %p, #spare
//!                                         branch (the vector at %q crosses a page), lanes, whole
//!                                 whole:  %v = load [%q] {speculative}
//!                                 lanes:  %v = load [masked %p, %m]
//! ```
//!
//! A store is skipped if no lane is wanted, and needs no mask if all are. Otherwise a loop over the bits of the mask
//! copies the wanted lanes from the stack, if they are many and the machine has those bits at hand. The legaliser does
//! what is left, one lane at a time.

use crate::analysis::induction::Emitter;
use crate::passes::Context;
use crate::passes::loops::split::weighed_branch;
use crate::passes::vector::lower::beside_scratch;
use crate::rtl::{
    BlockId, Cond, Dest, Expr, ExprId, Function, Inst, InstKind, Mem, Mode, Object, Op, Origin, VectorHint,
};
use crate::target::{Action, Cost, Target};

/// The weights of a vector's lying within a page and of its crossing.
const PAGE_ODDS: [u32; 2] = [100, 1];
/// The instructions for a load as above, and for one lane of an access that goes by lanes.
const LOAD_STEPS: u32 = 9;
const LANE_STEPS: u32 = 4;
/// Fewer lanes are stored sooner than a loop over them ends.
const LEAST_LANES_FOR_LOOP: u32 = 8;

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

/// Rewrites the masked accesses of a block for which the target has no instruction.
pub(super) fn expand(func: &mut Function, cx: &Context<'_>, block: BlockId) {
    // From the end, so that the accesses yet to come stay in this block.
    for (place, id) in func[block].insts.clone().into_iter().enumerate().rev() {
        let (action, masked, mem) = match func[id].kind {
            InstKind::Set { dest: Dest::Mem { address, mem }, src } => (Action::Store(address, src), address, mem),
            InstKind::Set { src, .. } if has_pages(cx.target) => match func[src].op {
                Op::Load(mem) => (Action::Value(src), func[src].operand(0), mem),
                _ => continue,
            },
            _ => continue,
        };
        let Some((address, mask)) = func.split_mask(masked) else { continue };
        if cx.target.cost_on_leaves(func, cx.globals, action).is_some() {
            continue;
        }
        let ([whole, lanes, rest], origin) = ([(); 3].map(|()| func.new_block()), func[id].origin);
        func[rest].insts = func[block].insts.split_off(place + 1);
        func[lanes].insts = func[block].insts.split_off(place);
        let any = func.intern(Expr::new(Op::Any, Mode::I32, &[mask]));
        if let Some((reg, _)) = func[id].as_set() {
            let (mut test, mode) = (Emitter::new(origin), func[reg].mode());
            // An address that no lane wants may be poison, so it must not reach the branch either.
            let address = address_or_spare(func, address, any, mode);
            let address = test.leaf(func, address);
            page_test(func, &mut test, address, mode.bytes().into(), [whole, lanes]);
            test.code.into_iter().for_each(|inst| _ = func.push(block, inst));
            let loaded = func.load(mode, address, Mem { speculative: true, ..beside_scratch(func[mem]) });
            let value = func.intern(Expr::new(Op::Freeze, mode, &[loaded]));
            func.push(whole, Inst::set(reg, value).at(origin));
        } else {
            let (some, unwanted) = (func.new_block(), func.intern(Expr::new(Op::Not, func[mask].mode, &[mask])));
            let any_unwanted = func.intern(Expr::new(Op::Any, Mode::I32, &[unwanted]));
            func.push(block, weighed_branch(any, [some, rest], [1, 1]).at(origin));
            func.push(some, weighed_branch(any_unwanted, [lanes, whole], [1, 1]).at(origin));
            func.push(whole, Inst::store(address, mem, action.subject()).at(origin));
            if func[mask].mode.count() >= LEAST_LANES_FOR_LOOP && has_mask_bits(func, cx) {
                func[lanes].insts.clear();
                func.free_inst(id);
                store_set_lanes(func, [address, mask, action.subject()], func[mem], [lanes, rest], origin);
                func.push(whole, Inst::jump(rest).at(origin));
                continue;
            }
        }
        [whole, lanes].into_iter().for_each(|way| _ = func.push(way, Inst::jump(rest).at(origin)));
    }
}

fn has_mask_bits(func: &mut Function, cx: &Context<'_>) -> bool {
    let sample = func.new_reg(Mode::I8X16);
    let bits = func.intern(Expr::new(Op::MaskBits, Mode::I32, &[func.reg(sample)]));
    cx.target.cost_on_leaves(func, cx.globals, Action::Value(bits)).is_some()
}

/// Fills `start` with code that stores the lanes that a mask sets, of which there is one at least, and goes to `rest`.
fn store_set_lanes(
    func: &mut Function,
    [address, mask, value]: [ExprId; 3],
    mem: Mem,
    [start, rest]: [BlockId; 2],
    origin: Origin,
) {
    let (mode, pointer, each) = (func[value].mode, func[address].mode, func.new_block());
    let (slot, left) = (func.new_slot(mode.bytes().into(), 16), func.named_reg(Mode::I32, "lanes"));
    let (copy, in_slot) = (func.slot_address(pointer, slot), Mem { object: Object::Slot(slot), ..Mem::default() });
    let (mut setup, bits) = (Emitter::new(origin), func.intern(Expr::new(Op::MaskBits, Mode::I32, &[mask])));
    let address = setup.leaf(func, address);
    setup.code.extend([Inst::store(copy, func.intern_mem(in_slot), value), Inst::set(left, bits), Inst::jump(each)]);

    let (mut trip, lowest) = (Emitter::new(origin), func.unary(Op::Ctz, func.reg(left)));
    let lane = trip.leaf(func, lowest);
    let lane = trip.resized(func, lane, pointer, false);
    let offset = trip.scaled(func, lane, mode.element().bytes().into());
    let [from, to] = [copy, address].map(|base| trip.binary(func, Op::Add, base, offset));
    let element = func.load(mode.element(), from, in_slot);
    let element = trip.leaf(func, element);
    let less = trip.binary_int(func, Op::Add, func.reg(left), -1);
    let (others, none) = (func.binary(Op::And, less, func.reg(left)), func.int(Mode::I32, 0));
    let mem = func.intern_mem(Mem { align: mem.align.min(mode.element().bytes()), ..mem });
    let goes_on = weighed_branch(func.cmp(Cond::Ne, func.reg(left), none), [each, rest], [mode.count() / 2, 1]);
    trip.code.extend([Inst::store(to, mem, element), Inst::set(left, others), goes_on]);
    for (block, code) in [(start, setup.code), (each, trip.code)] {
        code.into_iter().for_each(|inst| _ = func.push(block, inst.at(origin)));
    }
    func[each].hints.vectorize = VectorHint::Disable;
}

/// `address` if `is_wanted` holds, or else that of a new slot in which a value of this mode can be read.
pub(super) fn address_or_spare(func: &mut Function, address: ExprId, is_wanted: ExprId, mode: Mode) -> ExprId {
    let (pointer, spare) = (func[address].mode, func.new_scratch_slot(mode.bytes().into(), mode.bytes().min(16)));
    let spare = func.slot_address(pointer, spare);
    func.intern(Expr::new(Op::Select, pointer, &[is_wanted, address, spare]))
}
