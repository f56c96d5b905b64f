//! The acoustic model against values saved from `transformers` by `tests/oracle/save.py`.

use ndarray::{Array2, ArrayRef, Dimension};
use safetensors::SafeTensors;
use scribed::asr::decode::{BiasingContext, Clip, DecodeMode, DecodeRequest, Decoder};
use scribed::asr::model::{FRAME_DURATION, Features, MAX_CLIP_DURATION, Model};
use scribed::config::Config;
use scribed::nn::{ComputePool, Kernel, Priority};
use scribed::types::Time;

use crate::support::*;

const REFERENCE_SAMPLE_COUNT: usize = 72_000;
const FLOOR_FRAMES: usize = 32;

/// Returns the shape and the values of the reference tensor `name`.
fn load_reference_tensor<T: bytemuck::Pod>(name: &str) -> (Vec<usize>, Vec<T>) {
    let tensors = SafeTensors::deserialize(include_bytes!("../oracle/values.safetensors")).unwrap();
    let tensor = tensors.tensor(name).unwrap();
    (tensor.shape().into(), tensor.data().chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

fn load_reference_matrix(name: &str) -> Array2<f32> {
    let (shape, values) = load_reference_tensor(name);
    Array2::from_shape_vec((shape[0], shape[1]), values).unwrap()
}

fn compute_features(samples: std::ops::Range<usize>) -> Features {
    load_model().mel.compute_features(&load_excerpt(WHOLE_MEETING).to_mono().samples[samples])
}

fn encode_clips(kernel: Kernel, thread_count: usize, clips: &[Features]) -> Vec<Array2<f32>> {
    ComputePool::new(kernel, thread_count)
        .unwrap()
        .run(Priority::Realtime, |compute| load_model().encoder.encode(compute, clips))
}

/// Returns the greedy hypothesis for each of `encoded`.
fn decode_greedily(kernel: Kernel, encoded: &[Array2<f32>]) -> Vec<String> {
    let config = Config::default();
    let decoder = Decoder::new(Model::load(&config.model).unwrap());
    let context = &BiasingContext::load(&config.decode).unwrap();
    let clip = Clip { audio: &vec![0.0; 2 * MAX_CLIP_DURATION.samples()], start: Time::ZERO };
    ComputePool::new(kernel, 1).unwrap().run(Priority::Realtime, |compute| {
        let clips: Vec<_> =
            encoded.iter().map(|encoded| DecodeRequest { clip, encoding: Some(encoded), context }).collect();
        let to_text = |result| scribed::types::join_words(&decoder.select_words(compute, result, context, None));
        decoder.decode_batch(compute, DecodeMode::Partial, &clips).into_iter().map(to_text).collect()
    })
}

fn compute_relative_error<D: Dimension>(actual: &ArrayRef<f32, D>, expected: &ArrayRef<f32, D>) -> f32 {
    assert_eq!(actual.shape(), expected.shape());
    ((actual - expected).pow2().sum() / expected.pow2().sum()).sqrt()
}

#[test]
fn features_match_the_reference() {
    let actual = compute_features(0..REFERENCE_SAMPLE_COUNT).0;
    let expected = load_reference_matrix("features");
    let error = compute_relative_error(&actual, &expected);
    let max_error = (&actual - &expected).abs().fold(0.0, |a: f32, &b| a.max(b));
    println!("features: relative error {error:e}, maximum absolute error {max_error:e}");
    assert!(error < 5e-6 && max_error < 2e-4);
}

#[test]
fn every_kernel_matches_the_reference_encoding_and_tokens() {
    for kernel in Kernel::list_available() {
        let encoded = encode_clips(kernel, 2, &[compute_features(0..REFERENCE_SAMPLE_COUNT)]);
        let expected = load_reference_matrix("encoded");
        let pairs = encoded[0].outer_iter().zip(expected.outer_iter());
        let mut frame_errors: Vec<f32> =
            pairs.map(|(actual, expected)| compute_relative_error(&actual, &expected)).collect();
        frame_errors.sort_by(f32::total_cmp);
        let median_error = frame_errors[frame_errors.len() / 2];
        let overall_error = compute_relative_error(&encoded[0], &expected);
        println!("{kernel}: relative error {overall_error}, in the median frame {median_error}");
        // Any change in rounding can change a few frames a lot: noise of 1e-5 in the features moves the overall
        // error between 0.04 and 0.27, and the median frame's only between 0.04 and 0.08.
        assert!(median_error < 0.09 && overall_error < 0.3, "{kernel}");
        let (_, tokens) = load_reference_tensor::<i32>("tokens");
        let text: String = tokens.into_iter().map(|token| load_model().tokenizer.get_text(token as _)).collect();
        assert_eq!(decode_greedily(kernel, &encoded), [text.trim()], "{kernel}");
    }
}

#[test]
fn encoding_is_independent_of_batching_and_thread_count() {
    let clips = [8_000..21_001, 30_000..30_001, 80_000..110_000].map(compute_features);
    let to_bits = |encoded: Vec<Array2<f32>>| encoded.iter().map(|clip| clip.mapv(f32::to_bits)).collect::<Vec<_>>();
    for kernel in Kernel::list_available() {
        let unbatched = clips.chunks(1).flat_map(|clip| encode_clips(kernel, 1, clip)).collect();
        assert!(to_bits(unbatched) == to_bits(encode_clips(kernel, 2, &clips)), "{kernel}");
    }
}

#[test]
fn longest_clip_is_decoded_to_its_end() {
    let mut clip = compute_features(0..MAX_CLIP_DURATION.samples());
    clip.append_noise_floor(FLOOR_FRAMES);
    let encoded = encode_clips(Kernel::detect_best(), 2, &[clip]);
    assert!(encoded[0].nrows() > MAX_CLIP_DURATION.samples() / FRAME_DURATION.samples());
    let hypothesis = decode_greedily(Kernel::detect_best(), &encoded).remove(0);
    // The clip contains overlapped speech, and stops inside a turn.
    assert_wer_below(&reference_text(0.0..MAX_CLIP_DURATION.seconds()), &hypothesis, 31);
}

#[test]
fn shortest_clips_give_finite_encodings() {
    let clips = [(0, 0), (1, 0), (0, FLOOR_FRAMES), (1, FLOOR_FRAMES)].map(|(samples, floor_frames)| {
        let mut clip = load_model().mel.compute_features(&vec![0.5; samples]);
        clip.append_noise_floor(floor_frames);
        clip
    });
    for kernel in Kernel::list_available() {
        let encoded = encode_clips(kernel, 2, &clips);
        assert!(encoded.iter().all(|clip| clip.nrows() > 0 && clip.iter().all(|value| value.is_finite())), "{kernel}");
        assert_eq!(decode_greedily(kernel, &encoded).len(), clips.len());
    }
}
