//! The routes that edit the transcript of a running or ended meeting.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::server::AppState;
use crate::server::errors::{ApiError, ApiResult};
use crate::server::limits::{MAX_NAME_CHARS, MAX_TEXT_CHARS, validate_line};
use crate::transcript::{Edit, SpeakerChoice, Utterance, UtteranceVersion, WireWord};
use crate::types::{SpeakerId, Time, Word, join_words};

// These bounds on the words that a client restores are far above the values of any real meeting.
const MAX_WORD_END: Time = Time::from_millis(1000 * 86_400 * 3650);
const MAX_SPEAKER_NUMBER: usize = 1_000_000;
const MAX_ALTERNATIVES: usize = 20;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    /// The one that the edit was made on.
    revision: u32,
    /// Empty text deletes the utterance.
    text: Option<String>,
    /// In place of `text`: the words as in an event, with their times and confidences.
    #[schema(value_type = Option<Vec<Object>>)]
    words: Option<Vec<WireWord<'static>>>,
    /// A label, or `new` for the next unused one.
    #[schema(example = "S2")]
    speaker: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UtteranceReference {
    id: u64,
    /// The one that the edit was made on.
    revision: u32,
}

impl From<UtteranceReference> for UtteranceVersion {
    fn from(UtteranceReference { id, revision }: UtteranceReference) -> Self {
        Self { id, revision }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveRequest {
    utterances: Vec<UtteranceReference>,
    /// A label, or `new` for the next unused one.
    #[schema(example = "S2")]
    speaker: String,
}

#[derive(Serialize, ToSchema)]
pub struct MoveResponse {
    #[schema(value_type = String, example = "S2")]
    speaker: SpeakerId,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SplitRequest {
    /// The one that the edit was made on.
    revision: u32,
    /// The index of the word that starts the new utterance, counted from 0.
    word: usize,
    /// The new utterance's speaker, if it is another: a label, or `new` for the next unused one.
    #[schema(example = "S2")]
    speaker: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinRequest {
    /// The one that the edit was made on.
    revision: u32,
    /// The utterance that gives up its words.
    other: UtteranceReference,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUtterance {
    /// The words as in an event, with their times and confidences.
    #[schema(value_type = Vec<Object>)]
    words: Vec<WireWord<'static>>,
    #[schema(value_type = String, example = "S2")]
    speaker: SpeakerId,
    bearing: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct UtteranceId {
    id: u64,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SpeakerChange {
    /// An empty name leaves the label.
    Name(String),
    #[schema(value_type = String)]
    MergeInto(SpeakerId),
    /// Ends the speaker's merge, and gives them the utterances with these ids.
    Unmerge(Vec<u64>),
}

/// Applies `edit`, and returns the last utterance that it changed or added.
async fn apply_edit(state: &AppState, meeting_id: String, edit: Edit) -> ApiResult<Option<Utterance>> {
    state.run_blocking(move |service| service.meetings.get(&meeting_id)?.edit(edit)).await
}

fn validate_speaker(speaker: SpeakerId) -> ApiResult<SpeakerId> {
    if !(1..=MAX_SPEAKER_NUMBER).contains(&speaker.0) {
        return Err(ApiError::bad_request(format!("speaker {speaker} must be from S1 to S{MAX_SPEAKER_NUMBER}")));
    }
    Ok(speaker)
}

fn parse_speaker_choice(text: String) -> ApiResult<SpeakerChoice> {
    if text == "new" {
        return Ok(SpeakerChoice::New);
    }
    let label = SpeakerId::try_from(text)
        .map_err(|_| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "speaker must be a label such as S2, or new"))?;
    Ok(SpeakerChoice::Label(validate_speaker(label)?))
}

/// Normalises the text of `words` like any typed text, and checks their times and confidences.
fn validate_words(words: Vec<WireWord>) -> ApiResult<Vec<Word>> {
    let mut words: Vec<Word> = words.into_iter().map(Word::from).collect();
    if words.is_empty() {
        return Err(ApiError::bad_request("words must not be empty"));
    }
    let start = words[0].start;
    let end = words[words.len() - 1].end;
    if start > end {
        return Err(ApiError::bad_request(format!(
            "words must be in order, but they start at {start} s and end at {end} s"
        )));
    }
    for (index, word) in words.iter_mut().enumerate() {
        word.text = validate_line(&word.text, MAX_TEXT_CHARS)?;
        word.stable = true;
        word.alternatives.truncate(MAX_ALTERNATIVES);
        for alternative in &mut word.alternatives {
            alternative.text = validate_line(&alternative.text, MAX_NAME_CHARS)?;
        }
        let mut confidences =
            word.alternatives.iter().map(|alternative| alternative.confidence).chain([word.confidence]);
        if word.text.is_empty()
            || !(word.start..=MAX_WORD_END).contains(&word.end)
            || !confidences.all(|confidence| (0.0..=1.0).contains(&confidence))
        {
            return Err(ApiError::bad_request(format!(
                "words[{index}] needs text, a start before its end, and confidences from 0 to 1"
            )));
        }
    }
    validate_line(&join_words(&words), MAX_TEXT_CHARS)?;
    Ok(words)
}

/// Correct an utterance's text or speaker
#[utoipa::path(patch, path = "/meetings/{id}/utterances/{utterance}", operation_id = "utterance",
    request_body = Correction,
    responses(
        (status = 204, description = "Done"),
        (status = 409, description = "It has a newer revision, or is still partial"),
    ))]
pub async fn edit_utterance(
    State(state): State<Arc<AppState>>,
    Path((id, utterance_id)): Path<(String, u64)>,
    Json(Correction { revision, text, words, speaker }): Json<Correction>,
) -> ApiResult<StatusCode> {
    let speaker = speaker.map(parse_speaker_choice).transpose()?;
    let edit = match (text, words) {
        (Some(_), Some(_)) => return Err(ApiError::bad_request("give text or words, not both")),
        (None, Some(words)) => Edit::Restore { id: utterance_id, revision, words: validate_words(words)?, speaker },
        (text, None) => {
            let text = text.map(|text| validate_line(&text, MAX_TEXT_CHARS)).transpose()?;
            Edit::Utterance { id: utterance_id, revision, text, speaker }
        }
    };
    apply_edit(&state, id, edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Add an utterance, such as one that was deleted
#[utoipa::path(post, path = "/meetings/{id}/utterances", operation_id = "add_utterance", request_body = NewUtterance,
    responses((status = 201, description = "Added", body = UtteranceId)))]
pub async fn add_utterance(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    Json(NewUtterance { words, speaker, bearing }): Json<NewUtterance>,
) -> ApiResult<(StatusCode, Json<UtteranceId>)> {
    let edit = Edit::Insert { words: validate_words(words)?, speaker: validate_speaker(speaker)?, bearing };
    let utterance = apply_edit(&state, id, edit).await?.expect("validated words make an utterance");
    Ok((StatusCode::CREATED, Json(UtteranceId { id: utterance.id })))
}

/// Give several utterances to one speaker
#[utoipa::path(patch, path = "/meetings/{id}/utterances", request_body = MoveRequest,
    responses(
        (status = 200, description = "Done", body = MoveResponse),
        (status = 409, description = "One has a newer revision, or is still partial, so none was moved"),
    ))]
pub async fn move_utterances(
    State(state): State<Arc<AppState>>,
    Path(id): Path<String>,
    Json(MoveRequest { utterances, speaker }): Json<MoveRequest>,
) -> ApiResult<Json<MoveResponse>> {
    let utterances = utterances.into_iter().map(UtteranceVersion::from).collect();
    let moved = apply_edit(&state, id, Edit::Move { utterances, speaker: parse_speaker_choice(speaker)? }).await?;
    let moved = moved.ok_or_else(|| ApiError::bad_request("utterances must not be empty"))?;
    Ok(Json(MoveResponse { speaker: moved.speaker }))
}

/// Split an utterance before a word
#[utoipa::path(post, path = "/meetings/{id}/utterances/{utterance}/split", request_body = SplitRequest,
    responses(
        (status = 201, description = "The second part", body = UtteranceId),
        (status = 409, description = "It has a newer revision, or is still partial"),
    ))]
