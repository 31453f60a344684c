//! The five functions, written once for both compilers.
//!
//! Each is `fn(a, b, c, n) -> i64` on three buffers, as a simple front end lowers it: a test at the top of each loop,
//! wrapping arithmetic, and no promise about aliasing.

/// The type of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    U8,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    pub fn bytes(self) -> i64 {
        match self {
            Type::U8 => 1,
            Type::I32 | Type::F32 => 4,
            Type::I64 | Type::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }
}

/// What a front end asks of either builder.
pub trait Emit: Sized {
    type Value: Copy;
    type Variable: Copy;

    fn constant(&mut self, ty: Type, value: i64) -> Self::Value;
    fn variable(&mut self, ty: Type, first: Self::Value) -> Self::Variable;
    fn get(&mut self, variable: Self::Variable) -> Self::Value;
    fn set(&mut self, variable: Self::Variable, value: Self::Value);
    fn add(&mut self, ty: Type, left: Self::Value, right: Self::Value) -> Self::Value;
    fn mul(&mut self, ty: Type, left: Self::Value, right: Self::Value) -> Self::Value;
    /// Extends an integer with zeros to 64 bits.
    fn widen(&mut self, value: Self::Value) -> Self::Value;
    fn load(&mut self, ty: Type, address: Self::Value) -> Self::Value;
    fn store(&mut self, ty: Type, address: Self::Value, value: Self::Value);
    /// Calls `out_of_bounds(index, length)`, which never returns, unless the index is below the length.
    fn check(&mut self, index: Self::Value, length: Self::Value);
    /// `for i in 0..end`.
    fn repeat(&mut self, end: Self::Value, body: impl FnOnce(&mut Self, Self::Value));

    fn plus(&mut self, value: Self::Value, constant: i64) -> Self::Value {
        let constant = self.constant(Type::I64, constant);
        self.add(Type::I64, value, constant)
    }

    /// `&base[index]`.
    fn address(&mut self, ty: Type, base: Self::Value, index: Self::Value) -> Self::Value {
        if ty == Type::U8 {
            return self.add(Type::I64, base, index);
        }
        let size = self.constant(Type::I64, ty.bytes());
        let offset = self.mul(Type::I64, index, size);
        self.add(Type::I64, base, offset)
    }

    /// `base[index]`.
    fn element(&mut self, ty: Type, base: Self::Value, index: Self::Value) -> Self::Value {
        let address = self.address(ty, base, index);
        self.load(ty, address)
    }

    /// `&array[index]`, checked. The array starts with its length, in 8 bytes.
    fn checked_address(&mut self, ty: Type, array: Self::Value, index: Self::Value) -> Self::Value {
        let length = self.load(Type::I64, array);
        self.check(index, length);
        let elements = self.plus(array, 8);
        self.address(ty, elements, index)
    }

    /// `sum += left * right`.
    fn add_product(&mut self, ty: Type, sum: Self::Variable, left: Self::Value, right: Self::Value) {
        let (product, before) = (self.mul(ty, left, right), self.get(sum));
        let after = self.add(ty, before, product);
        self.set(sum, after);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// An integer reduction: `sum += a[i] * b[i]`.
    Dot,
    /// Floats, updated in place: `b[i] += c[0] * a[i]`, with `c[0]` read once.
    Saxpy,
    /// Checked arrays: `b[i] = a[i] + a[i + 1] + a[i + 2]`.
    Smooth,
    /// A nest: `c = a * b`, for square matrices of doubles.
    Matmul,
    /// Stores whose addresses are data, which no vector helps: `b[a[i]] += 1`.
    Histogram,
}

impl Kernel {
    pub const ALL: [Kernel; 5] = [Kernel::Dot, Kernel::Saxpy, Kernel::Smooth, Kernel::Matmul, Kernel::Histogram];

    pub fn name(self) -> &'static str {
        match self {
            Kernel::Dot => "dot",
            Kernel::Saxpy => "saxpy",
            Kernel::Smooth => "smooth",
            Kernel::Matmul => "matmul",
            Kernel::Histogram => "histogram",
        }
    }

    /// The type of the elements of `a`.
    pub fn element(self) -> Type {
        match self {
            Kernel::Dot | Kernel::Smooth => Type::I32,
            Kernel::Saxpy => Type::F32,
            Kernel::Matmul => Type::F64,
            Kernel::Histogram => Type::U8,
        }
    }

    /// The `n` that it is timed with. The data fit in the nearest caches, and leave a remainder after any vector loop.
    pub fn count(self) -> i64 {
        if self == Kernel::Matmul { 35 } else { 2003 }
    }

    /// Emits the body, and gives the result.
    pub fn emit<E: Emit>(self, e: &mut E, [a, b, c, n]: [E::Value; 4]) -> E::Value {
        let ty = self.element();
        match self {
            Kernel::Dot => {
                let zero = e.constant(ty, 0);
                let sum = e.variable(ty, zero);
                e.repeat(n, |e, i| {
                    let [left, right] = [a, b].map(|base| e.element(ty, base, i));
                    e.add_product(ty, sum, left, right);
                });
                let sum = e.get(sum);
                return e.widen(sum);
            }
            Kernel::Saxpy => {
                let scale = e.load(ty, c);
                e.repeat(n, |e, i| {
                    let (x, place) = (e.element(ty, a, i), e.address(ty, b, i));
                    let (product, y) = (e.mul(ty, scale, x), e.load(ty, place));
                    let sum = e.add(ty, y, product);
                    e.store(ty, place, sum);
                });
            }
            Kernel::Smooth => e.repeat(n, |e, i| {
                let [left, middle, right] = [i, e.plus(i, 1), e.plus(i, 2)].map(|index| {
                    let address = e.checked_address(ty, a, index);
                    e.load(ty, address)
                });
                let pair = e.add(ty, left, middle);
                let (sum, place) = (e.add(ty, pair, right), e.checked_address(ty, b, i));
                e.store(ty, place, sum);
            }),
            Kernel::Matmul => {
                let cell = |e: &mut E, base, row, column| {
                    let start = e.mul(Type::I64, row, n);
                    let index = e.add(Type::I64, start, column);
                    e.address(ty, base, index)
                };
                e.repeat(n, |e, i| {
                    e.repeat(n, |e, j| {
                        let zero = e.constant(ty, 0);
                        let sum = e.variable(ty, zero);
                        e.repeat(n, |e, k| {
                            let places = [cell(e, a, i, k), cell(e, b, k, j)];
                            let [left, right] = places.map(|place| e.load(ty, place));
                            e.add_product(ty, sum, left, right);
                        });
                        let (place, sum) = (cell(e, c, i, j), e.get(sum));
                        e.store(ty, place, sum);
                    });
                });
            }
            Kernel::Histogram => e.repeat(n, |e, i| {
                let byte = e.element(ty, a, i);
                let index = e.widen(byte);
                let place = e.address(Type::I32, b, index);
                let (before, one) = (e.load(Type::I32, place), e.constant(Type::I32, 1));
                let after = e.add(Type::I32, before, one);
                e.store(Type::I32, place, after);
            }),
        }
        e.constant(Type::I64, 0)
    }
}
