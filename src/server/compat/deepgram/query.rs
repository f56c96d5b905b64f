//! The query parameters of Deepgram's `/v1/listen`. Unknown ones are ignored.

use std::str::FromStr;

use crate::asr::decode::Language;
use crate::audio::{AudioFormat, MAX_CHANNELS, RawEncoding, SUPPORTED_SAMPLE_RATES, create_wav_header};
use crate::server::compat::parse_language_tag;
use crate::server::errors::{ApiError, ApiResult};
use crate::service::JobOptions;
use crate::types::Time;

/// Deepgram's own default is far shorter, and would end a turn inside a word.
const MIN_ENDPOINTING_MS: u32 = 200;

/// The names and values of the parameters, in order. A name may be repeated.
pub struct ListenQuery(pub Vec<(String, String)>);

impl ListenQuery {
    pub fn get_values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn contains(&self, name: &str) -> bool {
        self.get_values(name).next().is_some()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get_values(name).any(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Returns whether `name` is explicitly `false`. A missing parameter is neither true nor false.
    pub fn is_false(&self, name: &str) -> bool {
        self.get_values(name).any(|value| value.eq_ignore_ascii_case("false"))
    }

    /// Parses the last value of `name`.
    fn parse_integer<T: FromStr>(&self, name: &str) -> ApiResult<Option<T>> {
        let Some(value) = self.get_values(name).last() else { return Ok(None) };
        value.parse().map(Some).map_err(|_| ApiError::bad_request(format!("{name} must be a whole number")))
    }

    pub fn parse_language(&self) -> ApiResult<Option<Language>> {
        parse_language_tag(self.get_values("language").last().unwrap_or_default())
    }

    pub fn requests_diarization(&self) -> bool {
        self.is_true("diarize") || self.contains("diarize_model")
    }

    pub fn to_job_options(&self) -> ApiResult<JobOptions> {
        if self.contains("callback") {
            return Err(ApiError::bad_request("callback is not supported: this server contacts no other"));
        }
        // `endpointing` is a boolean or a number of milliseconds.
        let is_boolean = self.is_true("endpointing") || self.is_false("endpointing");
        let endpointing_ms: Option<u32> = if is_boolean { None } else { self.parse_integer("endpointing")? };
        // A keyword may end in its boost, as in `Siobhán:2`.
        let keywords =
            self.get_values("keywords").map(|keyword| keyword.rsplit_once(':').map_or(keyword, |(word, _)| word));
        Ok(JobOptions {
            language: self.parse_language()?,
            terms: self.get_values("keyterm").chain(keywords).map(String::from).collect(),
            prompt: String::new(),
            splits_channels: self.is_true("multichannel"),
            // A speaker change inside a turn is detected while the partials are decoded.
            emits_partials: self.is_true("interim_results") || self.requests_diarization(),
            pause_ms: endpointing_ms.map(|millis| millis.max(MIN_ENDPOINTING_MS)),
            silence_timeout: self
                .parse_integer::<u32>("utterance_end_ms")?
                .map(|millis| Time::from_millis(millis.into())),
        })
    }

    /// Returns the header that turns raw audio into a WAV stream, or `None` if the audio is in a container.
    pub fn build_wav_header(&self) -> ApiResult<Option<Vec<u8>>> {
        let encoding = match self.get_values("encoding").last() {
            None | Some("flac" | "opus" | "ogg-opus") => return Ok(None),
            Some("linear16") => RawEncoding::Linear16,
            Some("linear32") => RawEncoding::Float32,
            Some("alaw") => RawEncoding::ALaw,
            Some("mulaw") => RawEncoding::MuLaw,
            Some(_) => {
                return Err(ApiError::bad_request(
                    "encoding must be linear16, linear32, alaw or mulaw, or be left out for a container",
                ));
            }
        };
        let rate = self.parse_integer("sample_rate")?;
        let channels = self.parse_integer("channels")?.unwrap_or(1);
        let Some(rate) = rate.filter(|rate| SUPPORTED_SAMPLE_RATES.contains(rate)) else {
            return Err(ApiError::bad_request("raw audio needs a sample_rate from 8000 to 192000"));
        };
        if !(1..=MAX_CHANNELS).contains(&channels) {
            return Err(ApiError::bad_request(format!("channels must be from 1 to {MAX_CHANNELS}")));
        }
        Ok(Some(create_wav_header(encoding, AudioFormat { sample_rate: rate, channel_count: channels })))
    }
}
