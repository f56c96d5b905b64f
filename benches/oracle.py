"""Finds each lattice's oracle path, the one closest to the reference. Its WER bounds the gain from any rescoring."""

import functools
from collections import defaultdict
from pathlib import Path

import numpy as np
from score import normalize_text

COLLAR_S = 1.0


@functools.cache
def normalize_link_word(word: str) -> list[str]:
    return [] if word == "!NULL" else normalize_text(word.lstrip("\\")).split()


def find_oracle_path(links: list[dict], reference_words: list[str]) -> tuple[float, list[str]]:
    """Returns the score and words of the path that best matches any span of `reference_words`.

    The score is the correct words minus the insertions, with the acoustic score as a tie-breaker.
    """
    best: dict[str, list[tuple[float, tuple[str, ...]]]] = {"0": [(0.0, ())] * (len(reference_words) + 1)}
    for link in links:
        row = best[link["S"]]
        for word in normalize_link_word(link["W"]):
            previous_row = row
            row = [(row[0][0] - 1, row[0][1])]
            for index, target in enumerate(reference_words):
                options = [
                    (previous_row[index][0] + (word == target), previous_row[index][1]),
                    (previous_row[index + 1][0] - 1, previous_row[index + 1][1]),
                ]
                row.append(max(*options, row[-1]))
        row = [(score + 1e-4 * float(link["a"]), (*words, link["W"])) for score, words in row]
        best[link["E"]] = list(map(max, best.get(link["E"], row), row))
    score, words = max(best[links[-1]["E"]])
    return score, [word.lstrip("\\") for word in words if word != "!NULL"]


def build_oracle_transcript(directory: Path, reference: list[dict]) -> list[dict]:
    """Aligns each lattice in `directory` with each concurrent speaker's words, and with all of them in time order."""
    words: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    for segment in reference:
        timestamps = np.linspace(segment["start_time"], segment["end_time"], len(segment["words"].split()))
        words[segment["session_id"]] += [
            (t, segment["speaker"], w) for t, w in zip(timestamps, segment["words"].split(), strict=True)
        ]
    hypothesis = []
    for path in sorted(directory.glob("*.slf")):
        lines = [dict(field.split("=", 1) for field in line.split()) for line in path.read_text().splitlines()]
        name = path.stem.rsplit("-", 1)[0]
        times = [float(line["t"]) for line in lines if "t" in line]
        nearby_words = sorted(word for word in words[name] if times[0] - COLLAR_S < word[0] < times[-1] + COLLAR_S)
        candidates = {
            tuple(w for _, s, w in nearby_words if speaker in (s, None))
            for speaker in {None, *(s for _, s, _ in nearby_words)}
        }
        _, path_words = max(
            find_oracle_path([line for line in lines if "J" in line], list(candidate)) for candidate in candidates
        )
        if text := normalize_text(" ".join(path_words)).strip():
            hypothesis.append(
                {"session_id": name, "speaker": "all", "start_time": times[0], "end_time": times[-1], "words": text}
            )
    return hypothesis
