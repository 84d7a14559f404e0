# Every target builds the environment that it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
OUT ?= out/corpus
DATA ?= $(OUT)
RUN ?= out/run

BIN := $(VENV)/bin
C_TYPES := $(shell find curate -name '*.pxd')
CORE := setup.py $(C_TYPES) $(C_TYPES:.pxd=.py)
COMPILED := curate/_binaries/.built
CORE_TESTS := tests/curate/extract tests/curate/test_dedup.py tests/curate/test_languages.py tests/curate/test_repair.py
.PHONY: dataset pretrain test test-slow test-clusters lint install
.NOTPARALLEL:

# On a CPU, two ranks show tensor parallelism at work. With GPUs, the command itself spreads over all that there are.
LAYOUT = $(if $(filter --tp% --pp% --dp% --ep%,$(ARGS)),,$(shell \
	$(BIN)/python -c 'import torch; print("" if torch.cuda.is_available() else "--tp 2")'))

dataset: $(VENV)/.base $(COMPILED)
	$(BIN)/webtext dataset $(INPUT) --out "$(OUT)" $(ARGS)

# With no DATA, train on the corpus in OUT, and make it first if it is not there.
pretrain: $(VENV)/.train
	@if [ "$(origin DATA)" = file ] && [ ! -e "$(OUT)/manifest.json" ]; then $(MAKE) dataset ARGS=; fi
	$(BIN)/webtext pretrain $(if $(filter --data --data=%,$(ARGS)),,--data "$(DATA)") --out "$(RUN)" $(LAYOUT) $(ARGS)
	$(if $(filter --dry-run --help -h,$(ARGS)),,$(BIN)/webtext generate "$(RUN)" --prompt "The" --max-tokens 40 --seed 0)

# The tests start hundreds of processes, which should neither compile our source again nor fight over the cores.
test test-slow test-clusters: export PYTHONDONTWRITEBYTECODE =
test test-slow test-clusters: export OMP_NUM_THREADS = 1

test: $(VENV)/.dev $(COMPILED)
	$(BIN)/python -m pytest -m "not slow and not cluster" -n 2 --dist worksteal $(ARGS)

test-slow: $(VENV)/.dev $(COMPILED)
	$(BIN)/python -m pytest -m slow -n 2 --dist loadfile $(ARGS)
	$(if $(ARGS),,WEBTEXT_COMPILED=0 $(BIN)/python -m pytest -m "not slow" -n 2 --dist worksteal $(CORE_TESTS))
	$(if $(ARGS),,$(MAKE) test-clusters)

test-clusters: $(VENV)/.dev $(COMPILED) .tools/job-servers/prism
	tests/clusters/on_loopback.sh $(BIN)/python -m pytest tests/clusters $(ARGS)

.tools/job-servers/prism:
	tests/clusters/build_servers.sh $(@D)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.dev $(COMPILED)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "webtext needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@ $(COMPILED)

$(VENV)/.train $(VENV)/.dev: $(VENV)/.%: setup.cfg constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	@touch $@ $(VENV)/.base $(VENV)/.train $(COMPILED)

# An edited module of the core runs as Python until it is compiled again.
$(COMPILED): $(CORE) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	@touch $@
