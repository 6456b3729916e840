PYTHON ?= python3.14
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test test-slow lint lint-js docs benchmark constraints

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14) and "assay needs Python 3.14: make PYTHON=/path/to/it")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@

# Keeps all that it writes inside .assay/, and leaves no server running.
demo: export PREFECT_HOME := $(CURDIR)/.assay/prefect
demo: $(READY)
	$(BIN)/assay run configs/helpdesk/eval.yaml < /dev/null
	$(BIN)/assay report latest --output .assay/demo.html

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal -m 'not slow'

# An environment without assay, for the agents of configs/frameworks.
.venv/frameworks/.ready: configs/frameworks/requirements.txt | $(READY)
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(@D)/bin/python --requirement $<
	touch $@

# An environment with the oldest release of each dependency that pyproject.toml allows.
.venv/lowest/.ready: pyproject.toml | $(READY)
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/uv pip install --quiet --system-certs --python $(@D)/bin/python --resolution lowest-direct --editable '.[math]'
	touch $@

test-slow: $(READY) .venv/frameworks/.ready .venv/lowest/.ready
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

node_modules/.ready: package.json
	npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

lint-js: node_modules/.ready
	node_modules/.bin/eslint src/assay/report/assets src/assay/web/assets
	node_modules/.bin/tsc

docs: $(READY)
	$(BIN)/python -m tests.support.reference

benchmark: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

constraints:
	echo uv | $(BIN)/uv pip compile --quiet --system-certs pyproject.toml - --extra dev --universal --python-version 3.14 \
		--no-header --no-annotate --output-file constraints.txt
