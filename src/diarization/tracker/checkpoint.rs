//! The stored form of a [`SpeakerSnapshot`].
//!
//! A checkpoint is its format version as one byte, and then a `CheckpointRecord`. In format 2 an `ExtensionRecord`
//! follows. A record is its fields in the order of declaration, numbers are little-endian, and a list is a `u32` length
//! and then its items. Increment `FORMAT_VERSION` when a record changes, and when the built-in network is retrained,
//! since old embeddings then mean nothing.

use std::sync::Arc;

use bytes::{Buf, BufMut, TryGetError};

use super::SpeakerSnapshot;
use crate::diarization::SpeakerEmbedding;
use crate::diarization::clustering::{Cluster, TrackSpan};
use crate::diarization::embedding::{BUILTIN_WIDTH, Centroid, ECHO_WIDTH, Feature, ModelIds, VOICE_WIDTH};
use crate::types::{SpeakerId, Time, TrackId, TrackKind};

const FORMAT_VERSION: u8 = 2;
/// The records have only sums, so a restored centroid is taken to consist of phrases of this length.
const TYPICAL_PHRASE_SECONDS: f32 = 2.5;

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("the checkpoint has format version {0}, not 1 to {FORMAT_VERSION}")]
    UnsupportedVersion(u8),
    #[error("the checkpoint is truncated")]
    Truncated(#[from] TryGetError),
    #[error("the checkpoint has {0} bytes after its end")]
    TrailingBytes(usize),
    #[error("the checkpoint has an embedding of size {actual}, not {expected}")]
    EmbeddingSize { actual: usize, expected: usize },
    #[error("the checkpoint has the unknown track kind {0}")]
    UnknownTrackKind(u8),
    #[error("the checkpoint has a number that is not finite")]
    NotFinite,
    #[error("the checkpoint has the label number {label}, above its last label number {last_label}")]
    LabelOutOfRange { label: u32, last_label: u32 },
}

/// A value with a binary encoding.
trait Codec: Sized {
    fn encode(&self, output: &mut Vec<u8>);
    /// Decodes a value from the start of `input`, and advances `input` past it.
    fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError>;
}

