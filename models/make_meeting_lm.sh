#!/usr/bin/env bash
# Trains meeting.arpa.gz from the AMI training transcripts. Run `make build` before, and again after to embed it.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
scribed="${SCRIBED:-$root/target/release/scribed}"
text="${SCRIBED_SHARED:-$root/../shared}/data/text/ami-train.txt.gz"

temporary_directory="$(mktemp -d)"
trap 'rm -r "$temporary_directory"' EXIT
"$scribed" lm train --order 3 --normalise "$text" --output "$temporary_directory/full.arpa"
# The model is parsed at every start, so it is kept small.
"$scribed" lm prune "$temporary_directory/full.arpa" --max-ngrams 120000 --output "$root/models/meeting.arpa.gz"
