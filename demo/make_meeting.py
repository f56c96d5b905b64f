#!/usr/bin/env python3
"""Generate the demo: three synthetic voices in a simulated room, recorded by four microphones on the table.

Writes meeting.flac and its reference transcript, meeting.stm, beside this file.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import pyroomacoustics as pra
import soundfile
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig
from scipy.signal import butter, fftconvolve, lfilter, resample_poly

SAMPLE_RATE = 16_000
SEED = 1
ROOM_M = (5.6, 4.3, 2.7)
ABSORPTION = 0.305  # Gives a measured RT60 of 0.35 s.
TABLE_M = np.array([2.7, 2.05, 0.78])
MICROPHONE_COUNT = 4
RADIUS_M = 0.05
MOUTH_HEIGHT_M = 1.2
NOISE_DB = -25
SENTENCE_PAUSE_S = 0.2
PEAK = 16_384
# FLAC does not store unused low bits. This step is far below the noise, and keeps the file under 2 MB.
QUANTIZATION_STEP = 8


@dataclass(frozen=True)
class Speaker:
    voice: str
    bearing_deg: float
    distance_m: float


SPEAKERS = {
    "chair": Speaker("en_GB-cori-high", 20, 1.1),
    "engineer": Speaker("en_US-john-medium", 140, 1.3),
    "designer": Speaker("en_US-ljspeech-medium", 255, 1.2),
}

# Seconds after the previous turn's end (negative for an interruption), the speaker, and the text.
DIALOGUE = [
    (0.6, "chair", "Good morning everyone, shall we start with the new website?"),
    (0.8, "engineer", "Most of it is working, but the search page still takes too long."),
    (0.7, "designer", "People liked the new look when we showed it to them last week."),
    (0.9, "chair", "That is good news. Can we be ready by Friday?"),
    (0.7, "engineer", "I think so, but I would like a few more days to check that nothing else is broken."),
    (-1.2, "designer", "Sorry to jump in, but we still need the pictures for the front page."),
    (0.8, "chair", "In that case, we can move it to the middle of next week."),
    (0.7, "engineer", "That works for me. I will tell the rest of the team after lunch."),
]


def compute_rms(signal: np.ndarray) -> float:
    return float(np.sqrt(np.mean(signal**2)))


def load_voice(name: str) -> PiperVoice:
    stem = f"en/{name.replace('-', '/')}/{name}"
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + suffix) for suffix in (".onnx", ".onnx.json"))
    return PiperVoice.load(model, config)


def trim_silence(audio: np.ndarray) -> np.ndarray:
    """Removes leading and trailing silence, so that the reference's times are those of the speech."""
    hop = SAMPLE_RATE // 100
    level = np.sqrt((audio[: len(audio) // hop * hop].reshape(-1, hop) ** 2).mean(1))
    active_frames = np.flatnonzero(level > 0.015 * level.max())
    return audio[max(0, active_frames[0] - 1) * hop : (active_frames[-1] + 3) * hop]


def synthesize_text(voice: PiperVoice, text: str) -> np.ndarray:
    """Returns the speech for `text` at unit RMS."""
    pieces = []
    for sentence in voice.synthesize(text, SynthesisConfig(normalize_audio=False)):
        audio = resample_poly(sentence.audio_float_array, SAMPLE_RATE, sentence.sample_rate)
        pieces += [trim_silence(audio), np.zeros(round(SENTENCE_PAUSE_S * SAMPLE_RATE))]
    speech = np.concatenate(pieces[:-1])
    return speech / compute_rms(speech)


def build_room() -> pra.ShoeBox:
    """Returns the room with its impulse responses: a source for each speaker, then a noise source in each corner."""
    room = pra.ShoeBox(ROOM_M, fs=SAMPLE_RATE, materials=pra.Material(ABSORPTION), max_order=50)
    angles = 2 * np.pi * np.arange(MICROPHONE_COUNT) / MICROPHONE_COUNT
    room.add_microphone_array(TABLE_M[:, None] + RADIUS_M * np.array([np.cos(angles), np.sin(angles), 0 * angles]))
    for speaker in SPEAKERS.values():
        bearing = np.radians(speaker.bearing_deg)
        x, y = TABLE_M[:2] + speaker.distance_m * np.array([np.cos(bearing), np.sin(bearing)])
        room.add_source([x, y, MOUTH_HEIGHT_M])
    for x in (0.3, ROOM_M[0] - 0.3):
        for y in (0.3, ROOM_M[1] - 0.3):
            room.add_source([x, y, ROOM_M[2] - 0.3])
    room.compute_rir()
    return room


def convolve_source(room: pra.ShoeBox, source: int, dry: np.ndarray) -> np.ndarray:
    return np.stack([fftconvolve(dry, responses[source])[: len(dry)] for responses in room.rir], axis=1)


def main() -> None:
    # Piper draws its prosody inside the ONNX graph, so the runtime needs a seed of its own.
    onnxruntime.set_seed(SEED)
    rng = np.random.default_rng(SEED)
    voices = {name: load_voice(speaker.voice) for name, speaker in SPEAKERS.items()}

    turns = []
    stm = []
    end = 0
    for gap, name, text in DIALOGUE:
        audio = synthesize_text(voices[name], text)
        start = end + round(gap * SAMPLE_RATE)
        end = start + len(audio)
        turns.append((name, start, audio))
        words = " ".join(re.findall(r"[a-z']+", text.lower()))
        stm.append(f"meeting 1 {name} {start / SAMPLE_RATE:.2f} {end / SAMPLE_RATE:.2f} {words}\n")

    length = end + SAMPLE_RATE
    dry = {name: np.zeros(length) for name in SPEAKERS}
    for name, start, audio in turns:
        dry[name][start : start + len(audio)] = audio

    room = build_room()
    speech = np.sum([convolve_source(room, source, track) for source, track in enumerate(dry.values())], axis=0)
    low_pass = butter(1, 400, fs=SAMPLE_RATE)
    noise_sources = range(len(SPEAKERS), len(room.sources))
    noise = np.sum(
        [convolve_source(room, source, lfilter(*low_pass, rng.standard_normal(length))) for source in noise_sources],
        axis=0,
    )
    mix = speech + noise * compute_rms(speech) / compute_rms(noise) * 10 ** (NOISE_DB / 20)

    directory = Path(__file__).resolve().parent
    samples = (QUANTIZATION_STEP * np.round(mix / np.abs(mix).max() * PEAK / QUANTIZATION_STEP)).astype(np.int16)
    soundfile.write(directory / "meeting.flac", samples, SAMPLE_RATE, "PCM_16", compression_level=1.0)
    (directory / "meeting.stm").write_text("".join(stm))


if __name__ == "__main__":
    main()
