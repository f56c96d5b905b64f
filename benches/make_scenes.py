#!/usr/bin/env python3
"""Simulate meetings that are hard for a microphone array, each in a random room.

Unless it says otherwise, a scene has four seated speakers who interrupt each other, and an
8-microphone circle of radius 10 cm:
  sway       the speakers sway 10 cm without pause
  walk       one speaker walks round the table while talking
  close      two speakers sit 20 degrees apart
  seven      seven speakers, for as long as it takes all to speak
  solo       one speaker
  interject  two synthetic voices drop short words over the others; one also takes turns, one never does
  fan        a steady point source of noise, 8 dB below the speech
  line       4 microphones in a line, 4 cm apart
  small      4 microphones on a circle 6 cm across
  spread     4 microphones on the corners of a one-metre square
  call       a USB array as it delivers a call: a processed channel, 4 raw ones, and the far end, whom a
             loudspeaker also plays into the room

Writes OUT/array/SCENE.wav, OUT/single/SCENE.wav (the first microphone), OUT/ref.stm and OUT/ref.rttm.
The output is deterministic for the same arguments.
"""

import argparse
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime
import pyroomacoustics as pra
import soundfile
from huggingface_hub import hf_hub_download
from make_meetings import (
    SPEED_OF_SOUND_M_PER_S,
    Turn,
    compute_rms,
    db_to_gain,
    generate_turns,
    read_speakers,
    read_trimmed,
)
from piper_tts import PiperVoice
from project import DATA_DIRECTORY, SAMPLE_RATE
from pyroomacoustics.experimental import measure_rt60
from scipy.signal import butter, istft, lfilter, oaconvolve, resample_poly, stft

UtterancePool = dict[str, list[tuple[Path, str]]]

TABLE_HEIGHT_M = 0.78
WALL_MARGIN_M = 0.3
SWAY_M = 0.10
SWAY_STEP_M = 0.02
WALK_STEP_M = 0.025
WALK_M_PER_S = 0.5
WALK_ARC_DEG = 150
# A response's cost is cubic in its image order, so a moving speaker gets exact early reflections at every
# step and shares the later ones among steps that lie close together.
EARLY_ORDER = 8
TAIL_STEP_M = 0.3
FAN_DB = -8
VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
INTERJECTIONS = ("yeah", "right", "no", "okay", "yes", "sure", "exactly", "really")


def make_circular_array(mics: int, radius: float) -> np.ndarray:
    angles = 2 * np.pi * np.arange(mics) / mics
    return radius * np.stack([np.cos(angles), np.sin(angles), np.zeros(mics)], axis=1)


@dataclass(frozen=True)
class Scene:
    name: str
    speaker_count: int = 4
    mics: np.ndarray = field(default_factory=lambda: make_circular_array(8, 0.10))


SCENES = (
    Scene("sway"),
    Scene("walk"),
    Scene("close"),
    Scene("seven", speaker_count=7),
    Scene("solo", speaker_count=1),
    Scene("interject"),
    Scene("fan"),
    Scene("line", mics=np.outer(np.arange(4) - 1.5, [0.04, 0, 0])),
    Scene("small", mics=make_circular_array(4, 0.03)),
    Scene("spread", mics=make_circular_array(4, np.sqrt(0.5))),
    Scene("call", mics=make_circular_array(4, 0.032)),
)


class Room:
    """A random shoebox with the microphones on a table near its middle."""

    def __init__(self, mics: np.ndarray, rng: np.random.Generator) -> None:
        self.size = rng.uniform([6.0, 5.2, 2.6], [8.5, 6.5, 3.3])
        self.table = np.append(self.size[:2] / 2 + rng.uniform(-0.3, 0.3, 2), TABLE_HEIGHT_M)
        self.mics = self.table + mics
        self.rt60 = rng.uniform(0.3, 0.6)
        self.absorption, order = pra.inverse_sabine(self.rt60, self.size)
        self.order = round(0.7 * order)  # Later images are over 40 dB down, beneath the noise.
        # Image sources in a flat room decay more slowly than Sabine's formula says, so measure and correct.
        for _ in range(3):
            response = self.compute_response(self.get_position(0.5, 1.8, 1.2), mics=1)[:, 0]
            self.absorption = 1 - (1 - self.absorption) ** (
                measure_rt60(response, SAMPLE_RATE, decay_db=20) / self.rt60
            )

    def get_position(self, bearing: float, distance: float, height: float) -> np.ndarray:
        """Returns the point at `bearing` and `distance` from the table, or closer if a wall is in the way."""
        direction = np.array([np.cos(bearing), np.sin(bearing)])
        clearance = np.where(direction > 0, self.size[:2] - self.table[:2], self.table[:2]) - WALL_MARGIN_M
        max_distance = (clearance / np.maximum(np.abs(direction), 1e-9)).min()
        return np.append(self.table[:2] + min(distance, max_distance) * direction, height)

    def compute_response(self, position: np.ndarray, order: int | None = None, mics: int | None = None) -> np.ndarray:
        """Returns impulse responses of shape [taps, microphones]. The length is fixed, so that they can be added."""
        box = pra.ShoeBox(
            self.size, fs=SAMPLE_RATE, materials=pra.Material(self.absorption), max_order=order or self.order
        )
        box.add_microphone_array(self.mics[:mics].T)
        box.add_source(position)
        box.compute_rir()
        taps = round(self.rt60 * SAMPLE_RATE)
        return np.stack([np.pad(rir[:taps], (0, max(0, taps - len(rir)))) for (rir,) in box.rir], axis=1)