pub async fn split_utterance(
    State(state): State<Arc<AppState>>,
    Path((id, utterance_id)): Path<(String, u64)>,
    Json(SplitRequest { revision, word, speaker }): Json<SplitRequest>,
) -> ApiResult<(StatusCode, Json<UtteranceId>)> {
    let utterance = UtteranceVersion { id: utterance_id, revision };
    let edit = Edit::Split { utterance, word_index: word, speaker: speaker.map(parse_speaker_choice).transpose()? };
    let second = apply_edit(&state, id, edit).await?.expect("a split makes an utterance");
    Ok((StatusCode::CREATED, Json(UtteranceId { id: second.id })))
}

/// Add the words of another utterance to this one, which replaces it
#[utoipa::path(post, path = "/meetings/{id}/utterances/{utterance}/join", request_body = JoinRequest,
    responses(
        (status = 204, description = "Done"),
        (status = 409, description = "One has a newer revision, or is still partial"),
    ))]
pub async fn join_utterances(
    State(state): State<Arc<AppState>>,
    Path((id, utterance_id)): Path<(String, u64)>,
    Json(JoinRequest { revision, other }): Json<JoinRequest>,
) -> ApiResult<StatusCode> {
    let utterance = UtteranceVersion { id: utterance_id, revision };
    apply_edit(&state, id, Edit::Join { utterance, other: other.into() }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Name a speaker, or merge them into another
#[utoipa::path(patch, path = "/meetings/{id}/speakers/{speaker}", operation_id = "speaker",
    request_body = SpeakerChange, responses((status = 204, description = "Done")))]
pub async fn edit_speaker(
    State(state): State<Arc<AppState>>,
    Path((id, speaker)): Path<(String, String)>,
    Json(change): Json<SpeakerChange>,
) -> ApiResult<StatusCode> {
    let speaker = SpeakerId::try_from(speaker).map_err(|cause| ApiError::new(StatusCode::NOT_FOUND, cause))?;
    let edit = match change {
        SpeakerChange::Name(name) => Edit::Name { speaker, name: validate_line(&name, MAX_NAME_CHARS)? },
        SpeakerChange::MergeInto(into) => Edit::Merge { from: speaker, into },
        SpeakerChange::Unmerge(ids) => Edit::Unmerge { speaker: validate_speaker(speaker)?, ids },
    };
    apply_edit(&state, id, edit).await?;
    Ok(StatusCode::NO_CONTENT)
}
