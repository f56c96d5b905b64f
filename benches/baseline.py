#!/usr/bin/env python3
"""The baseline system: Parakeet TDT 0.6B v3 on OpenVINO, segmented by Silero VAD.

OpenVINO with NNCF int8 was the fastest CPU runtime for this model of those tried
(PyTorch f32 and bf16, ONNX Runtime f32 and int8, OpenVINO bf16 and int8).

  baseline.py encoder 3 10 30      milliseconds for the encoder on clips of those lengths, as JSON
  baseline.py transcribe FILE...   STM on standard output; the time without loading, as JSON on standard error

The first call converts the model into ~/.cache/scribed-baseline, which takes a few minutes.
"""

import argparse
import contextlib
import json
import os
import sys
import time
from pathlib import Path

os.environ.update(CI="true", NNCF_CI="1")  # turns both libraries' telemetry off

import librosa
import numpy as np
import openvino as ov
import soundfile
import torch
from project import DATA_DIRECTORY, SAMPLE_RATE
from silero_vad import get_speech_timestamps, load_silero_vad
from transformers import AutoProcessor, ParakeetForTDT

MODEL = "nvidia/parakeet-tdt-0.6b-v3"
CACHE_DIRECTORY = Path.home() / ".cache" / "scribed-baseline"
SPEECH_FILES = sorted((DATA_DIRECTORY / "speech").glob("*.flac"))
FRAME_S = 0.08
BLANK = 8192
MAX_TOKENS_PER_FRAME = 10
VAD_OPTIONS = {
    "min_silence_duration_ms": 500,
    "speech_pad_ms": 200,
    "max_speech_duration_s": 20,
    "min_speech_duration_ms": 100,
}
processor = AutoProcessor.from_pretrained(MODEL)


def read_audio(path: Path) -> np.ndarray:
    """Returns audio of shape [channels, samples] at 16 kHz."""
    audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return librosa.resample(audio.T, orig_sr=rate, target_sr=SAMPLE_RATE)


def extract_features(audio: np.ndarray) -> np.ndarray:
    return processor.feature_extractor(audio, sampling_rate=SAMPLE_RATE, return_tensors="np")["input_features"]