def choose_seats(scene: Scene, room: Room, rng: np.random.Generator) -> list[np.ndarray]:
    """Returns mouth positions around the table, unevenly spaced, and close together only in the scene `close`."""
    slots = np.arange(scene.speaker_count) + rng.uniform(-0.2, 0.2, scene.speaker_count)
    bearings = rng.uniform(0, 2 * np.pi) + 2 * np.pi * slots / scene.speaker_count
    if scene.name == "close":
        bearings[1] = bearings[0] + np.radians(20)
    # With the spread microphones, a nearer seat would almost touch one of them.
    min_distance = 1.4 if scene.name == "spread" else 1.0
    return [room.get_position(bearing, rng.uniform(min_distance, 2.45), rng.uniform(1.1, 1.3)) for bearing in bearings]


def generate_conversation(pool: UtterancePool, seconds: float, rng: np.random.Generator) -> list[Turn]:
    """Returns turns in which every speaker occurs, exceeding `seconds` if necessary."""
    while True:
        turns = generate_turns(pool, seconds, rng)
        if len({turn.speaker for turn in turns}) == len(pool):
            return turns
        seconds += 2


def generate_monologue(pool: UtterancePool, seconds: float, rng: np.random.Generator) -> list[Turn]:
    """Returns one speaker's turns. `generate_turns` never gives a speaker two turns in a row."""
    ((speaker, utterances),) = pool.items()
    turns: list[Turn] = []
    for index in rng.permutation(len(utterances)):
        path, text = utterances[index]
        start = turns[-1].end + int(rng.uniform(0.3, 1.5) * SAMPLE_RATE) if turns else SAMPLE_RATE
        turns.append(Turn(0, speaker, start, read_trimmed(path), text))
        if turns[-1].end >= seconds * SAMPLE_RATE:
            break
    return turns


def load_voice(name: str) -> PiperVoice:
    stem = f"en/{name.replace('-', '/')}/{name}"
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + suffix) for suffix in (".onnx", ".onnx.json"))
    return PiperVoice.load(model, config)


def synthesize_to_file(voice: PiperVoice, text: str, path: Path) -> Path:
    """Synthesizes `text` into `path`, so that it can be read like any other utterance."""
    audio = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(f"{text}.")])
    soundfile.write(path, resample_poly(audio, SAMPLE_RATE, voice.config.sample_rate), SAMPLE_RATE, "FLOAT")
    return path