/// Defines a struct that is encoded as its fields in order.
macro_rules! define_record {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $field_type:ty),* $(,)? }) => {
        struct $name {
            $($(#[$attribute])* $field: $field_type,)*
        }

        impl Codec for $name {
            fn encode(&self, output: &mut Vec<u8>) {
                $(self.$field.encode(output);)*
            }

            fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError> {
                Ok(Self { $($field: Codec::decode(input)?,)* })
            }
        }
    };
}

define_record!(CheckpointRecord {
    last_label: u32,
    tracks: Vec<TrackRecord>,
    reservations: Vec<ReservationRecord>,
    speakers: Vec<SpeakerRecord>,
});

define_record!(ExtensionRecord {
    /// The pretrained model's id in UTF-8, or nothing.
    model_id: Vec<u8>,
    /// One for each of `CheckpointRecord::speakers`.
    pretrained: Vec<PretrainedRecord>,
});

define_record!(PretrainedRecord { seconds: f32, sum: Vec<f32> });

define_record!(TrackIdRecord { source: u32, index: u32 });

define_record!(TrackRecord { id: TrackIdRecord, kind: u8 });

define_record!(ReservationRecord { track: TrackIdRecord, label: u32 });

define_record!(SpeakerRecord {
    label: u32,
    seconds: f32,
    voice: Vec<f32>,
    /// Empty if the echo is not used.
    echo: Vec<f32>,
    echo_stability: f32,
    track_spans: Vec<TrackSpanRecord>,
});

define_record!(TrackSpanRecord {
    track: TrackIdRecord,
    restart_count: u32,
    kind: u8,
    start_sample: u64,
    end_sample: u64,
});

/// Encodes `snapshot` without its merged tracks, which are directions and so do not outlive a restart.
pub fn encode_snapshot(snapshot: &SpeakerSnapshot) -> Vec<u8> {
    let tracks = snapshot.track_kinds.iter();
    let reservations = snapshot.reserved_labels.iter();
    let record = CheckpointRecord {
        last_label: snapshot.last_label as u32,
        tracks: tracks.map(|(&track, &kind)| TrackRecord { id: track.into(), kind: encode_track_kind(kind) }).collect(),
        reservations: reservations
            .map(|(&track, speaker)| ReservationRecord { track: track.into(), label: speaker.0 as u32 })
            .collect(),
        speakers: snapshot.speakers.iter().map(|(&speaker, cluster)| SpeakerRecord::new(speaker, cluster)).collect(),
    };
    let mut output = vec![FORMAT_VERSION];
    record.encode(&mut output);
    let centroids = snapshot.speakers.values().map(|cluster| &cluster.embedding[Feature::Pretrained]);
    let extension = ExtensionRecord {
        model_id: snapshot.model_ids.pretrained.clone().unwrap_or_default().into(),
        pretrained: centroids
            .map(|centroid| PretrainedRecord { seconds: centroid.seconds, sum: centroid.sum.to_vec() })
            .collect(),
    };
    extension.encode(&mut output);
    output
}

/// The embeddings of a pretrained model other than that of `model_ids` are left out.
pub fn decode_snapshot(mut input: &[u8], model_ids: &Arc<ModelIds>) -> Result<SpeakerSnapshot, CheckpointError> {
    let version = u8::decode(&mut input)?;
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(CheckpointError::UnsupportedVersion(version));
    }
    let CheckpointRecord { last_label, tracks, reservations, speakers } = CheckpointRecord::decode(&mut input)?;
    let mut pretrained = Vec::new();
    if version > 1 {
        let extension = ExtensionRecord::decode(&mut input)?;
        if model_ids.pretrained.as_ref().is_some_and(|id| id.as_bytes() == extension.model_id) {
            pretrained = extension.pretrained;
        }
    }
    if !input.is_empty() {
        return Err(CheckpointError::TrailingBytes(input.len()));
    }
    let decode_label = |label: u32| {
        if label > last_label {
            return Err(CheckpointError::LabelOutOfRange { label, last_label });
        }
        Ok(SpeakerId(label as usize))
    };
    let mut snapshot =
        SpeakerSnapshot { last_label: last_label as usize, model_ids: model_ids.clone(), ..SpeakerSnapshot::default() };
    for track in tracks {
        snapshot.track_kinds.insert(track.id.into(), decode_track_kind(track.kind)?);
    }
    for reservation in reservations {
        snapshot.reserved_labels.insert(reservation.track.into(), decode_label(reservation.label)?);
    }
    let mut pretrained = pretrained.into_iter();
    for speaker in speakers {
        let label = decode_label(speaker.label)?;
        let mut cluster = speaker.into_cluster()?;
        if let Some(PretrainedRecord { seconds, sum }) = pretrained.next() {
            cluster.embedding[Feature::Pretrained] = restore_centroid(Feature::Pretrained, &sum, seconds);
        }
        Arc::make_mut(&mut snapshot.speakers).insert(label, cluster);
    }
    Ok(snapshot)
}

fn restore_centroid(feature: Feature, sum: &[f32], seconds: f32) -> Centroid {
    if sum.is_empty() || seconds <= 0.0 {
        return Centroid::default();
    }
    let sum = ndarray::Array1::from(sum.to_vec());
    let phrase_seconds = seconds.min(TYPICAL_PHRASE_SECONDS);
    let cross_product = sum.dot(&sum) - seconds * (phrase_seconds + feature.get_noise_seconds());
    Centroid { sum, seconds, squared_seconds: seconds * phrase_seconds, cross_product }
}

impl SpeakerRecord {
    fn new(speaker: SpeakerId, cluster: &Cluster) -> Self {
        let mut voice =
            [Feature::Voice, Feature::Position].map(|feature| cluster.embedding[feature].sum.to_vec()).concat();
        voice.resize(VOICE_WIDTH, 0.0);
        Self {
            label: speaker.0 as u32,
            seconds: cluster.embedding.seconds(),
            voice,
            echo: cluster.embedding[Feature::Echo].sum.to_vec(),
            echo_stability: cluster.embedding.echo_stability,
            track_spans: cluster.track_spans.iter().map(TrackSpanRecord::new).collect(),
        }
    }

