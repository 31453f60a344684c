//! Loads, steps and divisions that are safe only where they stand.

use super::Scene;
use crate::check::generate::expr::DIVISIONS;
use crate::check::generate::memory::Array;
use crate::interp::Memory;
use crate::rtl::{AliasType, Cond, Effects, Flags, Inst, Mem, Mode, Op, TypeTag};

impl Scene<'_, '_> {
    /// A struct of which only the member that every trip reads need exist. The argument may point at either member.
    pub(super) fn guarded_member(&mut self) {
        let member = self.tags[0].access;
        let base = self.generator.globals.add_type(AliasType::new("pair", vec![(0, member), (8, member)]));
        let start = self.generator.random.pick(&[0, -8]);
        let mut members = [0, 8].map(|offset| Array {
            base: self.generator.func.with_offset(self.other, start + offset),
            mode: Mode::I64,
            mem: Mem { type_tag: Some(TypeTag { base, access: member, offset: offset as u64 }), ..Mem::default() },
            length: None,
        });
        if start == 0 {
            members.reverse();
        }
        self.repeat(false, |scene, trip| {
            let present = scene.read(members[1]);
            scene.generator.accumulate(present);
            scene.hardly_ever(trip, |scene| {
                let absent = scene.read(members[0]);
                scene.generator.accumulate(absent);
            });
        });
    }

    /// An address that can be read, reached by steps whose promises are false.
    pub(super) fn guarded_detour(&mut self) {
        let base = self.generator.random.pick(&[self.own, self.generator.arrays[4].base]);
        self.repeat(true, |scene, trip| {
            scene.hardly_ever(trip, |scene| {
                let generator = &mut *scene.generator;
                let (flags, away) =
                    generator.random.pick(&[(Flags::NUW, -4), (Flags::NUW, -64), (Flags::NSW, i64::MAX)]);
                let distance = generator.func.int(Mode::I64, away);
                let aside = generator.func.flagged(Op::Add, flags, base, distance);
                let aside = generator.compute(aside);
                let address =
                    generator.func.with_offset(aside, generator.random.pick(&[0, 4, 8i64]).wrapping_sub(away));
                let load = generator.func.load(Mode::I32, address, Mem::default());
                generator.accumulate(load);
            });
        });
    }

    /// A precise load that tests a pointer, and plain accesses that only its trap protects.
    pub(super) fn null_check(&mut self) {
        let generator = &mut *self.generator;
        let (odd, null) =
            (generator.func.binary_int(Op::And, generator.known[2].tree, 1), generator.func.int(Mode::I64, 0));
        let pointer = generator.func.select(odd, self.other, null);
        let pointer = generator.compute(pointer);
        self.repeat(true, |scene, _| {
            let generator = &mut *scene.generator;
            let mut test =
                Inst::set(generator.func.new_reg(Mode::I64), generator.func.load(Mode::I64, pointer, Mem::default()));
            test.precise = true;
            generator.push(test);
            let field = generator.func.with_offset(pointer, generator.random.pick(&[0, 4]));
            let value = generator.func.load(Mode::I32, field, Mem::default());
            generator.accumulate(value);
            if generator.random.percent(30) {
                generator.store(field, Mem::default(), generator.func.reg(generator.variables[0]));
            }
        });
    }

    /// A step that does no harm by being poison, since the loop then leaves before it uses the next value.
    pub(super) fn poison_step(&mut self) {
        let (step, zero) = (self.poison(Mode::I64), self.generator.func.int(Mode::I64, 0));
        let (counter, generator) = (self.variable(zero), &mut *self.generator);
        let limit = generator.any_argument(Mode::I64);
        let limit = generator.func.binary_int(Op::And, limit, generator.random.pick(&[2, 32, 64]));
        let (limit, [header, exit]) = (generator.compute(limit), [(); 2].map(|()| generator.func.new_block()));
        generator.jump(header, header);
        let scaled =
            generator.func.binary_int(Op::Mul, generator.func.reg(counter), generator.random.pick(&[12, 24, 40]));
        let scaled = generator.compute(scaled);
        let address = generator.func.binary(Op::Add, self.other, scaled);
        let address = generator.compute(address);
        let element = generator.func.load(Mode::I32, address, Mem::default());
        let element = generator.compute(element);
        generator.accumulate(element);
        let next = generator.func.binary(Op::Add, generator.func.reg(counter), step);
        generator.set(counter, next);
        let tests = [generator.func.cmp(Cond::Lt, scaled, limit), generator.func.binary_int(Op::And, element, 1)];
        let goes_on = generator.random.pick(&tests);
        generator.branch(goes_on, header, exit);
        generator.block = exit;
        let after = generator.func.with_offset(address, 4);
        let after = generator.func.load(Mode::I32, after, Mem::default());
        generator.accumulate(after);
    }

    /// A precise division, in any mode, of numbers near the least by numbers near zero.
    pub(super) fn extreme_division(&mut self) {
        let generator = &mut *self.generator;
        let mode = generator.random.pick(Mode::INTEGERS);
        let [dividend, divisor] = [(1, mode.signed_min()), (2, -1)].map(|(mask, lowest)| {
            let any = generator.converted(generator.known[mask as usize].tree, mode);
            let small = generator.func.binary_int(Op::And, any, mask);
            generator.func.binary_int(Op::Add, small, lowest)
        });
        let (result, op) = (generator.func.new_reg(mode), generator.random.pick(DIVISIONS));
        let mut division = Inst::set(result, generator.func.binary(op, dividend, divisor));
        division.precise = true;
        generator.push(division);
        generator.accumulate(generator.func.reg(result));
    }

    /// A call that is given a number which is the address of what an argument points to, as of a device.
    pub(super) fn constant_address(&mut self) {
        let generator = &mut *self.generator;
        let (array, device) = (generator.arrays[0], generator.func.int(Mode::I64, Memory::FIRST_BUFFER as i64));
        let effects = Effects { reads_memory: true, writes_memory: true, only_arguments: true, ..Effects::NONE };
        let value = generator.leaf(array.mode, 0);
        generator.store(array.base, array.mem, value);
        generator.call("poke_device", &[device], &[], effects);
        let again = generator.func.load(array.mode, array.base, array.mem);
        generator.accumulate(again);
    }
}
