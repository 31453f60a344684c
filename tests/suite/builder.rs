//! What the builder says of numbers that do not fit, and where it says that a mistake was made.

use loophoist::rtl::{Builder, Effects, Mem, Mode, Module, Op, Reg, VerifyError, VerifyErrorKind};

const LARGE: i64 = 0x7f12_3456_7000;

type Statement = fn(&mut Builder<'_>, [Reg; 3]);

/// Builds a function of a pointer, a byte and a single, whose second statement is `build`.
fn built(build: impl FnOnce(&mut Builder<'_>, [Reg; 3])) -> Result<String, VerifyError> {
    let mut module = Module::default();
    let mut b = Builder::new(&mut module, "f", &[]);
    let params = [(Mode::I64, "p"), (Mode::I8, "byte"), (Mode::F32, "single")].map(|(mode, name)| b.param(mode, name));
    b.set_position("main.toy", 3, 5);
    b.set_tag(42);
    build(&mut b, params);
    b.set_position("main.toy", 4, 1);
    b.set_tag(43);
    b.ret(&[]);
    b.finish()?;
    Ok(module.to_string())
}

#[test]
fn assembly_is_verified_against_its_constraints() {
    use loophoist::rtl::{Effects, InlineAssembly};
    let built = |constraints: &str| {
        let mut module = Module::default();
        let mut b = Builder::new(&mut module, "f", &[Mode::I64]);
        let (x, y) = (b.param(Mode::I64, "x"), b.variable(Mode::I64, "y"));
        b.assembly(InlineAssembly::new("bswap $0", constraints), &[x.into()], &[y], Effects::NONE);
        b.ret(&[y.into()]);
        b.finish().map_or_else(|error| error.to_string(), |_| module.to_string())
    };
    assert!(built("=r,0").contains(r#"%y:i64 = asm "bswap $0" "=r,0"(%x) pure"#));
    for (constraints, cause) in [("=r", "one input"), ("=r,r,!i", "one more"), ("=r,1", "tied"), ("=r,{", "malformed")]
    {
        assert!(built(constraints).contains(cause), "{}", built(constraints));
    }
}

#[test]
fn a_number_never_loses_bits() {
    let mistakes: [(Statement, &str, Mode); 9] = [
        (|b, [p, ..]| _ = b.store(p, Mem::default(), LARGE), "139716164218880", Mode::I32),
        (|b, [p, ..]| _ = b.call(p, &[LARGE.into()], &[], Effects::UNKNOWN), "139716164218880", Mode::I32),
        (|b, _| _ = b.opaque("op", &[(-LARGE).into()], &[], Effects::NONE, 4), "-139716164218880", Mode::I32),
        (|b, _| _ = b.compute(1 << 32), "4294967296", Mode::I32),
        (|b, _| _ = b.convert(Op::SExt, Mode::I64, 1 << 31), "2147483648", Mode::I32),
        (|b, [_, byte, _]| _ = b.set(byte, 256), "256", Mode::I8),
        (|b, [_, byte, _]| _ = b.binary(Op::Add, -129, byte), "-129", Mode::I8),
        (|b, [.., single]| _ = b.set(single, 1e39), "1e39", Mode::F32),
        (
            |b, [_, byte, _]| {
                let next = b.block("next");
                b.switch(byte, &[(257, next)], next);
                b.switch_to(next);
            },
            "257",
            Mode::I8,
        ),
    ];
    for (mistake, number, mode) in mistakes {
        let error = built(mistake).unwrap_err();
        assert_eq!(error.kind, VerifyErrorKind::DoesNotFit { number: number.into(), mode });
        assert_eq!((error.origin().line, error.origin().tag), (3, 42), "{error}");
    }
}

#[test]
fn a_number_fits_as_signed_as_unsigned_or_with_a_mode_of_its_own() {
    let text = built(|b, [p, byte, _]| {
        b.set(byte, 255);
        b.set(byte, -128);
        let large = b.constant(Mode::I64, LARGE);
        b.store(p, Mem::default(), large);
    });
    let text = text.unwrap();
    for line in ["%byte = -1 ", "%byte = -128 ", "store.i64 [%p], 139716164218880 "] {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn a_mistake_gives_the_position_and_tag_at_which_it_was_made() {
    let error = built(|b, [p, byte, _]| _ = b.set(byte, p)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "in @f at main.toy:3:5 (tag 42), `%byte = %p`: expected a value of mode i8, found i64"
    );
    let unfinished = built(|b, [p, ..]| {
        b.compute(p);
        let next = b.block("next");
        b.switch_to(next);
    });
    let error = unfinished.unwrap_err();
    assert_eq!((error.kind.clone(), error.origin().line, error.origin().tag), (VerifyErrorKind::NoTerminator, 3, 42));
}