    fn into_cluster(self) -> Result<Cluster, CheckpointError> {
        if self.voice.len() != VOICE_WIDTH {
            return Err(CheckpointError::EmbeddingSize { actual: self.voice.len(), expected: VOICE_WIDTH });
        }
        if !self.echo.is_empty() && self.echo.len() != ECHO_WIDTH {
            return Err(CheckpointError::EmbeddingSize { actual: self.echo.len(), expected: ECHO_WIDTH });
        }
        let (voice, position) = self.voice.split_at(BUILTIN_WIDTH);
        let mut embedding = SpeakerEmbedding::default();
        embedding.echo_stability = self.echo_stability;
        embedding.echo_stability_seconds = if self.echo.is_empty() { 0.0 } else { self.seconds };
        for (feature, sum) in [(Feature::Voice, voice), (Feature::Position, position), (Feature::Echo, &self.echo)] {
            embedding[feature] = restore_centroid(feature, sum, self.seconds);
        }
        let track_spans =
            self.track_spans.into_iter().map(TrackSpanRecord::into_track_span).collect::<Result<_, _>>()?;
        Ok(Cluster { embedding, track_spans, qualifying_seconds: self.seconds, is_confirmed: false })
    }
}

impl TrackSpanRecord {
    fn new(track_span: &TrackSpan) -> Self {
        Self {
            track: track_span.track.into(),
            restart_count: track_span.restart_count,
            kind: encode_track_kind(track_span.kind),
            start_sample: track_span.span.start.samples() as u64,
            end_sample: track_span.span.end.samples() as u64,
        }
    }

    fn into_track_span(self) -> Result<TrackSpan, CheckpointError> {
        Ok(TrackSpan {
            track: self.track.into(),
            restart_count: self.restart_count,
            kind: decode_track_kind(self.kind)?,
            span: Time::from_samples(self.start_sample as usize)..Time::from_samples(self.end_sample as usize),
        })
    }
}

impl From<TrackId> for TrackIdRecord {
    fn from(track: TrackId) -> Self {
        Self { source: track.source as u32, index: track.index as u32 }
    }
}

impl From<TrackIdRecord> for TrackId {
    fn from(record: TrackIdRecord) -> Self {
        Self { source: record.source as usize, index: record.index as usize }
    }
}

fn encode_track_kind(kind: TrackKind) -> u8 {
    match kind {
        TrackKind::Shared => 0,
        TrackKind::Spatial => 1,
        TrackKind::Headset => 2,
    }
}

fn decode_track_kind(code: u8) -> Result<TrackKind, CheckpointError> {
    match code {
        0 => Ok(TrackKind::Shared),
        1 => Ok(TrackKind::Spatial),
        2 => Ok(TrackKind::Headset),
        _ => Err(CheckpointError::UnknownTrackKind(code)),
    }
}

impl Codec for u8 {
    fn encode(&self, output: &mut Vec<u8>) {
        output.put_u8(*self);
    }

    fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError> {
        Ok(input.try_get_u8()?)
    }
}

impl Codec for u32 {
    fn encode(&self, output: &mut Vec<u8>) {
        output.put_u32_le(*self);
    }

    fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError> {
        Ok(input.try_get_u32_le()?)
    }
}

impl Codec for u64 {
    fn encode(&self, output: &mut Vec<u8>) {
        output.put_u64_le(*self);
    }

    fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError> {
        Ok(input.try_get_u64_le()?)
    }
}

impl Codec for f32 {
    fn encode(&self, output: &mut Vec<u8>) {
        output.put_f32_le(*self);
    }

    fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError> {
        let value = input.try_get_f32_le()?;
        if value.is_finite() { Ok(value) } else { Err(CheckpointError::NotFinite) }
    }
}

impl<T: Codec> Codec for Vec<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.len() as u32).encode(output);
        for item in self {
            item.encode(output);
        }
    }

    fn decode(input: &mut &[u8]) -> Result<Self, CheckpointError> {
        // The length is not trusted for an allocation: a damaged one fails when `input` runs out.
        let length = u32::decode(input)?;
        let mut items = Vec::new();
        for _ in 0..length {
            items.push(T::decode(input)?);
        }
        Ok(items)
    }
}
