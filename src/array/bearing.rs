//! Estimates a talker's direction of arrival (DOA) from the TDOAs, if the microphone positions are known.

use crate::types::SAMPLE_RATE;

const SPEED_OF_SOUND_M_PER_S: f32 = 343.0;
const SAMPLES_PER_METER: f32 = SAMPLE_RATE as f32 / SPEED_OF_SOUND_M_PER_S;
/// Elevation scales all delays by its cosine. These values are searched, the lowest elevation first.
const ELEVATION_COSINES: [f32; 4] = [1.0, 0.85, 0.7, 0.5];
/// Breaks ties in favor of a low elevation.
const ELEVATION_PENALTY: f32 = 1e-3;

/// Returns the azimuth that fits `delays` best, in whole degrees anticlockwise from the x axis, or `None` if fewer
/// than two delays are known. `positions` are in metres, and `delays` in samples.
///
/// A linear array cannot distinguish front from back.
pub fn estimate_bearing(positions: &[[f32; 2]], delays: &[f32]) -> Option<u16> {
    let measured: Vec<_> = positions.iter().zip(delays).filter(|(_, delay)| !delay.is_nan()).collect();
    if measured.len() < 2 {
        return None;
    }
    let compute_cost = |degrees: u16, elevation_cosine: f32| {
        let (sin, cos) = f32::from(degrees).to_radians().sin_cos();
        let residuals =
            measured.iter().map(|([x, y], delay)| *delay + elevation_cosine * SAMPLES_PER_METER * (x * cos + y * sin));
        let sum_of_squares = residuals.clone().map(|residual| residual * residual).sum::<f32>();
        let squared_error = sum_of_squares - residuals.sum::<f32>().powi(2) / measured.len() as f32;
        squared_error + ELEVATION_PENALTY * (1.0 - elevation_cosine)
    };
    let grid = ELEVATION_COSINES.into_iter().flat_map(|cosine| (0..360).map(move |degrees| (degrees, cosine)));
    let costs = grid.map(|(degrees, cosine)| (degrees, compute_cost(degrees, cosine)));
    costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(degrees, _)| degrees)
}
