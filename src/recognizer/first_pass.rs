//! The open turns of all streams of one class. Decodes their partials and finals in batches, and labels them.

use std::cmp::Reverse;
use std::sync::Arc;

use ndarray::Array2;

use super::isolation::run_isolated;
use super::stream::Stream;
use super::{Engine, Hypothesis, StreamEvent};
use crate::asr::decode::{Clip, DecodeMode, DecodeRequest, DecodeResult};
use crate::asr::first_pass::{FirstPassSettings, OpenTurn, PartialHypothesis};
use crate::diarization::{FrameEmbeddings, SpeakerEmbedding, has_recent_speaker_change};
use crate::frontend::FirstPassEncoding;
use crate::nn::Compute;
use crate::threads::catch_panic;
use crate::types::{SpeakerId, Time, TrackId, TrackKind, Turn, TurnEvent, TurnId, Word};

/// The audio in one round of partials, for each thread. More would keep the finals waiting.
const ROUND_DURATION: Time = Time::from_millis(4000);
/// How much of the end of an open turn is embedded, for its label and to find a change of speaker.
const EMBEDDED_DURATION: Time = Time::from_millis(6000);

pub struct FirstPass {
    settings: FirstPassSettings,
    turns: Vec<LiveTurn>,
    streams: Vec<StreamState>,
}

struct StreamState {
    stream: Arc<Stream>,
    /// The tracks that have been given a label before the second pass has added them.
    pending_tracks: Vec<TrackId>,
    /// The encodings of the finals whose segment has not come yet, each with the id of its front-end turn.
    encodings: Vec<(TurnId, FirstPassEncoding)>,
}

/// One line of the captions while it is being spoken: the part of a front-end turn since the last change of speaker.
struct LiveTurn {
    stream: Arc<Stream>,
    front_end_turn: TurnId,
    asr: OpenTurn,
    /// The end of the audio that was decoded for the final, and the result, which is `None` after a panic.
    final_result: Option<(Time, Option<FinalResult>)>,
    /// The label so far, and the duration of the audio that it was chosen from.
    speaker: Option<(SpeakerId, Time)>,
}

struct FinalResult {
    words: Vec<Word>,
    encoding: Array2<f32>,
    embeddings: Option<FrameEmbeddings>,
}

impl LiveTurn {
    fn new(stream: Arc<Stream>, front_end_turn: TurnId, mut asr: OpenTurn) -> Self {
        if !stream.options.emits_partials {
            asr.disable_partials();
        }
        Self { stream, front_end_turn, asr, final_result: None, speaker: None }
    }

    fn id(&self) -> TurnId {
        TurnId { start: self.asr.start, ..self.front_end_turn }
    }

    fn get_track_kind(&self) -> Option<TrackKind> {
        self.stream.feedback.load().speakers.get_track_kind(self.front_end_turn.track)
    }

    /// Returns the audio for the final, unless that has been decoded.
    fn get_undecoded_final_clip(&self) -> Option<Clip<'_>> {
        let decoded_end = self.final_result.as_ref().map(|(end, _)| *end);
        self.asr.get_final_clip().filter(|clip| decoded_end != Some(clip.end()))
    }

    fn extract_embeddings(&self, compute: Compute, engine: &Engine, clip: Clip) -> Option<FrameEmbeddings> {
        let track_kind = self.get_track_kind().unwrap_or_default();
        let is_needed = self.stream.options.speakers.voices && track_kind != TrackKind::Headset;
        is_needed.then(|| engine.diarizer.extract_frames(compute, clip, self.front_end_turn.track, track_kind))
    }

    /// Returns the label. It is chosen again only each time the audio has doubled, so that it does not flicker.
    fn update_speaker(&mut self, embeddings: Option<&FrameEmbeddings>, pending_tracks: &mut Vec<TrackId>) -> SpeakerId {
        let duration = self.asr.end() - self.asr.start;
        if let Some((speaker, chosen_at)) = self.speaker
            && !self.asr.is_closed
            && duration < chosen_at * 2
        {
            return speaker;
        }
        let embedding =
            embeddings.map_or_else(SpeakerEmbedding::default, |frames| frames.pool([frames.start..frames.end()]));
        let speakers = &self.stream.feedback.load().speakers;
        let speaker = speakers.guess_speaker(pending_tracks, self.front_end_turn.track, self.asr.end(), embedding);
        self.speaker = Some((speaker, duration));
        speaker
    }

    /// Closes the turn if another speaker has taken over on a shared microphone, and returns that speaker's turn.
    fn split_at_speaker_change(&mut self, embeddings: &FrameEmbeddings) -> Option<Self> {
        if self.get_track_kind() != Some(TrackKind::Shared) {
            return None;
        }
        let time = self.asr.find_split_point().filter(|_| has_recent_speaker_change(embeddings))?;
        Some(Self::new(self.stream.clone(), self.front_end_turn, self.asr.split_off(time)))
    }
}

