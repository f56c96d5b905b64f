"""Builds a biasing vocabulary from the rare words that a hypothesis misses, padded with distractors, and scores it."""

import gzip
import random
from collections import Counter

from project import DATA_DIRECTORY

ENTRY_COUNT = 200


def count_words(segments: list[dict]) -> Counter:
    """Counts the occurrences of each (recording, word)."""
    return Counter((segment["session_id"], word) for segment in segments for word in segment["words"].split())


def count_corpus_words() -> Counter:
    paths = sorted((DATA_DIRECTORY / "text").glob("*.txt*"))
    texts = (
        gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text() for path in paths
    )
    return Counter(word for text in texts for word in text.lower().split())


def count_rare_misses(reference: list[dict], hypothesis: list[dict]) -> Counter:
    """Counts the missed reference words that occur in none of the meeting corpora."""
    known = count_corpus_words()
    missed = (count_words(reference) - count_words(hypothesis)).items()
    return Counter({key: count for key, count in missed if key[1] not in known and key[1].isalpha()})


def build_vocabulary(misses: Counter, spoken: list[dict]) -> list[str]:
    """Returns the words of `misses`, then rare corpus words that do not occur in the segments `spoken`."""
    targets = sorted({word for _, word in misses})
    spoken_words = {word for _, word in count_words(spoken)}
    distractors = sorted(
        w for w, n in count_corpus_words().items() if n == 1 and w.isalpha() and len(w) > 4 and w not in spoken_words
    )
    return targets + random.Random(1).sample(distractors, ENTRY_COUNT - len(targets))


def score_biasing(entries: list[str], reference: list[dict], unbiased: list[dict], biased: list[dict]) -> dict:
    """Compares the hypotheses without and with the vocabulary `entries`.

    Other errors are missed words that are not entries. False alarms are entries that were output but not spoken.
    """
    misses = count_rare_misses(reference, unbiased)
    remaining_misses = count_words(reference) - count_words(biased)

    def count_false_alarms(hypothesis: list[dict]) -> int:
        return sum(
            count for (_, word), count in (count_words(hypothesis) - count_words(reference)).items() if word in entries
        )

    def count_other_errors(hypothesis: list[dict]) -> int:
        return sum(
            count
            for (_, word), count in (count_words(reference) - count_words(hypothesis)).items()
            if word not in entries
        )

    return {
        "rare_misses": misses.total(),
        "corrected_percent": round(100 * (misses - remaining_misses).total() / max(1, misses.total()), 1),
        "added_other_errors": count_other_errors(biased) - count_other_errors(unbiased),
        "false_alarms": count_false_alarms(biased),
    }
