//! Sixteen floats worked on at once. Inside a [`vectorised!`] function the compiler turns each
//! operation into the widest instructions that the processor has.
//!
//! `wide` picks its instructions when it is compiled, so in a portable build it scores at half this speed.

use std::{
    array,
    hint::black_box,
    ops,
    sync::atomic::{Ordering, compiler_fence},
};

pub(crate) const WIDTH: usize = 16;

/// Compiles a function for each generation of vector instructions, and picks one at run time.
macro_rules! vectorised {
    ($function:item) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma",
            "x86_64+avx2+fma",
        ))]
        $function
    };
}
pub(crate) use vectorised;

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(crate) struct Lanes(pub [f32; WIDTH]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; WIDTH]);

    #[inline(always)]
    pub fn from_fn(mut lane: impl FnMut(usize) -> f32) -> Self {
        let mut lanes = Self::ZERO;
        for i in 0..WIDTH {
            lanes.0[i] = lane(i);
        }
        // Emits no instruction. It stops the compiler from vectorising the caller's loop across
        // groups of lanes, with gathers and scatters, which takes several times as long.
        compiler_fence(Ordering::SeqCst);
        lanes
    }

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; WIDTH])
    }

    /// The first sixteen of `values`.
    #[inline(always)]
    pub fn load(values: &[f32]) -> Self {
        let values = &values[..WIDTH];
        Self::from_fn(|i| values[i])
    }

    #[inline(always)]
    pub fn widen(bytes: &[i8; WIDTH]) -> Self {
        Self::from_fn(|i| f32::from(bytes[i]))
    }

    /// `self + a * b`.
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        Self::from_fn(|i| a.0[i].mul_add(b.0[i], self.0[i]))
    }

    /// `self + a * factor`.
    #[inline(always)]
    pub fn plus_scaled(self, a: Self, factor: f32) -> Self {
        self.plus_product(a, Self::splat(factor))
    }

    /// `a² + b²`.
    #[inline(always)]
    pub fn power(a: Self, b: Self) -> Self {
        (a * a).plus_product(b, b)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::from_fn(|i| self.0[i].sqrt())
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self::from_fn(|i| self.0[i].abs())
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.if_above(other, self, other)
    }

    /// In each lane, `then` where `self > bar` and `otherwise` elsewhere.
    #[inline(always)]
    pub fn if_above(self, bar: Self, then: Self, otherwise: Self) -> Self {
        Self::from_fn(|i| if self.0[i] > bar.0[i] { then.0[i] } else { otherwise.0[i] })
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        // Seen through, the halving below would make the compiler narrow all that leads up to it.
        let whole = black_box(self).0;
        let half: [f32; 8] = array::from_fn(|i| whole[i] + whole[i + 8]);
        let quarter: [f32; 4] = array::from_fn(|i| half[i] + half[i + 4]);
        (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
    }

    /// Cosine and sine of angles up to 2π either way, to about four digits.
    #[inline(always)]
    pub fn cos_sin(self) -> (Self, Self) {
        let one = Self::splat(1.0);
        let x = self * 0.125;
        let x2 = x * x;
        let mut cos = one - x2 * 0.5 * (one - x2 * (1.0 / 12.0) * (one - x2 * (1.0 / 30.0)));
        let mut sin = x * (one - x2 * (1.0 / 6.0) * (one - x2 * 0.05 * (one - x2 * (1.0 / 42.0))));
        for _ in 0..3 {
            (cos, sin) = Self::turn((cos, sin), (cos, sin));
        }
        (cos, sin)
    }

    /// The product of complex numbers given as (real, imaginary).
    #[inline(always)]
    pub fn turn(a: (Self, Self), b: (Self, Self)) -> (Self, Self) {
        ((a.0 * b.0).plus_product(-a.1, b.1), (a.0 * b.1).plus_product(a.1, b.0))
    }
}

macro_rules! lanewise {
    ($($trait:ident $method:ident),*) => {$(
        impl ops::$trait for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|i| ops::$trait::$method(self.0[i], other.0[i]))
            }
        }

        impl ops::$trait<f32> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                ops::$trait::$method(self, Self::splat(other))
            }
        }
    )*};
}
lanewise!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Lanes {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::from_fn(|i| -self.0[i])
    }
}

/// The sum of a product of whole numbers for each pair of `a` and `b`, which are whole groups of lanes. With a sum for
/// each lane, the compiler multiplies and adds sixteen in one instruction.
#[inline(always)]
pub(crate) fn whole_sum<A: Copy>(a: &[A], b: &[i16], factors: impl Fn(A, i16) -> (i16, i16)) -> i32 {
    let mut sums = [0; WIDTH];
    for (a, b) in a.as_chunks::<WIDTH>().0.iter().zip(b.as_chunks::<WIDTH>().0) {
        for lane in 0..WIDTH {
            let (left, right) = factors(a[lane], b[lane]);
            sums[lane] += i32::from(left) * i32::from(right);
        }
    }
    sums.iter().sum()
}

/// The dot product of two equally long rows of lanes.
#[inline(always)]
pub(crate) fn dot(a: &[Lanes], b: &[Lanes]) -> f32 {
    let mut sum = Lanes::ZERO;
    for (a, b) in a.iter().zip(b) {
        sum = sum.plus_product(*a, *b);
    }
    sum.sum()
}
