//! Carries a value from one trip to the next in a register: what this trip loads from `a[i - 1]`,
//! the last one loaded from or stored to `a[i]`.

use crate::analysis::induction::{Emitter, Induction, Reading, Recurrence};
use crate::analysis::memory::{Alias, Location};
use crate::analysis::must_execute::MustExecute;
use crate::analysis::pressure::Pressure;
use crate::cfg::{InstEdits, LoopForm, LoopId};
use crate::passes::{Changed, Context, Pass, Remark};
use crate::rtl::{Access, ExprId, Function, Inst, InstId, Op};

pub(crate) const PASS: Pass = Pass::new("carry", "keeps what the next trip would load again in a register", run)
    .for_loops()
    .in_family("strength");

/// Every pair of accesses is compared.
const MOST_ACCESSES: usize = 64;

struct Walk {
    inst: InstId,
    access: Access,
    location: Location,
    address: Option<Recurrence>,
    /// The leaf that holds what was loaded or stored, if every trip does that.
    value: Option<ExprId>,
}

impl Walk {
    /// How far ahead of `other` this is on every trip.
    fn lead(&self, other: &Walk) -> Option<i64> {
        let (own, other) = (self.address.as_ref()?, other.address.as_ref()?);
        (own.step == other.step && own.start.terms == other.start.terms)
            .then(|| own.start.constant.wrapping_sub(other.start.constant))
    }

    fn misses(&self, other: &Walk) -> bool {
        self.lead(other)
            .is_some_and(|lead| lead >= other.location.size.into() || lead <= -i64::from(self.location.size))
    }
}

struct Carry {
    id: LoopId,
    load: InstId,
    access: Access,
    address: Recurrence,
    value: ExprId,
}

fn run(func: &mut Function, cx: &mut Context<'_>) -> Changed {
    if cx.for_size {
        return Changed::Nothing;
    }
    let flow = cx.loops_in_form(func, LoopForm::SingleLatch);
    let chains = cx.chains(func);
    let (mut induction, alias) = (cx.induction(func, &flow, &chains), cx.alias(&flow, &chains));
    let mut carries = Vec::new();
    for id in flow.loops.all().filter(|&id| flow.loops.is_innermost(id) && !flow.loops.holds_irreducible(id)) {
        let walks = walks(func, &mut induction, alias, id).unwrap_or_default();
        carries.extend(walks.iter().filter_map(|load| find_source(func, alias, id, &walks, load)));
    }
    if carries.is_empty() {
        return Changed::Nothing;
    }

    let pressure = Pressure::new(func, &flow, &cx.liveness(func), cx.target);
    let must_execute = MustExecute::new(func, &flow);
    let mut edits = InstEdits::default();
    for carries in carries.chunk_by(|a, b| a.id == b.id) {
        let (id, globals) = (carries[0].id, cx.globals);
        let header = flow.loops.header(id);
        let (Some(preheader), Some(latch)) =
            (flow.loops.preheader(func, &flow.cfg, id), flow.loops.latch(&flow.cfg, id))
        else {
            continue;
        };
        let mut needed: Vec<u32> = pressure.of(id).iter().map(|class| class.needed()).collect();
        let mut setup = Emitter::new(func[func.terminator(preheader)].origin);
        // The first value is loaded early, which is safe only if the first trip would load it.
        for carry in carries.iter().filter(|carry| must_execute.holds_for(&flow, &chains, carry.load, id)) {
            let Some(class) = cx.target.class_of(carry.access.mode) else { continue };
            let about = |remark: Remark| remark.in_loop(func, header).about(func, globals, carry.load);
            if needed[class] >= cx.target.classes()[class].allocatable {
                cx.remark(func, || about(Remark::declined("pressure", "no register is free to carry it")));
            } else if cx.allow("loads") {
                cx.remark(func, || about(Remark::done("carried", "the previous trip had this value")));
                needed[class] += 1;
                let base = setup.form(
                    func,
                    &induction.atoms,
                    &carry.address.start.symbolic(),
                    func[carry.access.address].mode,
                );
                let (address, mut mem) = (func.with_offset(base, carry.address.start.constant), func[carry.access.mem]);
                mem.group = None;
                let first = func.load(carry.access.mode, address, mem);
                let first = setup.leaf(func, first);
                let [carrier, carried] = [(); 2].map(|()| func.new_reg(carry.access.mode));
                let origin = func[carry.load].origin;
                setup.code.push(Inst::set(carrier, first).at(origin));
                edits.prepend(func, header, Inst::set(carried, func.reg(carrier)).at(origin));
                edits.append(func, latch, Inst::set(carrier, carry.value).at(origin));
                func.map_inst_trees(carry.load, |func, _| func.reg(carried));
            }
        }
        for inst in setup.code {
            edits.append(func, preheader, inst);
        }
    }
    Changed::Instructions.when(edits.apply(func))
}

/// The accesses of a loop in which nothing else can touch memory.
fn walks(func: &Function, induction: &mut Induction<'_>, alias: Alias<'_>, id: LoopId) -> Option<Vec<Walk>> {
    let (flow, chains) = (induction.flow, induction.chains);
    let latch = flow.loops.latch(&flow.cfg, id)?;
    let mut walks = Vec::new();
    for &block in flow.loops.blocks(id) {
        for &inst in &func[block].insts {
            let stored = func.store_of(&func[inst]).map(|(_, value)| value);
            if walks.len() > MOST_ACCESSES
                || stored.is_none() && !func[inst].is_terminator() && func.has_effect(&func[inst])
            {
                return None;
            }
            let loaded = func[inst]
                .as_plain_set()
                .filter(|&(_, src)| matches!(func[src].op, Op::Load(_)) && func.is_total(func[src].operand(0)));
            func.for_each_access(&func[inst], |access| {
                let value = if access.is_store { stored } else { loaded.map(|(reg, _)| func.reg(reg)) };
                let is_usable = |&leaf: &ExprId| func[leaf].is_leaf() && chains.is_stable_tree(func, leaf);
                let value =
                    value.filter(is_usable).filter(|_| flow.doms.dominates(block, latch) && !func[access.mem].volatile);
                walks.push((block, Walk { inst, access, location: alias.locate(func, access), address: None, value }));
            });
        }
    }
    let described = |(block, walk): (_, Walk)| Walk {
        address: induction.recurrence(func, id, walk.access.address, block, Reading::Wrapping),
        ..walk
    };
    (walks.len() > 1).then(|| walks.into_iter().map(described).collect())
}

/// Finds the access that is one step ahead of a load, if no other store can come between them.
fn find_source(func: &Function, alias: Alias<'_>, id: LoopId, walks: &[Walk], load: &Walk) -> Option<Carry> {
    let address = load.address.as_ref().filter(|_| !load.access.is_store && load.value.is_some())?;
    let step = address.step.as_constant().filter(|step| step.unsigned_abs() >= load.location.size.into())?;
    let ahead = walks.iter().filter(|walk| walk.lead(load) == Some(step) && walk.access.mode == load.access.mode);
    let source = ahead.filter(|walk| walk.value.is_some()).max_by_key(|walk| walk.access.is_store)?;
    let is_harmless = |store: &Walk| {
        store.misses(load) && store.misses(source)
            || !alias.may_overlap_in(func, &store.location, &load.location, id) && store.lead(load).is_none()
    };
    let is_clear = walks.iter().filter(|walk| walk.access.is_store && !std::ptr::eq(*walk, source)).all(is_harmless);
    is_clear.then_some(Carry {
        id,
        load: load.inst,
        access: load.access,
        address: address.clone(),
        value: source.value?,
    })
}
