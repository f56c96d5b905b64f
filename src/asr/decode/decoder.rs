//! Decodes clips into timed words, in two steps.
//!
//! 1. [`Decoder::decode_batch`] runs the encoder and the search. It is the expensive step. Each result depends only on
//!    its own request, so the clips of any streams can share a batch.
//! 2. [`Decoder::select_words`] or [`Decoder::rescore_result`] turns a result into words. This step depends on the
//!    stream's earlier words, so it runs in the order of the audio.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;
use rayon::prelude::*;

use super::consensus::decode_consensus;
use super::hallucinations::remove_hallucinations;
use super::language::LanguageConstraint;
use super::respell::respell_hotwords;
use super::result::{AcceptedAttempt, DecodeAttempt, splice_words};
use super::search::{SearchRequest, search_batch};
use super::{AdaptationState, BiasingContext, Clip, DecodeResult, Language, Lattice};
use crate::asr::model::Model;
use crate::nn::Compute;
use crate::types::{Time, Word, join_words, mean_confidence};

/// The number of clips that one thread searches in lockstep, enough to amortize each read of the predictor's weights.
const MAX_SEARCH_BATCH_SIZE: usize = 12;
/// The number of rounds in which missed speech is decoded again.
const RETRY_ROUNDS: usize = 2;
/// The audio that a retry includes on each side of the missed span.
const RETRY_MARGIN: Time = Time::from_millis(100);
/// A hypothesis with fewer words, or with a lower mean confidence, is no evidence that the language has changed.
const MIN_SENTENCE_WORDS: usize = 4;
const MIN_SENTENCE_CONFIDENCE: f32 = 0.8;
/// The mean confidence that a hypothesis needs to be kept when the prompted search loses most of its words.
const MIN_FALLBACK_CONFIDENCE: f32 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeMode {
    /// One greedy search.
    Partial,
    /// A greedy search, with retries on speech that got no words.
    Final,
    /// A beam search with the same retries, which produces lattices for rescoring and consensus decoding.
    SecondPass,
}

#[derive(Clone, Copy)]
pub struct DecodeRequest<'a> {
    pub clip: Clip<'a>,
    /// The encoder output for `clip`, if it has been computed already.
    pub encoding: Option<&'a Array2<f32>>,
    pub context: &'a BiasingContext,
}

/// The acoustic model and the search. It holds no stream's state, so one instance serves the whole process.
pub struct Decoder {
    pub model: Model,
    /// Indexed by language. Each is built on first use.
    language_constraints: [OnceLock<LanguageConstraint>; Language::COUNT],
}

#[derive(Default)]
pub struct RescoredResult {
    pub words: Vec<Word>,
    /// The lattice of the whole clip, followed by that of each accepted retry. Empty for a clip without speech.
    pub lattices: Vec<Lattice>,
}

impl DecodeMode {
    fn get_beam(self, context: &BiasingContext) -> f32 {
        if self == Self::SecondPass { context.settings.beam.get() as f32 } else { 0.0 }
    }
}

fn is_confident_sentence(words: &[Word]) -> bool {
    words.len() >= MIN_SENTENCE_WORDS && mean_confidence(words) >= MIN_SENTENCE_CONFIDENCE
}

impl Decoder {
    pub fn new(model: Model) -> Self {
        Self { model, language_constraints: Default::default() }
    }

    /// Encodes `requests` in one batch and searches each with its own context. Returns one result for each, in order.
    pub fn decode_batch(&self, compute: Compute, mode: DecodeMode, requests: &[DecodeRequest]) -> Vec<DecodeResult> {
        let mut results: Vec<DecodeResult> = self
            .encode_and_search(compute, mode, requests)
            .into_par_iter()
            .zip(requests)
            .map(|(attempt, request)| DecodeResult::new(mode, request.clip, attempt))
            .collect();
        if mode != DecodeMode::Partial {
            for _ in 0..RETRY_ROUNDS {
                self.retry_missed_spans(compute, mode, requests, &mut results);
            }
        }
        results
    }

