//! Transducer beam search over tokens and durations, for many clips in lockstep. A beam of zero gives greedy search.
//!
//! Hypotheses that reach one frame with the same last tokens are recombined, and each word boundary becomes a node of
//! the lattice. All scores are natural logs.

use std::ops::Range;

use foldhash::HashMap;
use ndarray::Array2;

use super::hotwords::HotwordTrie;
use super::hypothesis::{Hypothesis, WordCandidate};
use super::language::LanguageConstraint;
use super::lattice::{Lattice, Link};
use crate::asr::model::{BLANK, DURATION_COUNT, FRAME_DURATION, JointProbabilities, Model, PredictorState, Token};
use crate::nn::{Compute, float};
use crate::types::{Time, Word};

const MAX_TOKENS_PER_FRAME: u8 = 10;
const MAX_ACTIVE_HYPOTHESES: usize = 6;
/// The number of further hypotheses that may stay active only because of a partial hotword match.
const MAX_LOOKAHEAD_HYPOTHESES: usize = 4;
/// The beam for the other durations of a token, as a fraction of the search's beam.
const DURATION_BEAM_FRACTION: f32 = 0.5;
/// Blank always has a low cost, so without this bonus for each word the empty hypothesis would prune the others.
const SEARCH_WORD_BONUS: f32 = 1.0;

pub struct SearchRequest<'a> {
    /// The encoder output, with one row for each frame.
    pub encoding: &'a Array2<f32>,
    /// The span of the clip, without the padding that `encoding` also covers.
    pub span: Range<Time>,
    pub beam: f32,
    pub hotwords: &'a HotwordTrie,
    /// Restricts the tokens to one language's alphabet.
    pub constraint: Option<&'a LanguageConstraint>,
    /// The tokens that the predictor is fed before the search starts.
    pub prompt: &'a [Token],
}

struct ActiveHypothesis {
    hypothesis: Hypothesis,
    /// The best competing score minus the score of `hypothesis`.
    score_deficit: f32,
}

struct CachedState {
    state: Box<PredictorState>,
    last_used_frame: usize,
}

/// A pending step of the predictor: feeding `token` to `state` gives the state for `history_hash`.
struct PredictorStep {
    history_hash: u64,
    state: Box<PredictorState>,
    token: Token,
}

/// The state of the search for one clip.
struct BeamSearch<'a> {
    request: &'a SearchRequest<'a>,
    model: &'a Model,
    frame: usize,
    /// Indexed by frame. The last entry, one past the encoding, holds the finished hypotheses.
    pending: Vec<Vec<Hypothesis>>,
    /// The hypotheses at `frame` that are expanded next.
    active: Vec<ActiveHypothesis>,
    /// Keyed by history hash.
    predictor_cache: HashMap<u64, CachedState>,
    lattice: Lattice,
}

/// Returns one lattice for each request. The searches share each call of the predictor and of the joint network.
pub fn search_batch(compute: Compute, model: &Model, requests: &[SearchRequest]) -> Vec<Lattice> {
    let initial_state = model.transducer.compute_initial_state(compute);
    let mut searches: Vec<BeamSearch> =
        requests.iter().map(|request| BeamSearch::new(compute, request, model, initial_state.clone())).collect();
    loop {
        let mut steps_by_search: Vec<Vec<PredictorStep>> = Vec::with_capacity(searches.len());
        for search in &mut searches {
            search.activate_next_frame();
            steps_by_search.push(search.plan_predictor_steps());
        }
        let mut predictor_inputs: Vec<_> =
            steps_by_search.iter_mut().flatten().map(|step| (&mut *step.state, step.token)).collect();
        if !predictor_inputs.is_empty() {
            model.transducer.advance_states(compute, &mut predictor_inputs);
        }
        for (search, steps) in searches.iter_mut().zip(steps_by_search) {
            search.cache_predictor_states(steps);
        }

        let joint_inputs: Vec<_> = searches.iter().flat_map(BeamSearch::get_joint_inputs).collect();
        if joint_inputs.is_empty() {
            return searches.into_iter().map(BeamSearch::into_lattice).collect();
        }
        let mut joint_output = model.transducer.evaluate_joint(compute, &joint_inputs);
        let mut joint_rows = joint_output.iter_mut();
        for search in &mut searches {
            for (active, probabilities) in std::mem::take(&mut search.active).iter().zip(&mut joint_rows) {
                search.expand_hypothesis(&active.hypothesis, active.score_deficit, probabilities);
            }
        }
    }
}

