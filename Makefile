PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
PDL := .venv-pdl

.PHONY: bench demo fuzz test test-browser test-cluster test-embedded check

demo: $(VENV)/.local
	@$(BIN)/callsheet demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist worksteal --maxprocesses 8 -m "not embedded and not browser and not cluster"

test-browser: $(VENV)/.dev
	$(BIN)/pytest -q -m browser

# The tests of the store itself, and of the parts of the host that lean on it most.
ON_POSTGRES := tests/store tests/recovery tests/host/conformance tests/tavern/test_chats.py \
	tests/tools/test_chat.py $(patsubst %,tests/host/test_%.py,cast chats commits memory \
	previews recognition retries rollback skills steering)

test-cluster: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m cluster tests/cluster tests/store/postgres
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not cluster" --postgres $(ON_POSTGRES)

test-embedded: $(VENV)/.dev $(VENV)/.local
	$(BIN)/pytest -q -m embedded

check: $(VENV)/.dev $(VENV)/.local
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	awk '/^# bot.py$$/ {on = 1} /^```/ {on = 0} on' docs/hosting.md > $(VENV)/bot.py
	test -s $(VENV)/bot.py && $(BIN)/mypy --strict $(VENV)/bot.py
	$(BIN)/lint-imports

fuzz: $(VENV)/.dev $(VENV)/.fuzz
	$(BIN)/python -m tests.fuzz.campaign $(FUZZ)

bench: $(VENV)/.dev $(PEERS)/.installed $(PDL)/bin/pdl-lint
	$(BIN)/python tests/benchmarks/figures.py --peers-python $(PEERS)/bin/python \
		--pdl-lint $(PDL)/bin/pdl-lint $(BENCH)

$(PEERS)/.installed: tests/benchmarks/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# Apart from the other peers, so that its requirements cannot change their pinned versions.
$(PDL)/bin/pdl-lint:
	$(PYTHON) -m venv $(PDL)
	$(PDL)/bin/python -m pip install --quiet --disable-pip-version-check prompt-declaration-language==0.9.3

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that a target installs only what it needs.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