/// Decodes each clip with the context of its turn's stream, in one encoder batch. Returns what `inspect` takes from
/// each result, and the result's words.
fn decode_clips<T>(
    compute: Compute,
    engine: &Engine,
    mode: DecodeMode,
    clips: &[(&LiveTurn, Clip)],
    inspect: fn(&DecodeResult) -> T,
) -> Vec<(T, Vec<Word>)> {
    let contexts: Vec<_> = clips.iter().map(|(turn, _)| turn.stream.get_context()).collect();
    let requests: Vec<_> = clips
        .iter()
        .zip(&contexts)
        .map(|((_, clip), context)| DecodeRequest { clip: *clip, encoding: None, context })
        .collect();
    let results = engine.decoder.decode_batch(compute, mode, &requests);
    let mut decoded = Vec::new();
    for ((result, context), (turn, _)) in results.into_iter().zip(&contexts).zip(clips) {
        let language = turn.stream.feedback.load().language;
        decoded.push((inspect(&result), engine.decoder.select_words(compute, result, context, language)));
    }
    decoded
}

fn decode_finals(compute: Compute, engine: &Engine, clips: &[(&LiveTurn, Clip)]) -> Vec<FinalResult> {
    let decoded = decode_clips(compute, engine, DecodeMode::Final, clips, |result| result.encoding().clone());
    let mut results = Vec::new();
    for ((encoding, words), (turn, clip)) in decoded.into_iter().zip(clips) {
        results.push(FinalResult { words, encoding, embeddings: turn.extract_embeddings(compute, engine, *clip) });
    }
    results
}

fn decode_partials(
    compute: Compute,
    engine: &Engine,
    turns: &[&LiveTurn],
) -> Vec<(PartialHypothesis, Option<FrameEmbeddings>)> {
    let mut clips = Vec::new();
    for &turn in turns {
        clips.push((turn, turn.asr.get_window()));
        clips.extend(turn.asr.get_tail().map(|tail| (turn, tail)));
    }
    let mut decoded = decode_clips(compute, engine, DecodeMode::Partial, &clips, |_| ()).into_iter();
    let mut take_words = || decoded.next().expect("there is one result for each clip").1;
    let mut results = Vec::new();
    for turn in turns {
        let window = take_words();
        let tail = if turn.asr.get_tail().is_some() { take_words() } else { Vec::new() };
        let recent_audio = turn.asr.get_audio_from(turn.asr.end() - EMBEDDED_DURATION);
        results.push((PartialHypothesis { window, tail }, turn.extract_embeddings(compute, engine, recent_audio)));
    }
    results
}

/// Returns the state of `stream`, and creates it if there is none.
fn get_stream_state<'a>(states: &'a mut Vec<StreamState>, stream: &Arc<Stream>) -> &'a mut StreamState {
    match states.iter().position(|state| Arc::ptr_eq(&state.stream, stream)) {
        Some(index) => &mut states[index],
        None => {
            states.push_mut(StreamState { stream: stream.clone(), pending_tracks: Vec::new(), encodings: Vec::new() })
        }
    }
}

impl FirstPass {
    pub fn new(settings: FirstPassSettings) -> Self {
        Self { settings, turns: Vec::new(), streams: Vec::new() }
    }

    pub fn push_turn_event(&mut self, stream: Arc<Stream>, event: TurnEvent) {
        let (TurnEvent::AudioAppended { id, .. } | TurnEvent::Closed(Turn { id, .. })) = event else { return };
        let index = self.turns.iter().rposition(|turn| turn.front_end_turn == id && Arc::ptr_eq(&turn.stream, &stream));
        let turn = match index {
            Some(index) => &mut self.turns[index],
            None => self.turns.push_mut(LiveTurn::new(stream, id, OpenTurn::new(id.start))),
        };
        match event {
            TurnEvent::AudioAppended { samples, predicted_end, .. } => {
                turn.asr.append_audio(&samples, predicted_end, &self.settings);
            }
            TurnEvent::Closed(Turn { end, .. }) => turn.asr.close(end),
            TurnEvent::Notice(_) => {}
        }
    }

    pub fn withdraw_turn(&mut self, stream: &Arc<Stream>, id: TurnId) {
        self.turns.retain(|turn| turn.front_end_turn != id || !Arc::ptr_eq(&turn.stream, stream));
        self.take_encodings(stream, &[Turn { id, end: id.start }]);
    }

    /// Closes the turns of a source whose front end has been reset, and so will not close them.
    pub fn close_turns(&mut self, stream: &Arc<Stream>, source: usize) {
        for turn in &mut self.turns {
            if Arc::ptr_eq(&turn.stream, stream) && turn.front_end_turn.track.source == source {
                turn.asr.close(turn.asr.end());
            }
        }
    }

    pub fn remove_stream(&mut self, stream: &Arc<Stream>) {
        self.turns.retain(|turn| !Arc::ptr_eq(&turn.stream, stream));
        self.streams.retain(|state| !Arc::ptr_eq(&state.stream, stream));
    }

