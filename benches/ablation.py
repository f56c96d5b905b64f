#!/usr/bin/env python3
"""Print a Markdown table of the WER with one processing stage disabled at a time."""

import logging

from evaluate import measure_run

ARRAY_SETS = ["mixed/array", "scenes/array"]
SETS_BY_SETTING = {
    "revision.separate": ARRAY_SETS,
    "revision.dereverberate": ARRAY_SETS,
    "revision.refine_edges": ARRAY_SETS,
    "revision.crosstalk": ARRAY_SETS,
    "revision.wiener": ["mixed/single"],
    "array.health": ["mixed/faulty"],
}


def main() -> None:
    logging.disable(logging.WARNING)
    print("| Disabled | WER |\n|---|---|")
    for setting, names in SETS_BY_SETTING.items():
        runs = [{"set": name, "options": ["--set", f"{setting}=false"]} for name in names]
        cells = [f"`{run['set']}` {measure_run(run)['wer']}" for run in runs]
        print(f"| `{setting}` | {', '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
