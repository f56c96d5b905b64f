"""The official `deepgram-sdk` package against the daemon, and clients that misbehave."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path

import pytest
from conftest import TOKEN, run_ffmpeg
from deepgram import DeepgramClient, DeepgramClientEnvironment
from deepgram.core.api_error import ApiError
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

PCM_OPTIONS = {"encoding": "linear16", "sample_rate": 16000}
SHORT_CLIP_TEXT = "that is good news"


def create_client(daemon, key=TOKEN):
    http_url = f"http://{daemon.address}"
    ws_url = f"ws://{daemon.address}"
    environment = DeepgramClientEnvironment(base=http_url, production=ws_url, agent=ws_url, agent_rest=http_url)
    return DeepgramClient(api_key=key, environment=environment, max_retries=0)


def validate_message(message):
    """Validates `message` against its model, because the SDK accepts missing fields."""
    return type(message).model_validate(message.model_dump())


def stream_audio(daemon, audio, **options):
    with create_client(daemon).listen.v1.connect(model="nova-3", **options) as connection:
        # An odd size splits samples.
        for start in range(0, len(audio), 3201):
            connection.send_media(audio[start : start + 3201])
        connection.send_close_stream()
        return [validate_message(message) for message in connection]


def get_transcript(message):
    return message.channel.alternatives[0].transcript


def select_finals(messages):
    return [message for message in messages if message.type == "Results" and message.is_final]


def connect_websocket(daemon, query="encoding=linear16&sample_rate=16000", **options):
    return connect(f"ws://{daemon.address}/v1/listen?{query}", subprotocols=["token", TOKEN], **options)


def read_close_reason(connection):
    with pytest.raises(ConnectionClosed) as raised:
        while True:
            connection.recv(60)
    return raised.value.rcvd.code, raised.value.rcvd.reason.split(":")[0]


def test_stream_returns_first_pass_words_and_array_speakers(daemon, two_speaker_clip):
    extra = {"additional_query_parameters": {"unknown": "x"}}
    messages = stream_audio(
        daemon, two_speaker_clip.pcm, **PCM_OPTIONS, channels=4, diarize=True, punctuate=True, request_options=extra
    )
    first, second = select_finals(messages)
    assert [get_transcript(first), get_transcript(second)] == two_speaker_clip.replay_finals()
    assert [item.channel.alternatives[0].words[0].speaker for item in (first, second)] == [0, 1]
    assert second.start == pytest.approx(first.start + first.duration)
    assert [message.type for message in messages] == ["Results", "Results", "Metadata"]
    assert (messages[-1].duration, messages[-1].channels) == (9.2, 4)


def test_events_come_in_order_and_finalize_is_always_answered(daemon, short_clip):
    options = {"interim_results": True, "vad_events": True, "utterance_end_ms": 1000, "endpointing": 300}
    with create_client(daemon).listen.v1.connect(
        model="nova-3", **PCM_OPTIONS, **options, language="en-US"
    ) as connection:

        def receive_until(is_last):
            messages = [validate_message(connection.recv())]
            while not is_last(messages[-1]):
                messages.append(validate_message(connection.recv()))
            return messages

        connection.send_media(short_clip.pcm[:44_000])
        started, interim = receive_until(lambda message: message.type == "Results")
        assert (started.type, interim.is_final) == ("SpeechStarted", False)
        connection.send_media(short_clip.pcm[44_000:] + bytes(64_000))
        *_, final, ended = receive_until(lambda message: message.type == "UtteranceEnd")
        assert (get_transcript(final), final.speech_final, final.from_finalize) == (SHORT_CLIP_TEXT, True, False)
        assert ended.last_word_end == final.channel.alternatives[0].words[-1].end

        for audio, expected in [(short_clip.pcm, SHORT_CLIP_TEXT), (None, "")]:
            if audio:
                connection.send_media(audio)
            else:
                connection.send_keep_alive()
            connection.send_finalize()
            responses = select_finals(receive_until(lambda message: getattr(message, "from_finalize", False)))
            assert [get_transcript(response) for response in responses] == [expected]
        connection.send_close_stream()
        assert [message.type for message in connection] == ["Metadata"]


def test_speech_continuing_after_finalize_sends_speech_started(daemon, short_clip):
    with create_client(daemon).listen.v1.connect(model="nova-3", **PCM_OPTIONS, vad_events=True) as connection:
        # Both parts are cut in mid-speech.
        connection.send_media(short_clip.pcm[:44_000])
        connection.send_finalize()
        connection.send_media(short_clip.pcm[20_000:])
        connection.send_close_stream()
        starts = [message.timestamp for message in connection if message.type == "SpeechStarted"]
    assert starts[1:] == [pytest.approx(44_000 / 32_000, abs=0.1)]


@pytest.mark.parametrize(
    ("conversion", "options"),
    [
        ("-f wav", {}),
        ("-c:a libopus -f webm -live 1", {}),
        ("-c:a libopus -f ogg", {}),
        ("-ar 8000 -f mulaw", {"encoding": "mulaw", "sample_rate": 8000, "endpointing": False}),
        ("-ar 48000 -f f32le", {"encoding": "linear32", "sample_rate": 48000}),
    ],
)
def test_containers_and_encodings(daemon, short_clip, conversion, options):
    [final] = select_finals(stream_audio(daemon, run_ffmpeg(short_clip.path, *conversion.split()), **options))
    assert (get_transcript(final), final.speech_final) == (SHORT_CLIP_TEXT, "endpointing" not in options)


def test_multichannel_with_keyterm_live_and_prerecorded(daemon, second_channel_clip):
    options = {"keyterm": ["SearchPage"], "punctuate": True}
    [final] = select_finals(
        stream_audio(daemon, second_channel_clip.pcm, **PCM_OPTIONS, channels=2, multichannel=True, **options)
    )
    assert final.channel_index == [1, 2] and "SearchPage" in get_transcript(final)
    response = create_client(daemon).listen.v1.media.transcribe_file(
        request=second_channel_clip.wav, multichannel=True, **options
    )
    assert ["SearchPage" in channel.alternatives[0].transcript for channel in response.results.channels] == [
        False,
        True,
    ]


def test_prerecorded_matches_transcribe_command(daemon, short_clip):
    media = create_client(daemon).listen.v1.media
    [expected] = short_clip.transcribe()
    response = validate_message(
        media.transcribe_file(request=short_clip.wav, smart_format=True, diarize=True, utterances=True)
    )
    assert response.results.channels[0].alternatives[0].transcript == expected["text"]
    assert [(item.start, item.speaker) for item in response.results.utterances] == [(expected["start"], 0)]
    for status, code, request in [
        (400, "Bad Request", lambda: media.transcribe_url(url=f"http://{daemon.address}/")),
        (400, "Bad Request", lambda: media.transcribe_file(request=b"Minutes")),
        (401, "INVALID_AUTH", lambda: create_client(daemon, "wrong").listen.v1.media.transcribe_file(request=b"x")),
    ]:
        with pytest.raises(ApiError) as raised:
            request()
        assert (raised.value.status_code, raised.value.body["err_code"]) == (status, code)


def test_protocol_errors_get_close_codes_and_leak_no_resources(daemon, short_clip):
    def count_resources():
        names = [path.read_text().strip() for path in Path(f"/proc/{daemon.pid}/task").glob("*/comm")]
        return names.count("job"), len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))

    _, files = count_resources()
    with (
        connect_websocket(daemon) as idle_socket,
        connect_websocket(daemon, origin="https://notes.example") as keep_alive_socket,
    ):
        with pytest.raises(InvalidStatus, match="400"):
            connect_websocket(daemon, "encoding=speex&sample_rate=16000").recv(5)
        with connect_websocket(daemon, "") as unlabeled:
            unlabeled.send(bytes(4000))
            unlabeled.send(json.dumps({"type": "CloseStream"}))
            assert read_close_reason(unlabeled) == (1008, "DATA-0000")
        with connect_websocket(daemon) as legacy_socket:
            legacy_socket.send("{}")
            assert json.loads(legacy_socket.recv(60))["variant"] == "SchemaError"
            legacy_socket.send(b"")
            assert (json.loads(legacy_socket.recv(60))["type"], read_close_reason(legacy_socket)) == (
                "Metadata",
                (1000, ""),
            )
        with connect_websocket(daemon) as dropped_socket:
            dropped_socket.send(short_clip.pcm[:9000])
            dropped_socket.socket.shutdown(socket.SHUT_RDWR)
        for _ in range(6):
            time.sleep(2)
            keep_alive_socket.send(json.dumps({"type": "KeepAlive"}))
        assert read_close_reason(idle_socket) == (1011, "NET-0001")
        keep_alive_socket.send(json.dumps({"type": "CloseStream"}))
        assert read_close_reason(keep_alive_socket) == (1000, "")
    for _ in range(600):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if count_resources()[0] == 0 and count_resources()[1] <= files:
                return
        time.sleep(0.1)
    pytest.fail(f"{count_resources()} threads and files, after {files} files")


@pytest.mark.parametrize("redact", ["pci", "true", "numbers"])
def test_redact_is_rejected_with_parameter_name(daemon, short_clip, redact):
    with pytest.raises(ApiError) as raised:
        create_client(daemon).listen.v1.media.transcribe_file(request=short_clip.wav, redact=redact)
    assert raised.value.status_code == 400 and f"redact={redact}" in str(raised.value.body)
    with pytest.raises(InvalidStatus) as raised_live:
        connect_websocket(daemon, f"encoding=linear16&sample_rate=16000&redact={redact}")
    assert raised_live.value.response.status_code == 400 and b"redact" in raised_live.value.response.body


def test_profanity_filter_and_replace_apply_to_files_and_streams(daemon, tmp_path):
    speech = tmp_path / "speech.wav"
    subprocess.run(
        ["espeak-ng", "-s", "130", "-w", speech, "That is bullshit, and the password is secret."], check=True
    )
    options = {"profanity_filter": "true", "replace": "password:[removed]", "redact": "false"}

    def transcribe_file(**options):
        response = create_client(daemon).listen.v1.media.transcribe_file(
            request=speech.read_bytes(), utterances=True, **options
        )
        return response.model_dump_json()

    def transcribe_stream(**options):
        pcm = run_ffmpeg(speech, "-ar", "16000", "-f", "s16le")
        return " ".join(message.model_dump_json() for message in stream_audio(daemon, pcm, **PCM_OPTIONS, **options))

    for transcribe in [transcribe_file, transcribe_stream]:
        plain = transcribe()
        filtered = transcribe(**options)
        assert "bullshit" in plain and "password" in plain
        assert "bullshit" not in filtered and "password" not in filtered
        assert "****" in filtered and "[removed]" in filtered
