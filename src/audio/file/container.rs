//! Decodes every format but uncompressed WAV with Symphonia's demuxers, and keeps the audio aligned to the timestamps.

use std::io;

use symphonia::core::errors::Error as SymphoniaError;
use symphonia::core::formats::{FormatReader, TrackType, well_known::FORMAT_ID_MKV};
use symphonia::core::io::{MediaSource, MediaSourceStream};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, TimeBase};

use super::codec::{Codec, get_declared_format, get_default_encoder_delay};
use super::decoder::{DecodeError, DecodeStatus, Decoder, validate_format};
use super::peek_reader::PeekReader;
use super::skipped_time::SkippedTimeEstimator;
use crate::audio::AudioFormat;

/// Timestamps that run ahead of the audio by less than this are jitter.
const MIN_GAP_SECONDS: f64 = 0.06;
/// A timestamp jump of this size or more is a discontinuity, and is not filled with silence.
const MAX_GAP_SECONDS: f64 = 3600.0;
/// A file that is shorter than its declared duration by more than this is truncated.
const DURATION_TOLERANCE_SECONDS: f64 = 0.25;
/// After this many consecutive errors, a demuxer is assumed to be unable to resynchronize.
const MAX_DEMUX_RETRIES: usize = 10_000;
const MATROSKA_MAGIC: &[u8] = b"\x1a\x45\xdf\xa3";
const AIFF_MAGIC: &[u8] = b"FORM";

pub struct ContainerDecoder {
    demuxer: Box<dyn FormatReader>,
    track: AudioTrack,
    format: AudioFormat,
    /// The first packet is decoded on opening, because only it gives the format for certain.
    first_block: Option<(DecodeStatus, Vec<f32>)>,
    /// Set only for elementary streams, which have no timestamps.
    skipped_time: Option<SkippedTimeEstimator>,
    is_seekable: bool,
    /// The latest end of a packet of another track, in timestamp ticks.
    other_tracks_end_ticks: f64,
}

struct AudioTrack {
    id: u32,
    codec: Codec,
    declared_format: Option<AudioFormat>,
    declared_seconds: Option<f64>,
    seconds_per_tick: f64,
    encoder_delay_frames: usize,
    /// The frames of the encoder delay that are still to be dropped.
    remaining_delay_frames: usize,
    /// The end of the audio so far, on the clock of the timestamps.
    end_seconds: Option<f64>,
}

fn to_seconds(time_base: Option<TimeBase>, duration: Option<Duration>) -> Option<f64> {
    Some(duration?.get() as f64 * f64::from(time_base?.numer.get()) / f64::from(time_base?.denom.get()))
}

/// Returns whether `demuxer` reads MP3 or AAC frames with no container around them.
fn is_elementary_stream(demuxer: &dyn FormatReader) -> bool {
    ["mp3", "aac"].contains(&demuxer.format_info().short_name)
}

impl AudioTrack {
    fn from_demuxer(demuxer: &dyn FormatReader) -> Result<Self, DecodeError> {
        let (track, params) = demuxer
            .default_track(TrackType::Audio)
            .and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)))
            .ok_or_else(|| DecodeError::other("it has no sound in a known codec"))?;
        // Without an encoder's tag, the duration of an elementary stream is estimated from its first packets.
        let is_duration_estimated = is_elementary_stream(demuxer) && track.delay.is_none();
        Ok(Self {
            id: track.id,
            codec: Codec::new(params)?,
            declared_format: get_declared_format(params),
            declared_seconds: if is_duration_estimated { None } else { to_seconds(track.time_base, track.duration) },
            seconds_per_tick: to_seconds(track.time_base, Some(Duration::new(1))).unwrap_or(0.0),
            encoder_delay_frames: track.delay.map_or_else(|| get_default_encoder_delay(params), |delay| delay as usize),
            remaining_delay_frames: 0,
            end_seconds: None,
        })
    }
}