def convert_model() -> None:
    import nncf

    model = ParakeetForTDT.from_pretrained(MODEL, attn_implementation="eager").eval()

    class Submodel(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

    class Encoder(Submodel):
        def forward(self, mel: torch.Tensor) -> torch.Tensor:
            return self.model.encoder_projector(self.model.encoder(mel).last_hidden_state)[0]

    class Predictor(Submodel):
        def forward(self, token: torch.Tensor, hidden: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, ...]:
            output, state = self.model.decoder.lstm(self.model.decoder.embedding(token), (hidden, cell))
            return self.model.decoder.decoder_projector(output)[0], *state

    class Joint(Submodel):
        def forward(self, summed: torch.Tensor) -> torch.Tensor:
            return self.model.joint.head(summed.relu())

    def export(part: Submodel, shapes: list[list[int]], *example: torch.Tensor) -> ov.Model:
        dynamic_axes = [
            {axis: torch.export.Dim.AUTO for axis, size in enumerate(shape) if size < 0} for shape in shapes
        ]
        with torch.no_grad():
            return ov.convert_model(torch.export.export(part, example, dynamic_shapes=dynamic_axes), input=shapes)

    state = torch.zeros(2, 1, 640)
    encoder = export(Encoder(), [[1, -1, 128]], torch.zeros(1, 300, 128))
    calibration = nncf.Dataset([extract_features(read_audio(path)[0]) for path in SPEECH_FILES[::16]])
    parts = {
        "predictor": export(
            Predictor(), [[1, 1], [2, 1, 640], [2, 1, 640]], torch.tensor([[BLANK]]), state, state.clone()
        ),
        "joint": nncf.compress_weights(export(Joint(), [[1, 640]], torch.zeros(1, 640))),
        "encoder-float": encoder,
        "encoder-int8": nncf.quantize(
            encoder.clone(), calibration, model_type=nncf.ModelType.TRANSFORMER, subset_size=25
        ),
    }
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        ov.save_model(part, CACHE_DIRECTORY / f"{name}.xml")


class Recognizer:
    def __init__(self, weights: str, threads: int) -> None:
        core = ov.Core()
        options = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        self.encode, self.predict, self.join = (
            core.compile_model(CACHE_DIRECTORY / f"{name}.xml", "CPU", options)
            for name in (f"encoder-{weights}", "predictor", "joint")
        )

    def transcribe(self, audio: np.ndarray) -> tuple[str, float, float]:
        """Decodes greedily. Returns the text, and the seconds at which its first token starts and its last ends."""
        frames = self.encode(extract_features(audio))[0]
        zeros = np.zeros((2, 1, 640), np.float32)
        predicted, *state = self.predict([np.array([[BLANK]]), zeros, zeros]).to_tuple()
        tokens = []
        times = []
        frame = 0
        while frame < len(frames):
            logits = self.join(frames[frame] + predicted)[0][0]
            token = int(logits[: BLANK + 1].argmax())
            duration = int(logits[BLANK + 1 :].argmax())
            if token != BLANK:
                tokens.append(token)
                times.append(frame)
                predicted, *state = self.predict([np.array([[token]]), *state]).to_tuple()
            frame += duration or int(
                token == BLANK or times[-MAX_TOKENS_PER_FRAME:].count(frame) == MAX_TOKENS_PER_FRAME
            )
        if not tokens:
            return "", 0, 0
        text = processor.tokenizer.decode(tokens, skip_special_tokens=True, group_tokens=False)
        return text, times[0] * FRAME_S, (times[-1] + 1) * FRAME_S


def time_encoder(recognizer: Recognizer, lengths: list[float]) -> dict[str, float]:
    speech = np.concatenate([read_audio(path)[0] for path in SPEECH_FILES[:20]])
    medians = {}
    for seconds in lengths:
        mel = extract_features(speech[: int(seconds * SAMPLE_RATE)])
        runs = []
        for _ in range(9):
            start = time.perf_counter()
            recognizer.encode(mel)
            runs.append(time.perf_counter() - start)
        medians[f"{seconds:g}"] = round(1000 * float(np.median(runs[2:])), 1)
    return medians


def transcribe_files(recognizer: Recognizer, paths: list[Path], each_channel: bool) -> dict[str, float]:
    vad = load_silero_vad(onnx=True)
    recognizer.transcribe(read_audio(SPEECH_FILES[0])[0])
    audio_s = 0.0
    start_time = time.perf_counter()
    for path in paths:
        audio = read_audio(path)
        audio_s += audio.shape[1] / SAMPLE_RATE
        for channel, signal in enumerate(audio if each_channel else [audio.mean(0)], 1):
            for span in get_speech_timestamps(torch.tensor(signal), vad, **VAD_OPTIONS):
                text, start, end = recognizer.transcribe(signal[span["start"] : span["end"]])
                offset = span["start"] / SAMPLE_RATE
                if text:
                    print(f"{path.stem} {channel} channel{channel} {offset + start:.2f} {offset + end:.2f} {text}")
    wall_s = time.perf_counter() - start_time
    return {"audio_s": round(audio_s, 1), "wall_s": round(wall_s, 2), "times_real_time": round(audio_s / wall_s, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--weights", choices=["int8", "float"], default="int8")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("encoder").add_argument("seconds", type=float, nargs="+")
    transcribe = commands.add_parser("transcribe")
    transcribe.add_argument("files", type=Path, nargs="+")
    transcribe.add_argument("--each-channel", action="store_true", help="instead of mixing the channels down")
    args = parser.parse_args()

    torch.set_num_threads(1)
    if not (CACHE_DIRECTORY / "encoder-int8.bin").exists():
        with contextlib.redirect_stdout(sys.stderr):
            convert_model()
    recognizer = Recognizer(args.weights, args.threads)
    if args.command == "encoder":
        print(json.dumps(time_encoder(recognizer, args.seconds)))
    else:
        print(json.dumps(transcribe_files(recognizer, args.files, args.each_channel)), file=sys.stderr)


if __name__ == "__main__":
    main()
