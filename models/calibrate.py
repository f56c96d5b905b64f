#!/usr/bin/env python3
"""Measure the input statistics of each of Parakeet's matrices, and write them for the model conversion.

For each input: its mean, which is subtracted before quantization, and its standard deviation, by which it is scaled.
A dead feed-forward unit gets a deviation of zero, and the conversion prunes it.
"""

import argparse
import io
import re
import subprocess
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch
from safetensors.torch import save_file
from scipy.signal import fftconvolve, resample_poly
from torch import Tensor
from train_speaker_embedding import DATA_DIRECTORY, SAMPLE_RATE, TARGET_RMS
from transformers import AutoProcessor, ParakeetForTDT

MODELS = Path(__file__).resolve().parent
READER_COUNT = 48
LANGUAGE_COUNT = 25
MAX_CLIP_S = 6
PADDING_FRAMES = 32
# The key and value projections share the query projection's input.
CALIBRATED_LAYERS = re.compile(r"linear\d?$|[qo]_proj|pointwise|subsampling.layers.[36]|encoder_projector|joint.head")
# A unit is dead below this fraction of the average unit's output. Few units lie within a factor of 100 of it.
DEAD_UNIT_THRESHOLD = 1e-5
# The int8 kernels in src/nn require widths that are multiples of this.
WIDTH_MULTIPLE = 128


def synthesize_languages() -> Iterator[np.ndarray]:
    """Yields a sentence in each of the model's languages, so that no language-specific unit appears dead."""
    table = (MODELS.parent / "src/asr/decode/language.rs").read_text()
    sentences = re.findall(r'\("(\w\w)", .*, "(.+)"\),', table)
    assert len(sentences) == LANGUAGE_COUNT, f"found {len(sentences)} languages in language.rs, not {LANGUAGE_COUNT}"
    for code, sentence in sentences:
        wave = subprocess.check_output(["espeak-ng", "-v", code, "--stdout", f"{sentence} 1947, 68."])
        audio, rate = soundfile.read(io.BytesIO(wave))
        yield resample_poly(audio, SAMPLE_RATE, rate)


def generate_clips() -> Iterator[np.ndarray]:
    rng = np.random.default_rng(1)
    readers = [
        soundfile.read(path)[0] for path in sorted((DATA_DIRECTORY / "voices").glob("*.flac"))[: 2 * READER_COUNT]
    ]
    rooms = sorted((DATA_DIRECTORY / "rooms").glob("*.flac"))
    for index, (reader, other) in enumerate(zip(readers[::2], readers[1::2], strict=True)):
        audio = reader[: int(rng.uniform(0.7, MAX_CLIP_S) * SAMPLE_RATE)]
        if index % 3 == 0:
            audio = audio + 0.5 * np.resize(other, len(audio))
        if index % 2 == 0:
            audio = fftconvolve(audio, soundfile.read(rooms[index % len(rooms)])[0][:, 0])[: len(audio)]
            audio += rng.normal(0, audio.std() * rng.uniform(0.02, 0.4), len(audio))
        yield resample_poly(resample_poly(audio, 1, 2), 2, 1) if index % 5 == 0 else audio
    yield readers[0][: 2 * MAX_CLIP_S * SAMPLE_RATE]
    yield rng.normal(size=2 * SAMPLE_RATE)
    yield np.sin(np.cumsum(np.repeat(rng.uniform(0.05, 0.5, 8), SAMPLE_RATE // 4)))
    yield from synthesize_languages()


def compute_moments(model: ParakeetForTDT, extract: Callable) -> dict[str, tuple[Tensor, Tensor]]:
    """Returns the mean and standard deviation of each matrix's inputs, over clips preprocessed as in scribed."""
    sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    for name, module in model.named_modules():
        if CALIBRATED_LAYERS.search(name):

            def accumulate_moments(module: torch.nn.Module, inputs: tuple[Tensor], name: str = name) -> None:
                rows = inputs[0].movedim(-1 if isinstance(module, torch.nn.Linear) else 1, -1).flatten(0, -2).double()
                sums[name] = sums[name] + torch.stack([rows.pow(power).sum(0) for power in range(3)])

            module.register_forward_pre_hook(accumulate_moments)
    for audio in generate_clips():
        normalized = (audio * TARGET_RMS / audio.std()).astype(np.float32)
        features = extract(normalized, sampling_rate=SAMPLE_RATE, return_tensors="pt")["input_features"]
        floor = features.quantile(0.03, dim=1, keepdim=True).expand(-1, PADDING_FRAMES, -1)
        model.generate(input_features=torch.cat([features, floor], 1))
    return {name: (s[1] / s[0], (s[2] / s[0] - (s[1] / s[0]) ** 2).clamp(min=0).sqrt()) for name, s in sums.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=MODELS / "calibration.safetensors")
    output = parser.parse_args().output
    manifest = tomllib.loads((MODELS / "parakeet.toml").read_text())
    torch.set_grad_enabled(False)
    model = ParakeetForTDT.from_pretrained(manifest["repository"]).eval()
    extract = AutoProcessor.from_pretrained(manifest["repository"]).feature_extractor
    tensors = {}
    for name, (mean, deviation) in compute_moments(model, extract).items():
        if name.endswith("linear2"):
            gain = model.get_submodule(name).weight.norm(dim=0)
            power = (mean**2 + deviation**2) * gain**2
            dead_count = int((power < DEAD_UNIT_THRESHOLD * (deviation * gain).square().mean()).sum())
            deviation[power.argsort()[: dead_count - dead_count % WIDTH_MULTIPLE]] = 0
        tensors[name] = torch.stack([mean, deviation]).bfloat16()
    save_file(tensors, output)


if __name__ == "__main__":
    main()
