//! Prints, as JSON, the milliseconds that the encoder and its roofline take for clips of 3, 10 and 30 s.
//! The arguments are `KEY=VALUE` settings.

#[cfg(target_arch = "x86_64")]
mod roofline;

use std::time::Instant;

use scribed::config::Config;
use scribed::models::RetryPolicy;
use scribed::nn::Priority;
use scribed::recognizer::Engine;
use serde_json::json;

const RUN_COUNT: usize = 7;

/// Returns the median duration of `workload` in milliseconds, rounded to one decimal.
fn measure_median_millis<T>(mut workload: impl FnMut() -> T) -> f64 {
    let mut durations = [(); RUN_COUNT].map(|()| {
        let start = Instant::now();
        let _output = workload();
        start.elapsed()
    });
    durations.sort();
    (durations[RUN_COUNT / 2].as_secs_f64() * 1e4).round() / 10.0
}

fn main() -> anyhow::Result<()> {
    let settings: Vec<String> = std::env::args().filter(|argument| argument.contains('=')).collect();
    let Engine { decoder, pool, .. } = Config::load(None, &settings)?.load_engine(RetryPolicy::Weekly)?;
    let model = &decoder.model;
    let mut rng = fastrand::Rng::with_seed(1);
    #[cfg(target_arch = "x86_64")]
    let weights = vec![1; roofline::WEIGHT_BYTES];
    let mut results = json!({ "kernel": pool.kernel().to_string() });
    for seconds in [3, 10, 30] {
        let audio: Vec<f32> = (0..seconds * scribed::types::SAMPLE_RATE).map(|_| rng.f32() - 0.5).collect();
        let clips = [model.mel.compute_features(&audio)];
        results[seconds.to_string()] = pool.run(Priority::Realtime, |compute| {
            #[cfg(target_arch = "x86_64")]
            let roofline_millis = roofline::create_workload(compute.kernel, &weights, clips[0].count_encoder_frames())
                .map(measure_median_millis);
            #[cfg(not(target_arch = "x86_64"))]
            let roofline_millis: Option<f64> = None;
            let encoder_millis = measure_median_millis(|| model.encoder.encode(compute, &clips));
            json!({ "limit": roofline_millis, "ours": encoder_millis })
        });
    }
    println!("{results}");
    Ok(())
}
