#!/usr/bin/env python3
"""Train a 4-gram on the AMI text and compare it with KenLM's. Prints JSON, and exits with 1 if they differ."""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import kenlm
from project import DATA_DIRECTORY, SCRIBED, require_data

TRAIN_TEXT = DATA_DIRECTORY / "text" / "ami-train.txt.gz"
TEST_TEXT = DATA_DIRECTORY / "text" / "ami-dev.txt.gz"
# The results of KenLM's own trainer on the same text, with blank lines skipped.
EXPECTED = {"ngrams": [9722, 127425, 346135, 474209], "unknown": 1511, "tokens": 84101}
EXPECTED_PERPLEXITY = 92.27


def run_lm(*arguments: str | Path) -> dict:
    return json.loads(subprocess.check_output([SCRIBED, "lm", *arguments]))


def score_with_kenlm(path: Path) -> dict:
    """Returns the kenlm package's perplexity and token counts on `TEST_TEXT` for the ARPA file `path`."""
    config = kenlm.Config()
    config.show_progress = False
    config.arpa_complain = kenlm.ARPALoadComplain.NONE
    model = kenlm.Model(str(path), config)
    with gzip.open(TEST_TEXT, "rt", encoding="utf-8") as lines:
        scores = [score for line in lines if line.strip() for score in model.full_scores(line)]
    known = [log_prob for log_prob, _, unknown in scores if not unknown]
    return {"perplexity": 10 ** (-sum(known) / len(known)), "unknown": len(scores) - len(known), "tokens": len(scores)}


def compare_with_kenlm(name: str, path: Path) -> list[str]:
    actual = run_lm("perplexity", path, TEST_TEXT)
    expected = score_with_kenlm(path)
    print(json.dumps({"model": name, "scribed": actual, "kenlm": expected}))
    return [
        f"{name}: {key} is {actual[key]}, but {expected[key]} with kenlm"
        for key in actual
        if abs(actual[key] - expected[key]) > 1e-3
    ]


def main() -> None:
    require_data(TRAIN_TEXT)
    with tempfile.TemporaryDirectory() as directory:
        trained, pruned, small, mixed = (Path(directory, name) for name in ("trained", "pruned", "small", "mixed"))
        metrics = run_lm("train", "--order", "4", TRAIN_TEXT, "--output", trained)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(json.dumps({"ngrams": metrics["ngrams"], "train_cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2)}))
        metrics |= run_lm("perplexity", trained, TEST_TEXT)
        failures = [f"{key} is {metrics[key]}, not {value}" for key, value in EXPECTED.items() if metrics[key] != value]
        if abs(metrics["perplexity"] / EXPECTED_PERPLEXITY - 1) > 0.005:
            failures.append(f"perplexity is {metrics['perplexity']}, not within 0.5% of {EXPECTED_PERPLEXITY}")

        run_lm("prune", trained, "--threshold", "1e-6", "--output", pruned)
        run_lm("train", "--order", "2", "--min-count", "2", TRAIN_TEXT, "--output", small)
        run_lm("mix", pruned, small, "--weights", "0.7,0.3", "--output", mixed)
        for path in (trained, pruned, mixed):
            failures += compare_with_kenlm(path.name, path)
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