impl ContainerDecoder {
    pub fn new(mut reader: PeekReader) -> Result<Self, DecodeError> {
        let is_seekable = reader.is_seekable();
        // If they can seek, these demuxers read the end of the file first, and reject a truncated file.
        reader.is_seeking_disabled = matches!(reader.peek(4)?.get(..4), Some(MATROSKA_MAGIC | AIFF_MAGIC));
        let skipped_time = SkippedTimeEstimator::new(&reader);
        let stream = MediaSourceStream::new(Box::new(reader), Default::default());
        let probe = symphonia::default::get_probe();
        let demuxer = match probe.probe(&Default::default(), stream, Default::default(), Default::default()) {
            Err(SymphoniaError::Unsupported(cause)) if cause.contains("missing moov") => {
                return Err(if is_seekable {
                    DecodeError::other("it is cut off before its MP4 index")
                } else {
                    DecodeError::SeekRequired
                });
            }
            result => result?,
        };
        let mut decoder = Self {
            track: AudioTrack::from_demuxer(&*demuxer)?,
            skipped_time: is_elementary_stream(&*demuxer).then_some(skipped_time),
            demuxer,
            format: AudioFormat { sample_rate: 0, channel_count: 0 },
            first_block: None,
            is_seekable,
            other_tracks_end_ticks: 0.0,
        };
        let mut samples = Vec::new();
        let (status, format) = decoder.decode_next_packet(&mut samples)?;
        let format = format.or(decoder.track.declared_format).ok_or_else(|| DecodeError::other("it holds no audio"))?;
        decoder.format = validate_format(format)?;
        decoder.first_block = Some((status, samples));
        Ok(decoder)
    }

