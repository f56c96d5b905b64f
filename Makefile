PYTHON := .venv/bin/python
SCRIBED := target/release/scribed
SPEAKER_MODEL := target/campplus.onnx

.PHONY: build demo test-tools test lint eval eval-short eval-files eval-lm stages trials network-trials bench scaling compare

build:
	@scripts/need alsa
	cargo build --release --locked

demo: build
	$(SCRIBED) demo

test-tools: node_modules .venv/apis $(SPEAKER_MODEL)
	@scripts/need alsa pulseaudio chromium espeak-ng ffmpeg ip libreoffice nginx openssl sox

test: test-tools
	cargo test --release --locked
	$(PYTHON) -m pytest --quiet -p no:cacheprovider tests/apis
	npm test

lint: node_modules .venv/lint
	@scripts/need alsa
	cargo fmt --check
	cargo clippy --release --all-targets --locked -- -D warnings
	npm run lint
	npm run typecheck
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy --ignore-missing-imports --disallow-untyped-defs benches demo models

eval: build .venv/scenes $(SPEAKER_MODEL)
	@scripts/need ffmpeg sctk
	$(PYTHON) benches/evaluate.py $(RUNS)

eval-files: build
	@scripts/need ffmpeg
	python3 benches/files.py

eval-short: build .venv/scorers
	$(PYTHON) benches/evaluate.py --short

eval-lm: build .venv/lm
	$(PYTHON) benches/lm.py

stages: build .venv/scenes
	$(PYTHON) benches/ablation.py

trials: build
	@scripts/need pulseaudio sox
	python3 benches/daemon_trials.py $(RUNS)

network-trials: build
	@scripts/need pulseaudio sox
	python3 benches/network_trials.py $(RUNS)

bench: build .venv/baseline
	$(PYTHON) benches/speed.py $(RUNS)

scaling: build .venv/scenes
	@scripts/need sox time
	$(PYTHON) benches/scaling.py $(RUNS)

compare: build .venv/scorers
	$(if $(BASELINE),,$(error set BASELINE to the path of a scribed binary to compare with))
	@scripts/need time
	$(PYTHON) benches/compare.py "$(BASELINE)" $(RUNS) $(if $(REPEAT),--repeat $(REPEAT))

$(SPEAKER_MODEL): tests/speaker_model/export.py .venv/speaker-model
	@mkdir -p target
	$(PYTHON) $< $@

node_modules: package-lock.json
	@scripts/need node
	@echo "Installing the page's test tools into node_modules"
	npm ci
	@touch $@

.venv/apis: tests/apis/requirements.txt
.venv/scorers: benches/requirements.txt
.venv/baseline: benches/requirements-baseline.txt
.venv/scenes: benches/requirements-scenes.txt
.venv/lint: benches/requirements-lint.txt
.venv/lm: benches/requirements-lm.txt
.venv/speaker-model: tests/speaker_model/requirements.txt
.venv/apis .venv/speaker-model .venv/scorers .venv/lm .venv/baseline .venv/scenes .venv/lint:
	@scripts/need python
	@echo "Installing $< into .venv"
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet -r $<
	@touch $@
