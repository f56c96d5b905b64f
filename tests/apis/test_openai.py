"""The official `openai` package against the daemon."""

import openai
import pytest
from conftest import TOKEN


@pytest.fixture(scope="module")
def client(daemon):
    url = f"http://{daemon.address}/v1"
    return openai.OpenAI(base_url=url, api_key=TOKEN, max_retries=0, _strict_response_validation=True)


@pytest.fixture(scope="module")
def create_transcription(client, short_clip):
    return lambda **options: client.audio.transcriptions.create(
        **{"file": short_clip.path, "model": "whisper-1"} | options
    )


def test_every_format_matches_transcribe_command(create_transcription, short_clip, daemon):
    [expected] = short_clip.transcribe()
    assert create_transcription().text == expected["text"]
    assert create_transcription(response_format="text") == expected["text"] + "\n"
    srt = create_transcription(response_format="srt")
    assert srt.startswith("1\n00:00:00,") and f"\nSpeaker 1: {expected['text']}" in srt
    vtt = create_transcription(response_format="vtt")
    assert vtt.startswith("WEBVTT") and f"<v Speaker 1>Speaker 1: {expected['text']}" in vtt
    verbose = create_transcription(
        response_format="verbose_json", timestamp_granularities=["word", "segment"], language="en"
    )
    assert (verbose.language, verbose.duration, verbose.segments[0].text) == ("english", 1.6, expected["text"])
    assert [(word.word, word.start) for word in verbose.words] == [
        (word["text"].strip("."), word["start"]) for word in expected["words"]
    ]
    *deltas, done = create_transcription(stream=True)
    assert "".join(event.delta for event in deltas) == done.text == expected["text"]
    assert not any(b"good news" in path.read_bytes() for path in daemon.data.rglob("*"))


def test_diarized_json_is_equal_with_and_without_streaming(create_transcription, two_speaker_clip):
    complete = create_transcription(
        file=two_speaker_clip.path, response_format="diarized_json", chunking_strategy="auto"
    )
    assert [segment.speaker for segment in complete.segments] == ["A", "B"]
    *segments, done = create_transcription(file=two_speaker_clip.path, response_format="diarized_json", stream=True)
    assert [(item.speaker, item.text) for item in segments] == [(item.speaker, item.text) for item in complete.segments]
    assert done.text == complete.text


def test_prompt_biases_decoding(create_transcription, second_channel_clip):
    assert (
        "SearchPage"
        in create_transcription(
            file=second_channel_clip.path, prompt="The tool that we sell is called SearchPage these days."
        ).text
    )


def test_models(client):
    assert "whisper-1" in [model.id for model in client.models.list()]
    assert client.models.retrieve("gpt-4o-transcribe").owned_by == "scribed"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"file": b"Minutes"}, "as audio"),
        ({"file": b"", "stream": True}, "as audio"),
        ({"language": "ja"}, "bg cs da"),
        ({"response_format": "xml"}, "verbose_json"),
    ],
)
def test_invalid_request_error_names_its_cause(create_transcription, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as raised:
        create_transcription(**options)
    assert raised.value.type == "invalid_request_error"


def test_wrong_api_key_is_rejected(client):
    with pytest.raises(openai.AuthenticationError) as raised:
        client.with_options(api_key="wrong").models.list()
    assert raised.value.code == "invalid_api_key"
