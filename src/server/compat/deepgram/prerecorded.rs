//! Deepgram's prerecorded route, `POST /v1/listen`.

use std::{io::Write, sync::Arc};

use axum::Json;
use axum::extract::{Query, Request, State};
use axum::http::header::CONTENT_TYPE;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::{query::ListenQuery, response::ResponseFormatter};
use crate::server::AppState;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::upload::{admit_upload, to_write_error, write_chunks};
use crate::service::Transcription;
use crate::transcript::Utterance;

pub async fn transcribe_prerecorded(
    State(state): State<Arc<AppState>>,
    Query(pairs): Query<Vec<(String, String)>>,
    request: Request,
) -> ApiResult<Json<Value>> {
    if request.headers().get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
        return Err(ApiError::bad_request("a URL is never fetched; send the audio itself"));
    }
    let query = ListenQuery(pairs);
    let options = query.to_job_options()?;
    let wav_header = query.build_wav_header()?;
    let mut formatter = ResponseFormatter::new(&query)?;

    let (mut slot, body) = admit_upload(&state, request.into_body()).await?;
    if let Some(wav_header) = wav_header {
        slot.file.write_all(&wav_header).map_err(to_write_error)?;
    }
    write_chunks(body.into_data_stream().inspect_ok(|chunk| formatter.hash_audio(chunk)), &slot.file).await?;
    let transcription = state.service.jobs.start_file_job(slot, options)?.collect_transcription().await?;

    let includes_utterances = query.is_true("utterances");
    state.run_blocking(move |_| Ok(Json(format_response(&formatter, &transcription, includes_utterances)))).await
}

fn format_response(formatter: &ResponseFormatter, transcription: &Transcription, includes_utterances: bool) -> Value {
    let Transcription { channels, duration } = transcription;
    let format_channel = |utterances: &Vec<Utterance>| {
        let spoken = utterances.iter().map(|utterance| (utterance.speaker, utterance.words.as_slice()));
        json!({ "alternatives": [formatter.format_alternative(spoken)] })
    };
    let mut results = json!({ "channels": channels.iter().map(format_channel).collect::<Value>() });
    if includes_utterances {
        let mut all_utterances = Vec::new();
        for (channel_index, utterances) in channels.iter().enumerate() {
            all_utterances.extend(utterances.iter().map(|utterance| (channel_index, utterance)));
        }
        all_utterances.sort_by_key(|(_, utterance)| utterance.start);
        results["utterances"] = all_utterances
            .into_iter()
            .map(|(channel_index, utterance)| formatter.format_utterance(channel_index, utterance))
            .collect();
    }
    json!({ "metadata": formatter.format_request_metadata(*duration, channels.len()), "results": results })
}
