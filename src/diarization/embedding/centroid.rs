//! The sum of one kind of vector over some phrases, and the similarities that follow from it.

use ndarray::{Array1, ArrayView1};

/// A sum of the vectors of phrases, each weighted by its duration. The default is that of no speech.
#[derive(Clone, Debug, Default)]
pub struct Centroid {
    /// Its speaker component has the expected norm `seconds`. It is empty if there is no speech.
    pub sum: Array1<f32>,
    pub seconds: f32,
    /// The sum of the phrases' squared durations.
    pub squared_seconds: f32,
    /// The dot product of `sum` with itself, without the products of each phrase with itself.
    pub cross_product: f32,
}

impl Centroid {
    /// Creates the centroid of one phrase of `seconds`, whose vector points in `direction`.
    ///
    /// The phonetic content adds noise, which has as much energy as the speaker component at `noise_seconds`. The vector
    /// of a short phrase therefore gets a norm above `seconds`.
    pub fn new(direction: ArrayView1<f32>, seconds: f32, noise_seconds: f32) -> Self {
        let energy = direction.dot(&direction);
        if !energy.is_normal() || seconds <= 0.0 {
            return Self::default();
        }
        let sum = &direction * (seconds * (seconds + noise_seconds) / energy).sqrt();
        Self { sum, seconds, squared_seconds: seconds * seconds, cross_product: 0.0 }
    }

    pub fn is_empty(&self) -> bool {
        self.sum.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        if self.is_empty() {
            self.clone_from(other);
        } else if !other.is_empty() {
            self.cross_product += other.cross_product + 2.0 * self.sum.dot(&other.sum);
            self.sum += &other.sum;
            self.seconds += other.seconds;
            self.squared_seconds += other.squared_seconds;
        }
    }

    /// Undoes [`Self::add`].
    pub fn subtract(&mut self, other: &Self) {
        if other.is_empty() {
            return;
        } else if self.seconds - other.seconds < 0.01 {
            *self = Self::default();
            return;
        }
        self.sum -= &other.sum;
        self.cross_product -= other.cross_product + 2.0 * self.sum.dot(&other.sum);
        self.seconds -= other.seconds;
        self.squared_seconds -= other.squared_seconds;
    }

    /// Returns the mean similarity of this centroid's phrases to those of `other`, if both have any.
    ///
    /// It is near 1 for one speaker and near 0 for two, whatever the durations.
    pub fn compute_similarity(&self, other: &Self) -> Option<f32> {
        (!self.is_empty() && !other.is_empty()).then(|| self.sum.dot(&other.sum) / (self.seconds * other.seconds))
    }

    /// Returns the mean similarity of the phrases to each other. With few phrases it is near `prior`, which has the
    /// weight of `prior_seconds` of speech.
    pub fn estimate_cohesion(&self, prior: f32, prior_seconds: f32) -> f32 {
        let pair_weight = (self.seconds * self.seconds - self.squared_seconds).max(0.0);
        let prior_weight = prior_seconds * self.seconds;
        (self.cross_product + prior * prior_weight) / (pair_weight + prior_weight)
    }
}