    /// Removes and returns the encodings of the finals of `turns`, so that the second pass need not repeat them.
    pub fn take_encodings(&mut self, stream: &Arc<Stream>, turns: &[Turn]) -> Vec<FirstPassEncoding> {
        let encodings = &mut get_stream_state(&mut self.streams, stream).encodings;
        encodings
            .extract_if(.., |(id, _)| turns.iter().any(|turn| turn.id == *id))
            .map(|(_, encoding)| encoding)
            .collect()
    }

    /// Returns the stream of each open turn.
    pub fn get_active_streams(&self) -> Vec<Arc<Stream>> {
        self.turns.iter().map(|turn| turn.stream.clone()).collect()
    }

    /// Returns the lag of the partial that has been due the longest.
    pub fn get_max_lag(&self) -> Time {
        self.turns.iter().map(|turn| turn.asr.get_lag()).max().unwrap_or_default()
    }

    pub fn has_due_finals(&self) -> bool {
        self.turns.iter().any(|turn| turn.asr.is_closed || turn.get_undecoded_final_clip().is_some())
    }

    pub fn has_due_partials(&self) -> bool {
        self.turns.iter().any(|turn| turn.asr.is_partial_due(&self.settings))
    }

    /// Decodes every turn that has closed or is about to, and emits the finals of those that have closed.
    pub fn run_finals(&mut self, compute: Compute, engine: &Engine) {
        let mut ending_turns: Vec<&mut LiveTurn> =
            self.turns.iter_mut().filter(|turn| turn.get_undecoded_final_clip().is_some()).collect();
        let clips: Vec<_> =
            ending_turns.iter().filter_map(|turn| Some((&**turn, turn.get_undecoded_final_clip()?))).collect();
        let clip_ends: Vec<Time> = clips.iter().map(|(_, clip)| clip.end()).collect();
        let results = run_isolated(&clips, |clips| decode_finals(compute, engine, clips));
        for (turn, final_result) in ending_turns.iter_mut().zip(clip_ends.into_iter().zip(results)) {
            turn.final_result = Some(final_result);
        }

        for mut turn in self.turns.extract_if(.., |turn| turn.asr.is_closed) {
            let Some((_, Some(result))) = turn.final_result.take() else {
                turn.stream.emit(StreamEvent::Fault);
                continue;
            };
            let state = get_stream_state(&mut self.streams, &turn.stream);
            let words = turn.asr.caption.finish(&result.words, turn.asr.end());
            let speaker = turn.update_speaker(result.embeddings.as_ref(), &mut state.pending_tracks);
            turn.stream.emit(StreamEvent::Final(Hypothesis { turn: turn.id(), speaker, words }));
            let encoding =
                FirstPassEncoding { start: turn.asr.start, audio: turn.asr.audio, encoding: result.encoding };
            state.encodings.push((turn.front_end_turn, encoding));
        }
    }

    /// Decodes and emits one round of partials, for the due turns that have grown the most.
    pub fn run_partials(&mut self, compute: Compute, engine: &Engine) {
        let mut due_turns: Vec<&mut LiveTurn> =
            self.turns.iter_mut().filter(|turn| turn.asr.is_partial_due(&self.settings)).collect();
        due_turns.sort_by_key(|turn| Reverse(turn.asr.get_undecoded_duration()));
        let mut remaining_audio = ROUND_DURATION * engine.pool.thread_count();
        due_turns.retain(|turn| {
            let fits = remaining_audio > Time::ZERO;
            let window = turn.asr.get_window();
            remaining_audio = remaining_audio - (window.end() - window.start);
            fits
        });
        let shared_turns: Vec<&LiveTurn> = due_turns.iter().map(|turn| &**turn).collect();
        let results = run_isolated(&shared_turns, |turns| decode_partials(compute, engine, turns));

        let mut new_turns = Vec::new();
        for (turn, result) in due_turns.into_iter().zip(results) {
            let pending_tracks = &mut get_stream_state(&mut self.streams, &turn.stream).pending_tracks;
            let emit_partial = |(hypothesis, embeddings): (PartialHypothesis, Option<FrameEmbeddings>)| {
                if turn.asr.update_caption(hypothesis, &self.settings) {
                    let speaker = turn.update_speaker(embeddings.as_ref(), pending_tracks);
                    let words = turn.asr.caption.words().to_vec();
                    turn.stream.emit(StreamEvent::Partial(Hypothesis { turn: turn.id(), speaker, words }));
                }
                new_turns.extend(embeddings.and_then(|embeddings| turn.split_at_speaker_change(&embeddings)));
            };
            if catch_panic(|| result.map(emit_partial)).flatten().is_none() {
                turn.asr.disable_partials();
                turn.stream.emit(StreamEvent::Fault);
            }
        }
        self.turns.extend(new_turns);
    }
}