impl<'a> BeamSearch<'a> {
    fn new(compute: Compute, request: &'a SearchRequest, model: &'a Model, mut state: PredictorState) -> Self {
        for &token in request.prompt {
            model.transducer.advance_states(compute, &mut [(&mut state, token)]);
        }
        let initial = Hypothesis::new_initial();
        let cached_state = CachedState { state: Box::new(state), last_used_frame: 0 };
        let predictor_cache = HashMap::from_iter([(initial.history_hash, cached_state)]);
        let mut pending = vec![Vec::new(); request.encoding.nrows() + 1];
        pending[0].push(initial);
        let lattice = Lattice::new(request.span.clone());
        Self { request, model, frame: 0, pending, active: Vec::new(), predictor_cache, lattice }
    }

    /// Returns the index in `pending` of the finished hypotheses.
    fn get_final_frame(&self) -> usize {
        self.pending.len() - 1
    }

    /// Moves to the earliest frame at which a hypothesis survives pruning. `active` stays empty if the search is over.
    fn activate_next_frame(&mut self) {
        while self.active.is_empty()
            && let Some(frame) = (self.frame..self.get_final_frame()).find(|&frame| !self.pending[frame].is_empty())
        {
            self.frame = frame;
            self.active = self.prune_current_frame();
        }
    }

    /// Takes the pending hypotheses of the current frame, and returns those that survive pruning.
    fn prune_current_frame(&mut self) -> Vec<ActiveHypothesis> {
        let &SearchRequest { beam, hotwords, .. } = self.request;
        // A hypothesis also competes with those that a longer duration has carried past this frame.
        let competitors = self.pending[self.frame..].iter().take(DURATION_COUNT).flatten();
        let best_score = competitors.map(|hypothesis| hypothesis.score).fold(f32::MIN, f32::max);
        let mut hypotheses = std::mem::take(&mut self.pending[self.frame]);
        hypotheses.sort_by(|a, b| b.score.total_cmp(&a.score));
        let in_beam_count = hypotheses
            .iter()
            .take(MAX_ACTIVE_HYPOTHESES)
            .take_while(|hypothesis| best_score - hypothesis.score <= beam)
            .count();

        let add_lookahead = |hypothesis: &Hypothesis| hypothesis.score + hotwords.get_lookahead(hypothesis.cursors);
        hypotheses[in_beam_count..].sort_by(|a, b| add_lookahead(b).total_cmp(&add_lookahead(a)));
        let is_in_beam_with_lookahead = |hypothesis: &Hypothesis| {
            let lookahead_score = add_lookahead(hypothesis);
            lookahead_score > hypothesis.score && best_score - lookahead_score <= beam
        };

        let mut survivors = Vec::new();
        for (rank, hypothesis) in hypotheses.into_iter().enumerate() {
            if rank < in_beam_count
                || hypothesis.is_greedy
                || (rank < in_beam_count + MAX_LOOKAHEAD_HYPOTHESES && is_in_beam_with_lookahead(&hypothesis))
            {
                survivors.push(ActiveHypothesis { score_deficit: best_score - hypothesis.score, hypothesis });
            }
        }
        survivors
    }

    /// Returns the steps that compute the predictor states which the active hypotheses lack, and evicts stale states.
    fn plan_predictor_steps(&mut self) -> Vec<PredictorStep> {
        let mut steps: Vec<PredictorStep> = Vec::new();
        if self.active.is_empty() {
            return steps;
        }
        for ActiveHypothesis { hypothesis, .. } in &self.active {
            let history_hash = hypothesis.history_hash;
            if let Some(cached) = self.predictor_cache.get_mut(&history_hash) {
                cached.last_used_frame = self.frame;
            } else if !steps.iter().any(|step| step.history_hash == history_hash) {
                let state = self.predictor_cache[&hypothesis.parent_history_hash].state.clone();
                steps.push(PredictorStep { history_hash, state, token: hypothesis.get_last_token() });
            }
        }
        self.predictor_cache.retain(|_, cached| cached.last_used_frame + DURATION_COUNT > self.frame);
        steps
    }

    /// Stores the states of `steps`, which the predictor has advanced.
    fn cache_predictor_states(&mut self, steps: Vec<PredictorStep>) {
        for PredictorStep { history_hash, state, .. } in steps {
            self.predictor_cache.insert(history_hash, CachedState { state, last_used_frame: self.frame });
        }
    }

    /// Returns the encoder frame and the predictor state of each active hypothesis.
    fn get_joint_inputs(&self) -> impl Iterator<Item = (&[f32], &PredictorState)> {
        self.active.iter().map(|active| {
            let cached = &self.predictor_cache[&active.hypothesis.history_hash];
            (float::row(self.request.encoding, self.frame), &*cached.state)
        })
    }

