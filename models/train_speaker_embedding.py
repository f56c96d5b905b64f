#!/usr/bin/env python3
"""Train the speaker embedding network on one utterance from each of many speakers, and write its weights.

With so little speech per speaker, the network would learn the words instead of the voice. So speed perturbation
makes several speakers of each utterance, and every crop is augmented with reverberation, noise, equalization and a
pitch shift.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import soundfile
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

SAMPLE_RATE = 16_000
MEL_BANDS = 128
TARGET_RMS = 0.02
LOG_GUARD = 2.0**-24
SPEEDS = (0.82, 0.91, 1.0, 1.1, 1.21)
ROOM_COUNT = 4
CROP_FRAMES = 128
BATCH_SIZE = 96
# Each layer's kernel size, stride and output width. They must match the network in src/diarization.
LAYERS = ((4, 2, 192), (4, 2, 192), (4, 2, 256), (3, 1, 256), (1, 1, 640))
# The first half of an embedding is invariant to the room. The second encodes the speaker and the room together.
HALF_EMBEDDING_SIZE = 80
DATA_DIRECTORY = Path(os.environ.get("SCRIBED_SHARED", Path(__file__).resolve().parents[2] / "shared")) / "data"


def compute_band_edges() -> np.ndarray:
    step = np.log(6.4) / 27
    mel = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, MEL_BANDS + 2)
    return np.where(mel < 15, mel * 200 / 3, 1000 * np.exp((mel - 15) * step))


def build_mel_filterbank() -> Tensor:
    edges = compute_band_edges()[:, None]
    hertz = np.arange(257) * SAMPLE_RATE / 512
    low = edges[:-2]
    middle = edges[1:-1]
    high = edges[2:]
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).clip(0)
    return torch.tensor((triangles * 2 / (high - low)).T, dtype=torch.float32)


MEL_FILTERBANK = build_mel_filterbank()
CENTER_FREQUENCIES = torch.tensor(compute_band_edges()[1:-1], dtype=torch.float32)


def compute_mel_power(audio: Tensor) -> Tensor:
    """Returns the acoustic model's features before the logarithm, with `audio` normalized to `TARGET_RMS`."""
    audio = (audio - audio.mean()) * TARGET_RMS / audio.std().clamp(min=1e-6)
    frames = functional.pad(audio[1:] - 0.97 * audio[:-1], (201, 200)).unfold(0, 400, 160)[: len(audio) // 160]
    spectrum = torch.fft.rfft(frames * torch.hann_window(400, periodic=False), 512)
    return (spectrum.real.square() + spectrum.imag.square()) @ MEL_FILTERBANK


def simulate_response(rng: np.random.Generator, direct_db: float) -> Tensor:
    """Returns an impulse response: a direct path, a few reflections, and a tail whose high frequencies decay first."""
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    decay = 6.9 / rng.uniform(0.2, 0.8)
    bright = rng.standard_normal(len(time))
    dull = np.convolve(rng.standard_normal(len(time)), np.ones(4) / 2, "same")
    response = (bright * np.exp(-1.6 * decay * time) + dull * np.exp(-decay * time)) * (time > 0.003)
    response[rng.integers(30, 500, 8)] += rng.normal(0, 10, 8)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return torch.tensor(response, dtype=torch.float32)


def augment_utterance(path: Path, rng: np.random.Generator) -> list[list[Tensor]]:
    """Returns log-mel frames, indexed by speed and then by room. The first room is nearly anechoic."""
    audio = torch.tensor(soundfile.read(path, dtype="float32")[0])
    size = 320_000
    spectrum = torch.fft.rfft(audio, size)

    def render(speed: float, direct_db: float) -> Tensor:
        length = 3200 * round(100 / speed + rng.integers(-1, 2))
        resampled = torch.fft.irfft(spectrum, length)[: len(audio) * length // size]
        fft = 1 << (len(resampled) + SAMPLE_RATE // 2).bit_length()
        reverberant = torch.fft.irfft(
            torch.fft.rfft(resampled, fft) * torch.fft.rfft(simulate_response(rng, direct_db), fft)
        )
        return (compute_mel_power(reverberant[: len(resampled)]) + 1e-12).log().half()

    return [[render(s, rng.uniform(-10, 8) if index else 25) for index in range(ROOM_COUNT)] for s in SPEEDS]


def build_pitch_shifts() -> Tensor:
    """Returns matrices that shift the harmonics of a log-mel frame and keep its spectral envelope."""
    near = torch.exp(-(((CENTER_FREQUENCIES[:, None] - CENTER_FREQUENCIES) / 140) ** 2) / 2)
    envelope = near / near.sum(0)
    bands = torch.arange(MEL_BANDS)
    shifts = []
    for factor in np.exp(np.linspace(-0.2, 0.2, 21)):
        distances = bands[:, None] - torch.tensor(
            np.interp(CENTER_FREQUENCIES.numpy() / factor, CENTER_FREQUENCIES.numpy(), bands.numpy())
        )
        moved = (torch.sinc(distances) * torch.sinc(distances / 3) * (distances.abs() < 3)).float()
        shifts.append(envelope + (torch.eye(MEL_BANDS) - envelope) @ (moved / moved.sum(0)))
    return torch.stack(shifts)


class CropSampler:
    def __init__(self, voices: list[list[Tensor]], rng: np.random.Generator) -> None:
        self.voices = voices
        self.rng = rng
        self.shifts = build_pitch_shifts()
        self.sampling_weights = np.array([len(rooms[0]) for rooms in voices], dtype=float)
        self.white = compute_mel_power(torch.randn(30 * SAMPLE_RATE))
        self.white /= self.white.mean(0)
        self.ripples = torch.cos(torch.arange(1, 9)[:, None] * torch.linspace(0, np.pi, MEL_BANDS))
        self.room_equalizers = self.sample_equalizer(0.3, len(voices) * ROOM_COUNT)

    def sample_crop(self, frames: Tensor) -> Tensor:
        return frames[
            (torch.arange(CROP_FRAMES) + int(self.rng.integers(max(1, len(frames) - CROP_FRAMES)))) % len(frames)
        ]

    def sample_equalizer(self, depth: float, count: int = BATCH_SIZE) -> Tensor:
        return (torch.randn(count, 1, 8) * depth / torch.arange(1, 9).sqrt()) @ self.ripples

    def sample_batch(self) -> tuple[Tensor, Tensor]:
        """Returns crops and their labels, `speaker * ROOM_COUNT + room`.

        The first half keep their pitch and their room's equalization.
        """

        def sample_uniform(low: float, high: float) -> Tensor:
            return torch.empty(BATCH_SIZE, 1, 1).uniform_(low, high)

        labels = ROOM_COUNT * self.rng.choice(
            len(self.voices), BATCH_SIZE, p=self.sampling_weights / self.sampling_weights.sum()
        )
        labels += self.rng.integers(ROOM_COUNT, size=BATCH_SIZE)
        speech = torch.stack(
            [self.sample_crop(self.voices[index // ROOM_COUNT][index % ROOM_COUNT]) for index in labels]
        ).float()
        kept, moved = speech.chunk(2)
        kept += self.room_equalizers[labels[: len(kept)]] + self.sample_equalizer(0.1, len(kept))
        shift = (10 + 4 * torch.randn(len(moved))).round().clamp(0, 20).long()
        speech = torch.cat([kept, moved @ self.shifts[shift] + self.sample_equalizer(0.3, len(moved))]).exp()
        tilt = speech.mean((0, 1)).log() * sample_uniform(0.2, 1.1) + self.sample_equalizer(0.6)
        steady = tilt.exp() * speech.mean() / tilt.exp().mean(2, keepdim=True) * 10 ** -sample_uniform(0.3, 3.5)
        noise = torch.stack([self.sample_crop(self.white) for _ in labels]) * steady
        mixed = speech + noise + speech.roll(1, 0) * 10 ** -sample_uniform(1, 6)
        # Some crops are limited to the telephone band.
        passband = torch.where(
            (sample_uniform(0, 1) < 0.06) & ((CENTER_FREQUENCIES > 3700) | (CENTER_FREQUENCIES < 200)), 1e-4, 1.0
        )
        return (mixed * (passband * 10 ** sample_uniform(-0.8, 0.8)) + LOG_GUARD).log(), torch.tensor(labels)


class EmbeddingNetwork(nn.Module):
    """Maps log-mel frames to a frame embedding and the logit of its pooling weight, for every eighth frame."""

    def __init__(self) -> None:
        super().__init__()
        widths = [MEL_BANDS, *(width for _, _, width in LAYERS)]
        self.layers = nn.ModuleList(nn.Linear(w * k, out) for w, (k, _, out) in zip(widths, LAYERS, strict=False))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])
        self.head = nn.Linear(widths[-1] + MEL_BANDS, 2 * HALF_EMBEDDING_SIZE + 1)
        self.whiten = nn.BatchNorm1d(2 * HALF_EMBEDDING_SIZE, affine=False)

    def forward(self, frames: Tensor) -> Tensor:
        frames = (frames + 12) / 3
        spectra = frames[:, : frames.shape[1] // 8 * 8].unflatten(1, (-1, 8)).mean(2)
        for layer, norm, (size, stride, _) in zip(self.layers, self.norms, LAYERS, strict=True):
            padded = functional.pad(frames, (0, 0, size // 3, size // 3))
            count = frames.shape[1] // stride
            taps = torch.cat([padded[:, tap::stride][:, :count] for tap in range(size)], 2)
            frames = norm(layer(taps.flatten(0, 1))).relu().unflatten(0, (-1, count))
        return self.head(torch.cat([functional.dropout(frames, 0.15, self.training), 2 * spectra], 2))

    def compute_embeddings(self, frames: Tensor) -> Tensor:
        out = self(frames)
        weights = out[..., -1:].sigmoid()
        pooled = self.whiten((out[..., :-1] * weights).sum(1) / weights.sum(1))
        return functional.normalize(pooled.unflatten(1, (2, HALF_EMBEDDING_SIZE)), dim=2)

    def fold_batch_norms(self) -> dict[str, Tensor]:
        """Returns each layer's weight and bias, with its batch norm folded in."""
        scale = functional.pad((self.whiten.get_buffer("running_var") + 1e-5).rsqrt(), (0, 1), value=1)
        bias = self.head.bias - functional.pad(self.whiten.get_buffer("running_mean"), (0, 1))
        tensors = {"head.weight": self.head.weight * scale[:, None], "head.bias": bias * scale}
        for index, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            gain = norm.get_parameter("weight") / (norm.get_buffer("running_var") + 1e-5).sqrt()
            centered = layer.get_parameter("bias") - norm.get_buffer("running_mean")
            tensors[f"{index}.weight"] = layer.get_parameter("weight") * gain[:, None]
            tensors[f"{index}.bias"] = centered * gain + norm.get_parameter("bias")
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}


def orthogonalize(update: Tensor) -> Tensor:
    """Applies Newton-Schulz steps as in the Muon optimizer, whose torch implementation is slow on a CPU."""
    tall = update.shape[0] > update.shape[1]
    update = (update.T if tall else update) / (update.norm() + 1e-7)
    for _ in range(4):
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    return update.T if tall else update


def compute_margin_loss(embeddings: Tensor, centers: Tensor, labels: Tensor, margin: float) -> Tensor:
    cosines = embeddings @ functional.normalize(centers).T
    return functional.cross_entropy(16 * (cosines - margin * functional.one_hot(labels, len(centers))), labels)


def train_network(sampler: CropSampler, steps: int) -> EmbeddingNetwork:
    network = EmbeddingNetwork()
    voices, room_centers = (
        nn.Parameter(0.02 * torch.randn(len(sampler.voices), count, HALF_EMBEDDING_SIZE)) for count in (2, ROOM_COUNT)
    )
    momenta = {layer.get_parameter("weight"): torch.zeros(()) for layer in network.layers}
    adam = torch.optim.Adam([voices, room_centers, *(p for p in network.parameters() if p not in momenta)], fused=True)
    for step in range(steps):
        frames, labels = sampler.sample_batch()
        embeddings = network.compute_embeddings(frames)
        margin = 0.15 * min(1, 2 * step / steps)
        kept = slice(BATCH_SIZE // 2)
        loss = compute_margin_loss(embeddings[:, 0], voices[:, 0], labels // ROOM_COUNT, margin)
        loss += 0.6 * compute_margin_loss(
            embeddings[kept, 1], (voices[:, 1:] + room_centers).flatten(0, 1), labels[kept], margin
        )
        network.zero_grad()
        adam.zero_grad()
        loss.backward()
        schedule = min((step + 1) / 30, 1, 1.5 * (1 - step / steps))
        adam.param_groups[0]["lr"] = 4e-3 * schedule
        adam.step()
        for weight, momentum in momenta.items():
            assert weight.grad is not None
            momenta[weight] = 0.9 * momentum + weight.grad
            weight.data.mul_(1 - 1e-3 * schedule).sub_(
                0.02 * schedule * orthogonalize(weight.grad + 0.9 * momenta[weight])
            )
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--voices", type=Path, default=DATA_DIRECTORY / "voices")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("voices.safetensors"))
    args = parser.parse_args()
    torch.manual_seed(1)
    rng = np.random.default_rng(1)
    voices = [rooms for path in sorted(args.voices.glob("*.flac")) for rooms in augment_utterance(path, rng)]
    save_file(train_network(CropSampler(voices, rng), args.steps).fold_batch_norms(), args.output)


if __name__ == "__main__":
    main()
