PYTHON ?= python3
BIN := .venv/bin
BENCH := .tools/bench/bin
# Many tests wait for a process or a disk, so there are two workers for each core.
WORKERS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))
QUICK := tests/memory tests/test_redaction.py tests/test_inbox.py tests/queue/test_lines.py \
	tests/agents/test_relevance.py tests/learning/test_evidence.py tests/workspace/test_files.py \
	tests/lanes/test_plans.py tests/lanes/test_checklists.py tests/lanes/test_reports.py \
	-k 'not (redis or semantic or old_sqlite)'

# The tests start lanemem hundreds of times, and an editable install is only compiled as it runs.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint reference promises bench

demo: .venv/.runtime
	@$(BIN)/lanemem demo

test: .venv/.dev
	@sh scripts/get_redis.sh
	@sh scripts/get_clients.sh
	@sh scripts/get_chromium.sh
	@sh scripts/get_old_sqlite.sh
	@sh scripts/get_git.sh
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

# Memory, relevance, the inbox, plans and a run. It needs no server, client or browser.
quick: .venv/.dev
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(QUICK) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.dev
	$(BIN)/python scripts/make_reference.py > docs/reference.md

# Records what is new in the public surface, and a home made by this version if there is none.
promises: .venv/.dev
	@sh scripts/get_redis.sh
	RECORD_PROMISES=1 $(BIN)/pytest tests/promises

# Measures an installed copy, as users have it.
bench: | $(BENCH)/pip
	@sh scripts/get_redis.sh
	@$(BENCH)/pip install --quiet '.[bench]'
	$(BENCH)/python -m benchmarks $(ARGS)

%/bin/pip:
	@$(PYTHON) scripts/make_venv.py $*

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@$(BIN)/pip install --quiet --editable '.[semantic]' || echo "The semantic extra cannot be installed here."
	@touch $@ .venv/.runtime