    /// Adds a successor of `parent` for each token and duration that is within the beam.
    fn expand_hypothesis(&mut self, parent: &Hypothesis, score_deficit: f32, probabilities: JointProbabilities) {
        let &SearchRequest { beam, hotwords, constraint, ref span, .. } = self.request;
        if let Some(constraint) = constraint {
            constraint.mask_probabilities(probabilities.tokens);
        }
        let token_probabilities = &*probabilities.tokens;
        let duration_probabilities = probabilities.durations;
        let max_token_probability = float::fold(token_probabilities, 0.0, float::max);
        let max_duration_probability = float::fold(duration_probabilities, 0.0, float::max);
        let token_threshold = max_token_probability * (-beam - hotwords.max_boost()).exp();
        let tokens = (0..).zip(token_probabilities).filter(|(_, probability)| **probability >= token_threshold);
        // All the successors that start a new word share the node at which the parent's last word ends.
        let mut word_end_node = None;
        for (token, &token_probability) in tokens {
            let text = if token == BLANK { "" } else { self.model.tokenizer.get_text(token) };
            let (cursors, boost) = hotwords.advance_cursors(parent.cursors, text);
            let token_cost = (max_token_probability / token_probability).ln();
            let remaining_beam = beam + boost + hotwords.get_lookahead(cursors) - score_deficit - token_cost;
            let is_greedy = parent.is_greedy && token_cost == 0.0;
            // The hotword lookahead widens the beam only for a token that moves the cursors.
            let is_pruned = remaining_beam < 0.0 || (cursors == parent.cursors && token_cost > beam);
            if is_pruned && !is_greedy {
                continue;
            }

            let starts_word = text.starts_with(' ');
            let mut successor = parent.clone();
            // A word may end in the padding after the clip, but one that starts there is a hallucination.
            if starts_word && span.start + FRAME_DURATION * self.frame >= span.end {
                successor.is_greedy = is_greedy;
                successor.add_log_probability(token_probability.ln());
                self.add_hypothesis(self.get_final_frame(), successor);
                continue;
            }
            successor.cursors = cursors;
            successor.frame_token_count += 1;
            if starts_word {
                let start_node = *word_end_node.get_or_insert_with(|| self.add_word_end_node([parent]));
                successor.score += hotwords.get_boost(parent.cursors) + SEARCH_WORD_BONUS;
                successor.word_candidates = vec![WordCandidate::new(start_node, successor.score)];
            }

            let duration_beam = remaining_beam.min(DURATION_BEAM_FRACTION * beam).max(0.0);
            let duration_threshold = max_duration_probability * (-duration_beam).exp();
            let durations = duration_probabilities
                .iter()
                .enumerate()
                .filter(|(_, probability)| **probability >= duration_threshold);
            let must_advance = token == BLANK || successor.frame_token_count >= MAX_TOKENS_PER_FRAME;
            for (duration, &duration_probability) in durations {
                let frame_step = duration.max(usize::from(must_advance));
                let mut hypothesis = successor.clone();
                hypothesis.add_log_probability((token_probability * duration_probability).ln());
                hypothesis.is_greedy = is_greedy && duration_probability == max_duration_probability;
                if frame_step > 0 {
                    hypothesis.frame_token_count = 0;
                }
                if token != BLANK {
                    hypothesis.push_token(token, text, token_probability, self.frame..self.frame + duration.max(1));
                }
                self.add_hypothesis((self.frame + frame_step).min(self.get_final_frame()), hypothesis);
            }
        }
    }

    fn add_hypothesis(&mut self, frame: usize, hypothesis: Hypothesis) {
        match self.pending[frame].iter_mut().find(|existing| existing.can_recombine(&hypothesis)) {
            Some(existing) => existing.recombine(hypothesis),
            None => self.pending[frame].push(hypothesis),
        }
    }

    /// Adds a lattice node, with a link to it for each word candidate of `hypotheses`. Returns the node.
    fn add_word_end_node<'h>(&mut self, hypotheses: impl IntoIterator<Item = &'h Hypothesis>) -> usize {
        let end_node = self.lattice.get_last_node() + 1;
        let span = &self.request.span;
        for hypothesis in hypotheses {
            let boost = self.request.hotwords.get_boost(hypothesis.cursors);
            for candidate in &hypothesis.word_candidates {
                let start = (span.start + FRAME_DURATION * candidate.frames.start)
                    .min(span.end - FRAME_DURATION)
                    .max(span.start);
                let end =
                    (span.start + FRAME_DURATION * candidate.frames.end).max(start + FRAME_DURATION).min(span.end);
                self.lattice.links.push(Link {
                    from: candidate.start_node,
                    to: end_node,
                    word_index: self.lattice.words.len(),
                    acoustic_score: candidate.acoustic_score,
                    lm_score: boost,
                });
                self.lattice.words.push(Word::new(&candidate.text, start..end, candidate.min_token_probability));
            }
        }
        end_node
    }

    fn into_lattice(mut self) -> Lattice {
        let finished = self.pending.pop().expect("`pending` has an entry for the finished hypotheses");
        self.add_word_end_node(&finished);
        self.lattice
    }
}
