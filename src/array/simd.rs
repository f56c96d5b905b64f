//! SIMD arithmetic on a block of 16 adjacent frequency bins, one bin in each lane. Every bin has the same small matrix
//! problem, so code that is written once over lanes is fully vectorised.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use super::{BLOCK_COUNT, FFT_SIZE};
use crate::dsp::Complex32;
use crate::nn::float;

pub const LANE_COUNT: usize = 16;
/// Keeps divisions finite on digital silence.
pub const EPSILON: f32 = 1e-18;

/// A real number for each bin of one block.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f32; LANE_COUNT]);

/// A real number for each bin of a spectrum.
pub type Bins = [Lanes; BLOCK_COUNT];

/// A complex number for each bin of one block.
#[derive(Clone, Copy, Default)]
pub struct ComplexLanes {
    pub re: Lanes,
    pub im: Lanes,
}

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANE_COUNT]);
    pub const ONE: Self = Self([1.0; LANE_COUNT]);

    /// Returns the frequency of each bin of `block`, in radians per sample.
    #[inline(always)]
    pub fn angular_frequencies(block: usize) -> Self {
        let lane_indices = Self([0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.]);
        (lane_indices + (block * LANE_COUNT) as f32) * (std::f32::consts::TAU / FFT_SIZE as f32)
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANE_COUNT {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn map(self, transform: impl Fn(f32) -> f32) -> Self {
        self.zip(self, |value, _| transform(value))
    }

    #[inline(always)]
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), float::max)
    }

    #[inline(always)]
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), float::min)
    }

    /// Returns 1 in the lanes where `self > other`, and 0 in the others.
    #[inline(always)]
    pub fn greater_than(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), |a, b| if a > b { 1.0 } else { 0.0 })
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.map(f32::sqrt)
    }

    /// Returns `1 / max(self, EPSILON)`.
    #[inline(always)]
    pub fn recip(self) -> Self {
        Self::ONE / self.max(EPSILON)
    }

    #[inline(always)]
    pub fn powi(self, exponent: usize) -> Self {
        let mut product = Self::ONE;
        for _ in 0..exponent {
            product = product * self;
        }
        product
    }

    /// Sums the lanes. If this were inlined, the compiler would scalarise the arithmetic that computes them.
    #[inline(never)]
    pub fn sum(&self) -> f32 {
        self.0.iter().sum()
    }
}

impl From<f32> for Lanes {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self([value; LANE_COUNT])
    }
}

macro_rules! impl_lanewise_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Lanes>> $operator<T> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.zip(other.into(), f32::$method)
            }
        }
    )*};
}
impl_lanewise_operators!(Add add, Sub sub, Mul mul, Div div);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ComplexLanes {
    pub const ZERO: Self = Self { re: Lanes::ZERO, im: Lanes::ZERO };

    #[inline(always)]
    pub fn from_real(re: Lanes) -> Self {
        Self { re, im: Lanes::ZERO }
    }

    /// Loads the bins of `block` from `spectrum`.
    pub fn gather(spectrum: &[Complex32], block: usize) -> Self {
        let bins = &spectrum[block * LANE_COUNT..][..LANE_COUNT];
        Self {
            re: Lanes(std::array::from_fn(|lane| bins[lane].re)),
            im: Lanes(std::array::from_fn(|lane| bins[lane].im)),
        }
    }

    /// Stores the lanes as the bins of `block` in `spectrum`.
    pub fn scatter(&self, spectrum: &mut [Complex32], block: usize) {
        for (lane, bin) in spectrum[block * LANE_COUNT..][..LANE_COUNT].iter_mut().enumerate() {
            *bin = Complex32::new(self.re.0[lane], self.im.0[lane]);
        }
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: Lanes::ZERO - self.im }
    }

    /// Returns `self * other.conj()`.
    #[inline(always)]
    pub fn mul_conj(self, other: Self) -> Self {
        Self { re: self.re * other.re + self.im * other.im, im: self.im * other.re - self.re * other.im }
    }

    #[inline(always)]
    pub fn norm_sqr(self) -> Lanes {
        self.re * self.re + self.im * self.im
    }
}

impl Add for ComplexLanes {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl AddAssign for ComplexLanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for ComplexLanes {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for ComplexLanes {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.im * other.re + self.re * other.im }
    }
}

impl<T: Into<Lanes>> Mul<T> for ComplexLanes {
    type Output = Self;

    #[inline(always)]
    fn mul(self, scale: T) -> Self {
        let scale = scale.into();
        Self { re: self.re * scale, im: self.im * scale }
    }
}

/// An optimisation barrier for a loop over [`Lanes`] whose iterations are independent. Without it the compiler
/// vectorises across the iterations, with gather instructions, which is ten times slower.
#[inline(always)]
pub fn prevent_loop_vectorization() {
    std::hint::black_box(());
}

/// Returns `Σ vector[i] * weights[i].conj()`.
#[inline(always)]
pub fn dot(vector: &[ComplexLanes], weights: &[ComplexLanes]) -> ComplexLanes {
    let mut sum = ComplexLanes::ZERO;
    for (value, weight) in vector.iter().zip(weights) {
        sum += value.mul_conj(*weight);
    }
    sum
}

#[inline(always)]
pub fn squared_norm(vector: &[ComplexLanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for value in vector {
        sum += value.norm_sqr();
    }
    sum
}

/// Returns the steering vectors, `[block][microphone]`, for `delays` in samples.
/// The entries of a microphone whose delay is NaN are zero.
pub fn compute_steering_vectors(delays: &[f32]) -> Vec<ComplexLanes> {
    let mut vectors = vec![ComplexLanes::ZERO; BLOCK_COUNT * delays.len()];
    for (microphone, delay) in delays.iter().enumerate().filter(|(_, delay)| !delay.is_nan()) {
        let get_phasor = |bin: usize| Complex32::cis(-std::f32::consts::TAU * bin as f32 * delay / FFT_SIZE as f32);
        let mut phasors = ComplexLanes::gather(&std::array::from_fn::<_, LANE_COUNT, _>(get_phasor), 0);
        let block_rotation = ComplexLanes::gather(&[get_phasor(LANE_COUNT); LANE_COUNT], 0);
        for vector in vectors[microphone..].iter_mut().step_by(delays.len()) {
            *vector = phasors;
            phasors = phasors * block_rotation;
        }
    }
    vectors
}
