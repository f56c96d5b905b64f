//! Settings that are checked against their range as they are read.

use serde::{Deserialize, Deserializer, de::Error};

use super::Time;

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounded<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: u32, const MAX: u32> Bounded<MIN, MAX> {
    /// Returns the value in range that is nearest to `value`.
    pub fn clamp(value: u32) -> Self {
        Self(value.clamp(MIN, MAX))
    }

    pub fn get(self) -> usize {
        self.0 as usize
    }

    /// Converts a setting in milliseconds.
    pub fn to_time(self) -> Time {
        Time::from_millis(self.0.into())
    }

    /// Converts a setting in percent.
    pub fn to_fraction(self) -> f32 {
        self.0 as f32 / 100.0
    }
}

impl<'de, const MIN: u32, const MAX: u32> Deserialize<'de> for Bounded<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = i64::deserialize(deserializer)?;
        let in_range = u32::try_from(value).ok().filter(|value| (MIN..=MAX).contains(value));
        in_range.map(Self).ok_or_else(|| D::Error::custom(format!("{value} is out of range; use {MIN} to {MAX}")))
    }
}
