//! Decodes a container's packets with Symphonia's codecs, or with `opus-pure` for Opus, which Symphonia lacks.

use opus_pure::{MAX_PACKET_SAMPLES, OpusMSDecoder};
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP3, CODEC_ID_OPUS};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;

use super::decoder::{DecodeError, validate_format};
use crate::audio::AudioFormat;

const OPUS_SAMPLE_RATE: u32 = 48_000;
/// For 1 to 8 channels: the Opus channel index of each channel in WAV order.
const OPUS_CHANNEL_MAPS: [&[usize]; 8] = [
    &[0],
    &[0, 1],
    &[0, 2, 1],
    &[0, 1, 2, 3],
    &[0, 2, 1, 3, 4],
    &[0, 2, 1, 5, 3, 4],
    &[0, 2, 1, 6, 5, 3, 4],
    &[0, 2, 1, 7, 5, 6, 3, 4],
];
/// The offset of the channel mapping family in the Opus header. Families above 1 need a mapping table, which the
/// decoder does not accept.
const OPUS_MAPPING_FAMILY_OFFSET: usize = 18;

pub enum Codec {
    Symphonia(Box<dyn AudioDecoder>),
    Opus { decoder: OpusMSDecoder, buffer: Vec<f32> },
}

/// Returns the format that the container declares, if it does.
pub fn get_declared_format(params: &AudioCodecParameters) -> Option<AudioFormat> {
    let decoded_rate = if params.codec == CODEC_ID_OPUS { OPUS_SAMPLE_RATE } else { params.sample_rate? };
    Some(AudioFormat { sample_rate: decoded_rate, channel_count: params.channels.as_ref()?.count() })
}

/// Returns the encoder delay of the common encoders, in frames, for a container that declares none.
pub fn get_default_encoder_delay(params: &AudioCodecParameters) -> usize {
    match params.codec {
        CODEC_ID_AAC => 1024,
        CODEC_ID_MP3 => 1105,
        CODEC_ID_OPUS => 312,
        _ => 0,
    }
}

impl Codec {
    pub fn new(params: &AudioCodecParameters) -> Result<Self, DecodeError> {
        let format = get_declared_format(params).map(validate_format).transpose()?;
        if params.codec != CODEC_ID_OPUS {
            // Gapless decoding would also trim the end, to a length that for some MP3 files is only an estimate.
            let options = AudioDecoderOptions::default().gapless(false);
            return Ok(Self::Symphonia(symphonia::default::get_codecs().make_audio_decoder(params, &options)?));
        }
        let channel_count = format.ok_or_else(|| DecodeError::other("Opus with no channel count"))?.channel_count;
        let header = params.extra_data.as_ref();
        let mapping_family = header.and_then(|header| header.get(OPUS_MAPPING_FAMILY_OFFSET).copied()).unwrap_or(0);
        let decoder =
            OpusMSDecoder::new(OPUS_SAMPLE_RATE as i32, channel_count, mapping_family).map_err(DecodeError::other)?;
        Ok(Self::Opus { decoder, buffer: vec![0.0; MAX_PACKET_SAMPLES * channel_count] })
    }

    /// Replaces `samples` with the interleaved frames of `packet`, and returns their format.
    pub fn decode_packet(&mut self, packet: &Packet, samples: &mut Vec<f32>) -> Result<AudioFormat, DecodeError> {
        match self {
            Self::Symphonia(decoder) => {
                let decoded = decoder.decode(packet)?;
                decoded.copy_to_vec_interleaved(samples);
                Ok(AudioFormat { sample_rate: decoded.spec().rate(), channel_count: decoded.spec().channels().count() })
            }
            Self::Opus { decoder, buffer } => {
                // For an empty packet the decoder would synthesize 120 ms of packet loss concealment.
                let frame_count = if packet.data.is_empty() {
                    0
                } else {
                    decoder.decode(&packet.data, MAX_PACKET_SAMPLES, buffer).map_err(DecodeError::other)?
                };
                let channel_map = OPUS_CHANNEL_MAPS[decoder.channels() - 1];
                let frames = buffer.chunks_exact(channel_map.len()).take(frame_count);
                samples.clear();
                samples.extend(frames.flat_map(|frame| channel_map.iter().map(|&channel| frame[channel])));
                Ok(AudioFormat { sample_rate: OPUS_SAMPLE_RATE, channel_count: channel_map.len() })
            }
        }
    }
}
