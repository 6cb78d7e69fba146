# make upload DATASET=layout-2 [ROOT=dir] [REPO=org/name] [ARGS='--workers 4']

PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= $(if $(filter gdb,$(DATASET)),gdb)

# These reach the recipes as variables of the shell, so a space or a quote in one is just text.
override DATASET := $(value DATASET)
override ROOT := $(value ROOT)
override REPO := $(value REPO)
export DATASET ROOT REPO

BIN := $(VENV)/bin
CONFIG := "configs/$$DATASET.yaml"
PLACES := $(CONFIG) $${ROOT:+--root "$$ROOT"} $${REPO:+--repo "$$REPO"}
READY := $(VENV)/installed $(EXTRAS:%=$(VENV)/installed-%)
DEV := $(VENV)/installed-dev

SAMPLE_ROOT := data/layout-2-sample
ifeq ($(DATASET)$(ROOT)$(findstring --root,$(ARGS))$(wildcard data/gdb-dataset),layout-2)
PLACES := $(CONFIG) --root $(SAMPLE_ROOT) --out out/layout-2-sample
SAMPLE := sample
endif

.DEFAULT_GOAL := help
.PHONY: help upload diff verify release test test-hub test-sweep test-windows lint bench constraints dataset sample compiled

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' Makefile
	@echo "The first four take DATASET=name [ROOT=dir] [REPO=org/name] [ARGS=...] [EXTRAS='s3 dask']."

upload: dataset $(READY) $(SAMPLE) ## Publish configs/DATASET.yaml, to REPO or else to out/DATASET
	@$(BIN)/shardship upload $(PLACES) $(ARGS)
	@[ -n "$$REPO" ] || grep -q '^repo:' $(CONFIG) || echo "To publish to the Hub: make upload" \
		"DATASET=$$DATASET $(if $(SAMPLE)$(ROOT),ROOT=dir )REPO=org/name" >&2

diff: dataset $(READY) $(SAMPLE) ## Show what an upload would change
	@$(BIN)/shardship diff $(PLACES) $(ARGS)

verify: dataset $(READY) $(SAMPLE) ## Check the published dataset
	@$(BIN)/shardship verify $(PLACES) $(ARGS)

release: dataset $(READY) ## For a scheduled job: diff, upload if anything changed, verify and tag
	@[ -n "$$REPO" ] || grep -q '^repo:' $(CONFIG) || \
		{ echo "A release needs REPO=org/name, or a repo in the config." >&2; exit 2; }
	@[ -z "$(SAMPLE)" ] && { [ -n "$$ROOT" ] || grep -q '^root:' $(CONFIG); } || \
		{ echo "A release needs ROOT=dir, or a root in the config that exists." >&2; exit 2; }
	@$(BIN)/shardship release $(PLACES) $(ARGS)

test: compiled ## Run the tests
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

# The longest come first, and go to the workers one at a time.
test-sweep: compiled ## Fail and kill at every point, and play many histories of two publishers
	$(BIN)/pytest -n auto --maxschedchunk 1 --full-sweep tests/push/test_sweep.py \
		tests/push/test_two_actors.py tests/changes/test_many_patches.py tests/changes/test_edit.py \
		tests/writer/test_kills.py tests/commands/test_erase.py tests/compare/test_slips.py $(ARGS)

test-hub: $(DEV) ## Try the real Hub, in a new repo REPO=you/name that this creates and deletes
	@[ -n "$$REPO" ] || { echo "Set REPO to the name of a repo that does not exist yet." >&2; exit 2; }
	$(BIN)/python -m tests.hub_trial "$$REPO"

test-windows: $(DEV) ## Run the tests on Windows' Python under Wine. Needs wine and micromamba
	.ci/test-windows $(VENV) $(ARGS)

lint: $(DEV) ## Run ruff on all code, and strict mypy and import-linter on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(DEV) ## Measure shardship beside its peers. ARGS names single cases
	$(BIN)/python -m tests.benchmarks $(ARGS)

constraints: $(DEV) ## Pin the versions that are installed now
	{ echo '# The versions that the tests ran with. `make constraints` writes this.'; \
		$(BIN)/pip freeze --exclude-editable; } > constraints.txt

# Where Python may not write bytecode, each process that a test starts would compile the package.
compiled: $(DEV)
	@$(BIN)/python -m compileall -q pipeline tests/support

dataset:
	@[ -f $(CONFIG) ] || { echo "Set DATASET to one of:" \
		$(basename $(notdir $(wildcard configs/*.yaml))) >&2; exit 2; }

sample: $(READY)
	@[ -z "$$REPO$(findstring --repo,$(ARGS))" ] || { echo "There is no data/gdb-dataset, and" \
		"synthetic data never goes to the Hub. Name GDB's bundle with ROOT=dir." >&2; exit 2; }
	@echo "There is no data/gdb-dataset and no ROOT, so this uses a synthetic sample in" \
		"$(SAMPLE_ROOT), with out/layout-2-sample as the target." >&2
	@[ -d $(SAMPLE_ROOT) ] || { rm -rf $(SAMPLE_ROOT).partial && \
		$(BIN)/python tests/support/layout2_tree.py $(SAMPLE_ROOT).partial --samples 24 --scale 0.5 && \
		mv $(SAMPLE_ROOT).partial $(SAMPLE_ROOT); }

$(VENV)/installed: pyproject.toml constraints.txt
	@echo "Setting up $(VENV). This takes a minute, once." >&2
	@[ -x $(BIN)/pip ] || $(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable . >&2
	@$(BIN)/python -m compileall -q pipeline
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]' >&2
	@touch $@