    /// Decodes the next packet of the audio track into `samples`, and returns its format too, except at the end.
    /// Corrupt data is skipped if a valid packet follows it, and is an error otherwise.
    fn decode_next_packet(
        &mut self,
        samples: &mut Vec<f32>,
    ) -> Result<(DecodeStatus, Option<AudioFormat>), DecodeError> {
        let mut first_error = None;
        let mut retry_count = 0;
        let end_status = loop {
            match self.demuxer.next_packet() {
                Ok(Some(packet)) if packet.track_id != self.track.id => {
                    let end_ticks = packet.pts.get() as f64 + packet.dur.get() as f64;
                    self.other_tracks_end_ticks = self.other_tracks_end_ticks.max(end_ticks);
                }
                Ok(Some(packet)) => match self.track.codec.decode_packet(&packet, samples).and_then(validate_format) {
                    Ok(format) => {
                        let status = self.align_packet(&packet, format, first_error.is_some(), samples);
                        return Ok((status, Some(format)));
                    }
                    Err(error) => {
                        first_error.get_or_insert(error);
                    }
                },
                Ok(None) => {
                    let missing_seconds =
                        self.track.declared_seconds.unwrap_or(0.0) - self.track.end_seconds.unwrap_or(0.0);
                    let is_truncated = missing_seconds > DURATION_TOLERANCE_SECONDS;
                    break if is_truncated { DecodeStatus::Truncated } else { DecodeStatus::End };
                }
                Err(SymphoniaError::IoError(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                    break self.classify_unexpected_eof();
                }
                // The next stream of a chained Ogg file starts.
                Err(SymphoniaError::ResetRequired) => self.track = AudioTrack::from_demuxer(&*self.demuxer)?,
                Err(cause @ SymphoniaError::DecodeError(_)) if retry_count < MAX_DEMUX_RETRIES => {
                    retry_count += 1;
                    first_error.get_or_insert(cause.into());
                }
                Err(cause) => return Err(first_error.unwrap_or(cause.into())),
            }
        };
        samples.clear();
        match first_error {
            Some(error) => Err(error),
            None => Ok((end_status, None)),
        }
    }

    /// Decides whether the file is truncated. Matroska, read as a stream, reports this error for a complete file too.
    fn classify_unexpected_eof(&self) -> DecodeStatus {
        if self.demuxer.format_info().format != FORMAT_ID_MKV {
            return DecodeStatus::Truncated;
        }
        let other_tracks_end_seconds = self.other_tracks_end_ticks * self.track.seconds_per_tick;
        let end_seconds = self.track.end_seconds.unwrap_or(0.0).max(other_tracks_end_seconds);
        match self.duration_seconds() {
            Some(declared) if declared - end_seconds > DURATION_TOLERANCE_SECONDS => DecodeStatus::Truncated,
            None if self.is_seekable => DecodeStatus::UnverifiedEnd,
            _ => DecodeStatus::End,
        }
    }

    /// Drops the encoder delay from `samples`, which are the frames of `packet`, and reports any gap before them.
    fn align_packet(
        &mut self,
        packet: &Packet,
        format: AudioFormat,
        follows_error: bool,
        samples: &mut Vec<f32>,
    ) -> DecodeStatus {
        let track = &mut self.track;
        let sample_rate = f64::from(format.sample_rate);
        let start_seconds = packet.pts.get() as f64 * track.seconds_per_tick;
        let frame_count = samples.len() / format.channel_count;
        // Some containers give their packets no duration.
        let packet_seconds = frame_count as f64 / sample_rate;
        let skipped_seconds =
            self.skipped_time.as_mut().map(|estimator| estimator.estimate_seconds_before(packet, packet_seconds));

        let is_first_packet = track.end_seconds.is_none();
        if is_first_packet {
            track.remaining_delay_frames = if start_seconds < 0.0 {
                (-start_seconds * sample_rate).round() as usize
            } else {
                track.encoder_delay_frames
            };
        }
        let has_video = self.demuxer.tracks().len() > 1;
        let gap_seconds = match track.end_seconds {
            Some(end_seconds) => skipped_seconds.unwrap_or(start_seconds - end_seconds),
            None if has_video || follows_error => start_seconds,
            // An audio-only file may be cut from the middle of a stream, so its first timestamp is its origin.
            None => 0.0,
        };
        let is_gap =
            gap_seconds < MAX_GAP_SECONDS && (gap_seconds >= MIN_GAP_SECONDS || (follows_error && gap_seconds > 0.0));
        // The clock follows a discontinuity too, or every later gap would be measured from before it.
        let is_jump = is_gap || gap_seconds.abs() >= MAX_GAP_SECONDS;
        let aligned_start = match track.end_seconds {
            Some(end_seconds) if is_jump => end_seconds + gap_seconds,
            Some(end_seconds) => end_seconds,
            None => start_seconds,
        };
        track.end_seconds = Some(aligned_start + packet_seconds);

        let dropped_frames = track.remaining_delay_frames.min(frame_count);
        track.remaining_delay_frames -= dropped_frames;
        samples.drain(..dropped_frames * format.channel_count);

        if !is_gap {
            return DecodeStatus::Audio;
        }
        let gap_frames = (gap_seconds * sample_rate).round() as usize;
        if is_first_packet {
            DecodeStatus::AudioAfterStartOffset(gap_frames)
        } else {
            DecodeStatus::AudioAfterGap(gap_frames)
        }
    }
}

impl Decoder for ContainerDecoder {
    fn format(&self) -> AudioFormat {
        self.format
    }

    fn duration_seconds(&self) -> Option<f64> {
        let media = self.demuxer.media_info();
        let declared = [self.track.declared_seconds, to_seconds(media.time_base, media.duration)];
        declared.into_iter().flatten().find(|&seconds| seconds > 0.0)
    }

    fn decode_block(&mut self, samples: &mut Vec<f32>) -> Result<DecodeStatus, DecodeError> {
        if let Some((status, first_samples)) = self.first_block.take() {
            *samples = first_samples;
            return Ok(status);
        }
        match self.decode_next_packet(samples)? {
            (_, Some(format)) if format != self.format => Err(DecodeError::other(format!("it changes to {format}"))),
            (status, _) => Ok(status),
        }
    }
}
