#!/usr/bin/env python3
"""Save the reference features, encoder output and tokens that `transformers` computes for the start of the demo.

Needs torch, transformers, librosa, safetensors and soundfile. Run it again whenever demo/meeting.flac changes.
"""

from pathlib import Path

import soundfile
import torch
from safetensors.torch import save_file
from transformers import AutoProcessor, ParakeetForTDT

MODEL = "nvidia/parakeet-tdt-0.6b-v3"
REVISION = "541d1f99c6b0c3cd0b11a95167540bb8edefd82b"
SAMPLE_COUNT = 72_000
ORACLE_DIRECTORY = Path(__file__).resolve().parent


def main() -> None:
    audio, rate = soundfile.read(
        ORACLE_DIRECTORY.parents[1] / "demo" / "meeting.flac", frames=SAMPLE_COUNT, dtype="float32"
    )
    processor = AutoProcessor.from_pretrained(MODEL, revision=REVISION)
    model = ParakeetForTDT.from_pretrained(MODEL, revision=REVISION, dtype=torch.float32)

    inputs = processor(audio[:, 0], sampling_rate=rate, return_tensors="pt")
    features = inputs["input_features"]
    mask = inputs["attention_mask"]
    with torch.inference_mode():
        encoder = model.encoder(input_features=features, attention_mask=mask, output_attention_mask=True)
        encoded = model.encoder_projector(encoder.last_hidden_state)
        steps = model.generate(input_features=features, attention_mask=mask, return_dict_in_generate=True).sequences[0]
    # The sequence opens with the decoder's start token, and holds a blank for every step that emitted nothing.
    tokens = steps[1:][steps[1:] != model.config.blank_token_id]
    text = processor.decode(tokens, skip_special_tokens=True)

    # The centred STFT yields one frame more than the masks call valid.
    tensors = {
        "features": features[0][mask[0].bool()],
        "encoded": encoded[0][encoder.attention_mask[0].bool()],
        "tokens": tokens.to(torch.int32),
    }
    save_file(tensors, ORACLE_DIRECTORY / "values.safetensors", metadata={"text": text})
    print({name: tuple(tensor.shape) for name, tensor in tensors.items()}, text)


if __name__ == "__main__":
    main()