def generate_interjections(pool: UtterancePool, seconds: float, rng: np.random.Generator) -> list[Turn]:
    """Puts synthetic voices in the last two seats, because the read speech has no isolated words with known text."""
    # Piper draws its prosody inside the ONNX graph, so the runtime needs a seed of its own.
    onnxruntime.set_seed(int(rng.integers(1, 2**31)))
    names = [VOICES[index] for index in rng.permutation(len(VOICES))[:2]]
    voices = [load_voice(name) for name in names]
    *readers, (_, script), _ = pool.items()
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        texts = sorted((text for _, text in script), key=len)[:4]
        lines = [
            (synthesize_to_file(voices[0], text, directory / f"{index}.wav"), text) for index, text in enumerate(texts)
        ]
        turns = generate_conversation(dict(readers) | {names[0]: lines}, seconds, rng)
        words = []
        at = turns[0].start + int(rng.uniform(1, 3) * SAMPLE_RATE)
        while at < turns[-1].end:
            near = [
                turn
                for turn in turns
                if turn.start - SAMPLE_RATE < at + SAMPLE_RATE and at < turn.end + SAMPLE_RATE // 2
            ]
            if not any(turn.start + SAMPLE_RATE // 2 < at < turn.end - SAMPLE_RATE for turn in near):
                at += SAMPLE_RATE // 2
                continue
            voice_index = 1 if any(turn.speaker == names[0] for turn in near) else int(rng.random() < 1 / 3)
            text = str(rng.choice(INTERJECTIONS))
            audio = read_trimmed(synthesize_to_file(voices[voice_index], text, directory / "word.wav")) * db_to_gain(
                rng.uniform(-4, 2)
            )
            words.append(Turn(len(readers) + voice_index, names[voice_index], at, audio, text))
            at += int(rng.uniform(2.5, 5) * SAMPLE_RATE)
    return sorted(turns + words, key=lambda turn: turn.start)


def convolve_response(dry: np.ndarray, response: np.ndarray) -> np.ndarray:
    return oaconvolve(dry[:, None].astype(np.float32), response.astype(np.float32), axes=0)


def cross_fade(dry: np.ndarray, responses: list[np.ndarray], progress: np.ndarray) -> np.ndarray:
    """Convolves each sample with the two responses on either side of its fractional index in `progress`."""
    taps, mics = responses[0].shape
    wet = np.zeros((len(dry) + taps, mics), np.float32)
    active = np.flatnonzero(dry)
    where = progress[active]
    for index, response in enumerate(responses):
        near = active[np.abs(where - index) < 1]
        # Convolve only the runs of samples near this position, which keeps a long walk cheap.
        for run in np.split(near, np.flatnonzero(np.diff(near) > taps) + 1):
            if len(run):
                span = slice(run[0], run[-1] + 1)
                piece = convolve_response(dry[span] * np.maximum(0, 1 - np.abs(progress[span] - index)), response)
                wet[span.start : span.start + len(piece)] += piece
    return wet


def convolve_moving_source(dry: np.ndarray, room: Room, path: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """Renders a speaker who moves along `path`, evenly spaced points. `progress` is each sample's position, 0 to 1."""
    early = [room.compute_response(point, EARLY_ORDER) for point in path]
    path_length_m = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    anchors = np.linspace(0, len(path) - 1, 1 + int(np.ceil(path_length_m / TAIL_STEP_M))).round().astype(int)
    tails = [room.compute_response(path[anchor]) - early[anchor] for anchor in anchors]
    between = progress * (len(anchors) - 1)
    # Unrelated tails add in power, so a plain cross-fade would dip 3 dB half way between them.
    power_compensation = 1 / np.hypot(between % 1, 1 - between % 1)
    return cross_fade(dry, early, progress * (len(path) - 1)) + cross_fade(dry * power_compensation, tails, between)


def make_sway_path(mouth: np.ndarray, length: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    heading = rng.uniform(0, 2 * np.pi)
    offsets = np.linspace(-SWAY_M / 2, SWAY_M / 2, round(SWAY_M / SWAY_STEP_M) + 1)
    phase = 2 * np.pi * (np.arange(length) / SAMPLE_RATE / rng.uniform(2, 5) + rng.random())
    return mouth + np.outer(offsets, [np.cos(heading), np.sin(heading), 0]), 0.5 + 0.5 * np.sin(phase)


def make_walk_path(mouth: np.ndarray, room: Room, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns an arc centered on the seat that crosses the neighbors' bearings, and the progress back and forth."""
    radius = 1.9
    height = 1.6
    arc = np.radians(WALK_ARC_DEG)
    x, y, _ = mouth - room.table
    bearings = np.arctan2(y, x) + np.linspace(-arc / 2, arc / 2, round(radius * arc / WALK_STEP_M) + 1)
    laps = np.arange(length) / SAMPLE_RATE * WALK_M_PER_S / (radius * arc)
    return np.array([room.get_position(bearing, radius, height) for bearing in bearings]), np.abs(laps % 2 - 1)


def generate_diffuse_noise(mics: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Returns pink noise at unit RMS with the coherence of a diffuse field, plus each microphone's self-noise."""
    freqs, _, spectra = stft(rng.standard_normal((len(mics), length), np.float32), SAMPLE_RATE, nperseg=1024)
    spacing = np.linalg.norm(mics[:, None] - mics, axis=2)
    values, vectors = np.linalg.eigh(np.sinc(2 * freqs[:, None, None] * spacing / SPEED_OF_SOUND_M_PER_S))
    # The symmetric root varies smoothly with frequency, which the bare eigenvectors do not.
    root = (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.mT
    root /= np.sqrt(np.maximum(freqs, 80))[:, None, None]
    noise = istft((root.astype(np.complex64) @ spectra.swapaxes(0, 1)).swapaxes(0, 1), SAMPLE_RATE)[1].T[:length]
    return noise / compute_rms(noise) + db_to_gain(-25) * rng.standard_normal(noise.shape, np.float32)


def generate_fan_noise(room: Room, length: int, rng: np.random.Generator) -> np.ndarray:
    """Returns air noise and blade harmonics from a point source, at unit RMS."""
    lead = SAMPLE_RATE  # The fan is already running when the recording starts.
    air = lfilter(*butter(1, 800, fs=SAMPLE_RATE), rng.standard_normal(length + lead))
    phase = 2 * np.pi * rng.uniform(90, 160) * np.arange(length + lead) / SAMPLE_RATE
    hum = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in range(1, 5)], axis=0)
    position = room.get_position(rng.uniform(0, 2 * np.pi), rng.uniform(1.2, 2.5), 0.9)
    noise = convolve_response(air / compute_rms(air) + 0.3 * hum, room.compute_response(position))[lead : lead + length]
    return noise / compute_rms(noise)


def render_audio(scene: Scene, turns: list[Turn], room: Room, rng: np.random.Generator) -> np.ndarray:
    length = (max(turn.end for turn in turns) // SAMPLE_RATE + 2) * SAMPLE_RATE
    dry = np.zeros((scene.speaker_count, length), np.float32)
    for turn in turns:
        dry[turn.seat, turn.start : turn.end] += turn.audio
    most_active = np.count_nonzero(dry, axis=1).argmax()

    speech = np.zeros((length, len(scene.mics)), np.float32)
    for speaker_index, mouth in enumerate(choose_seats(scene, room, rng)):
        if scene.name == "sway":
            wet = convolve_moving_source(dry[speaker_index], room, *make_sway_path(mouth, length, rng))
        elif scene.name == "walk" and speaker_index == most_active:
            wet = convolve_moving_source(dry[speaker_index], room, *make_walk_path(mouth, room, length))
        else:
            wet = convolve_response(dry[speaker_index], room.compute_response(mouth))
        speech += wet[:length]

    noise = generate_diffuse_noise(scene.mics, length, rng) * db_to_gain(-rng.uniform(12, 20))
    if scene.name == "fan":
        noise += generate_fan_noise(room, length, rng) * db_to_gain(FAN_DB)
    return (speech + noise * compute_rms(speech)) * db_to_gain(rng.uniform(-1.5, 1.5, len(scene.mics)))


def add_usb_channels(array: np.ndarray, turns: list[Turn]) -> np.ndarray:
    """Prepends a delayed, noise-gated mix, and appends the first seat's dry speech as the playback channel."""
    mix = np.roll(array.mean(axis=1), SAMPLE_RATE // 25)
    level = lfilter([0.005], [1, -0.995], np.abs(mix))
    playback = np.zeros(len(array))
    for turn in (turn for turn in turns if turn.seat == 0):
        playback[turn.start : turn.end] += turn.audio
    processed = mix * np.minimum(1, level / np.median(level)) ** 2
    return np.column_stack([1.5 * processed, array, 0.5 * playback / np.abs(playback).max()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--speech", type=Path, default=DATA_DIRECTORY / "speech")
    args = parser.parse_args()
    if not (args.speech / "transcripts.txt").is_file():
        parser.error(f"no transcripts.txt in {args.speech}: pass --speech or set SCRIBED_SHARED")
    speakers = read_speakers(args.speech)
    if len(speakers) < (required_count := max(scene.speaker_count for scene in SCENES)):
        parser.error(f"{args.speech} has {len(speakers)} speakers, and the scenes need {required_count}")

    # The order of summation, and so the last bit, would otherwise depend on the machine's cores.
    pra.constants.set("num_threads", 1)
    stm = []
    rttm = []
    for index, scene in enumerate(SCENES):
        # Each scene has its own generator, so that changing one leaves the others unchanged.
        rng = np.random.default_rng([args.seed, index])
        pool = {str(name): speakers[name] for name in rng.choice(list(speakers), scene.speaker_count, replace=False)}
        generate = {"solo": generate_monologue, "interject": generate_interjections}.get(
            scene.name, generate_conversation
        )
        turns = generate(pool, args.seconds, rng)
        room = Room(scene.mics, rng)
        array = render_audio(scene, turns, room, rng)
        array *= 0.5 / np.abs(array).max()
        channels = add_usb_channels(array, turns) if scene.name == "call" else array
        for layout, audio in {"array": channels, "single": array[:, 0]}.items():
            (args.out / layout).mkdir(parents=True, exist_ok=True)
            soundfile.write(args.out / layout / f"{scene.name}.wav", audio, SAMPLE_RATE, "PCM_16")
        for turn in turns:
            start = turn.start / SAMPLE_RATE
            end = turn.end / SAMPLE_RATE
            stm.append(f"{scene.name} 1 {turn.speaker} {start:.2f} {end:.2f} {turn.text}\n")
            rttm.append(f"SPEAKER {scene.name} 1 {start:.2f} {end - start:.2f} <NA> <NA> {turn.speaker} <NA> <NA>\n")
        print(f"{scene.name}: {len(array) / SAMPLE_RATE:.0f} s, {len(turns)} turns, RT60 {room.rt60:.2f} s", flush=True)
    (args.out / "ref.stm").write_text("".join(stm))
    (args.out / "ref.rttm").write_text("".join(rttm))


if __name__ == "__main__":
    main()