    /// Returns the words of a `Partial` or `Final` result.
    ///
    /// `learned_language` is the language that the second pass has detected in the stream. It applies unless
    /// `context` sets a language.
    pub fn select_words(
        &self,
        compute: Compute,
        mut result: DecodeResult,
        context: &BiasingContext,
        learned_language: Option<Language>,
    ) -> Vec<Word> {
        if result.is_non_speech {
            return Vec::new();
        }
        self.merge_attempts(compute, &mut result, context, learned_language, None).words
    }

    /// Rescores a `SecondPass` result with the stream's `adaptation`, and then adds its words to `adaptation`.
    ///
    /// Call it for a stream's results in the order of the audio.
    pub fn rescore_result(
        &self,
        compute: Compute,
        mut result: DecodeResult,
        context: &BiasingContext,
        adaptation: &mut AdaptationState,
    ) -> RescoredResult {
        if result.is_non_speech {
            return RescoredResult::default();
        }
        let mut rescored = self.merge_attempts(compute, &mut result, context, adaptation.language(), Some(adaptation));
        let words = &mut rescored.words;
        if context.settings.adapt {
            adaptation.count_words(words);
        }
        if context.settings.language.is_none() && is_confident_sentence(words) {
            adaptation.update_language(words);
        }
        adaptation.last_word_end = adaptation.last_word_end.max(words.last().map(|word| word.end));
        result.mark_unclear_speech(words, adaptation.last_word_end);
        rescored
    }

    /// Takes the accepted attempts out of `result` and merges their words into one hypothesis.
    ///
    /// The lattices of a beam search are rescored if there is an `adaptation`. Otherwise the best paths are used.
    fn merge_attempts(
        &self,
        compute: Compute,
        result: &mut DecodeResult,
        context: &BiasingContext,
        learned_language: Option<Language>,
        adaptation: Option<&AdaptationState>,
    ) -> RescoredResult {
        let BiasingContext { settings, hotwords, rescorer, .. } = context;
        let language = settings.language.or(learned_language);
        let beam = result.mode.get_beam(context);
        let mut words = Vec::new();
        let mut lattices = Vec::new();
        for AcceptedAttempt { span, attempt } in std::mem::take(&mut result.attempts) {
            let mut lattice = match language {
                Some(language) => self.enforce_language(compute, attempt, context, beam, language),
                None => attempt.lattice,
            };
            let mut attempt_words = match adaptation {
                Some(adaptation) if beam > 0.0 => {
                    lattice = rescorer.rescore_lattice(lattice, language, &result.vad_scores, adaptation);
                    decode_consensus(&lattice)
                }
                _ => lattice.find_best_words(),
            };
            remove_hallucinations(&mut attempt_words, lattice.span.end);
            let is_whole_clip = lattices.is_empty();
            let replaced_span = if is_whole_clip { Time::ZERO..Time::MAX } else { span };
            splice_words(&mut words, &replaced_span, attempt_words);
            lattices.push(lattice);
        }
        // Only the n-gram's language has out-of-vocabulary words.
        let lacks_ngram = language.is_some_and(|language| language != settings.ngram_language);
        let is_in_vocabulary = |word: &Word| lacks_ngram || rescorer.is_in_vocabulary(settings.ngram_language, word);
        respell_hotwords(hotwords, &mut words, is_in_vocabulary);
        RescoredResult { words, lattices }
    }

    fn get_language_constraint(&self, language: Language) -> &LanguageConstraint {
        self.language_constraints[language.index()]
            .get_or_init(|| LanguageConstraint::new(language, &self.model.tokenizer))
    }

    /// Returns the encoder output for each request. Those that bring no `encoding` are encoded in one batch.
    fn encode_requests(&self, compute: Compute, requests: &[DecodeRequest]) -> Vec<Array2<f32>> {
        let features: Vec<_> = requests
            .par_iter()
            .filter(|request| request.encoding.is_none())
            .map(|request| request.clip.compute_features(&self.model))
            .collect();
        let mut new_encodings = self.model.encoder.encode(compute, &features).into_iter();
        let get_encoding = |request: &DecodeRequest| match request.encoding {
            Some(encoding) => encoding.clone(),
            None => new_encodings.next().expect("the encoder returns one encoding for each clip"),
        };
        requests.iter().map(get_encoding).collect()
    }

