//! Time as a count of samples, until it is printed.

use std::ops::{Add, AddAssign, Mul, Sub};
use std::{fmt, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The sample rate everywhere after the resampler.
pub const SAMPLE_RATE: u32 = 16_000;
const SAMPLES_PER_MILLISECOND: u64 = SAMPLE_RATE as u64 / 1000;

/// A time since the start of the stream, or a duration, in samples. Subtraction saturates at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_samples(samples: usize) -> Self {
        Self(samples as u64)
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * SAMPLES_PER_MILLISECOND)
    }

    /// Rounds `seconds` to the millisecond, which is the precision of printed times.
    pub fn from_seconds(seconds: f64) -> Self {
        Self(((seconds * 1000.0).round() as u64).saturating_mul(SAMPLES_PER_MILLISECOND))
    }

    /// Returns the duration of `frames` at the sample rate `rate`.
    pub fn from_frames(frames: u64, rate: u32) -> Self {
        Self(frames * u64::from(SAMPLE_RATE) / u64::from(rate))
    }

    pub const fn samples(self) -> usize {
        self.0 as usize
    }

    pub const fn millis(self) -> u64 {
        self.0.saturating_add(SAMPLES_PER_MILLISECOND / 2) / SAMPLES_PER_MILLISECOND
    }

    pub fn seconds(self) -> f64 {
        self.millis() as f64 / 1000.0
    }

    pub fn midpoint(self, other: Self) -> Self {
        Self(self.0.midpoint(other.0))
    }

    pub fn distance(self, other: Self) -> Self {
        Self(self.0.abs_diff(other.0))
    }
}

impl From<Duration> for Time {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.as_millis() as u64)
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<usize> for Time {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        Self(self.0 * count as u64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.3}", self.seconds())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.seconds())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        f64::deserialize(deserializer).map(Self::from_seconds)
    }
}
