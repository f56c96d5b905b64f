//! Reads the multipart form of a transcription request.

use std::fs::File;

use axum::extract::multipart::{Field, Multipart, MultipartError};
use serde_json::json;
use tokio::time::timeout;

use super::formats::ResponseFormat;
use crate::server::compat::parse_language_tag;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::upload::{UPLOAD_STALL_TIMEOUT, to_read_error, write_chunks};
use crate::service::JobOptions;

/// The limit on the total size of the text fields that are read. Unknown fields are skipped and do not count.
const MAX_TEXT_BYTES: usize = 100_000;

#[derive(Default)]
pub struct TranscriptionForm {
    pub options: JobOptions,
    pub format: ResponseFormat,
    pub granularities: Vec<String>,
    pub is_streaming: bool,
}

impl TranscriptionForm {
    /// Parses the text fields of `multipart`, and writes its first `file` field to `audio_file`.
    pub async fn read(mut multipart: Multipart, audio_file: &File) -> ApiResult<Self> {
        let mut form = Self::default();
        let mut reader = TextReader::default();
        let mut has_file = false;
        while let Some(field) = timeout(UPLOAD_STALL_TIMEOUT, multipart.next_field()).await.map_err(to_read_error)?? {
            let name = field.name().unwrap_or_default().trim_end_matches("[]").to_owned();
            match name.as_str() {
                "file" if !has_file => {
                    write_chunks(field, audio_file).await?;
                    has_file = true;
                }
                "language" => form.options.language = parse_language_tag(&reader.read_text(field).await?)?,
                "prompt" => form.options.prompt = reader.read_text(field).await?,
                "keywords" => form.options.terms.push(reader.read_text(field).await?),
                "stream" => form.is_streaming = reader.read_text(field).await?.eq_ignore_ascii_case("true"),
                "timestamp_granularities" => form.granularities.push(reader.read_text(field).await?),
                "response_format" => {
                    let text = reader.read_text(field).await?;
                    form.format = serde_json::from_value(json!(text))
                        .map_err(|cause| ApiError::bad_request(format!("response_format: {cause}")))?;
                }
                _ => {}
            }
        }
        if has_file { Ok(form) } else { Err(ApiError::bad_request("the form has no file")) }
    }
}

/// Reads the text fields of one form, up to [`MAX_TEXT_BYTES`] in total.
#[derive(Default)]
struct TextReader {
    total_bytes: usize,
}

impl TextReader {
    async fn read_text(&mut self, field: Field<'_>) -> ApiResult<String> {
        let bytes = timeout(UPLOAD_STALL_TIMEOUT, self.read_bytes(field)).await.map_err(to_read_error)??;
        String::from_utf8(bytes).map_err(|_| ApiError::bad_request("a field is not UTF-8 text"))
    }

    async fn read_bytes(&mut self, mut field: Field<'_>) -> ApiResult<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = field.chunk().await? {
            self.total_bytes += chunk.len();
            if self.total_bytes > MAX_TEXT_BYTES {
                return Err(ApiError::bad_request(format!("the fields hold more than {MAX_TEXT_BYTES} bytes of text")));
            }
            bytes.extend(chunk);
        }
        Ok(bytes)
    }
}

impl From<MultipartError> for ApiError {
    fn from(error: MultipartError) -> Self {
        Self::new(error.status(), error.body_text())
    }
}