    fn encode_and_search(&self, compute: Compute, mode: DecodeMode, requests: &[DecodeRequest]) -> Vec<DecodeAttempt> {
        let encodings = self.encode_requests(compute, requests);
        let search_requests: Vec<SearchRequest> = requests
            .iter()
            .zip(&encodings)
            .map(|(request, encoding)| SearchRequest {
                encoding,
                span: request.clip.span(),
                beam: mode.get_beam(request.context),
                hotwords: &request.context.hotwords,
                constraint: request.context.settings.language.map(|language| self.get_language_constraint(language)),
                prompt: &[],
            })
            .collect();
        let batch_size = requests.len().div_ceil(rayon::current_num_threads()).clamp(1, MAX_SEARCH_BATCH_SIZE);
        let lattices: Vec<Lattice> = search_requests
            .par_chunks(batch_size)
            .flat_map_iter(|batch| search_batch(compute, &self.model, batch))
            .collect();
        encodings.into_iter().zip(lattices).map(|(encoding, lattice)| DecodeAttempt { encoding, lattice }).collect()
    }

    /// Decodes each missed span of `results` as a clip of its own, all in one batch.
    fn retry_missed_spans(
        &self,
        compute: Compute,
        mode: DecodeMode,
        requests: &[DecodeRequest],
        results: &mut [DecodeResult],
    ) {
        struct Retry {
            request_index: usize,
            span: Range<Time>,
        }

        let retries: Vec<Retry> = results
            .par_iter_mut()
            .enumerate()
            .flat_map_iter(|(request_index, result)| {
                let spans = result.take_missed_spans(requests[request_index].clip);
                spans.into_iter().map(move |span| Retry { request_index, span })
            })
            .collect();
        let retry_requests: Vec<DecodeRequest> = retries
            .iter()
            .map(|Retry { request_index, span }| {
                let request = requests[*request_index];
                let clip = request.clip.slice(span.start - RETRY_MARGIN..span.end + RETRY_MARGIN);
                DecodeRequest { clip, encoding: None, context: request.context }
            })
            .collect();
        let attempts = self.encode_and_search(compute, mode, &retry_requests);
        for (retry, attempt) in retries.into_iter().zip(attempts) {
            results[retry.request_index].add_retry(retry.span, attempt);
        }
    }

    /// Returns the lattice of a new search of `attempt`, constrained to `language` and prompted with a sentence in it.
    ///
    /// The attempt's own lattice is kept if all its words are in the vocabulary of `language`, or if no language is
    /// configured and it is a confident sentence, which may be a real change of language.
    fn enforce_language(
        &self,
        compute: Compute,
        attempt: DecodeAttempt,
        context: &BiasingContext,
        beam: f32,
        language: Language,
    ) -> Lattice {
        let words = attempt.lattice.find_best_words();
        let may_switch_language = context.settings.language.is_none() && is_confident_sentence(&words);
        if may_switch_language || words.iter().all(|word| context.rescorer.is_in_vocabulary(language, word)) {
            return attempt.lattice;
        }
        let constraint = self.get_language_constraint(language);
        let request = SearchRequest {
            encoding: &attempt.encoding,
            span: attempt.lattice.span.clone(),
            beam,
            hotwords: &context.hotwords,
            constraint: Some(constraint),
            prompt: &constraint.prompt,
        };
        let prompted = search_batch(compute, &self.model, &[request]).remove(0);
        // After the prompt's full stop, the model may treat the utterance as finished and emit only blanks.
        let has_lost_words =
            2 * prompted.find_best_words().len() < words.len() && mean_confidence(&words) >= MIN_FALLBACK_CONFIDENCE;
        if has_lost_words && language.matches_alphabet(&join_words(&words)) { attempt.lattice } else { prompted }
    }
}
