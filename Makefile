PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of processes, each of which would otherwise compile the source again.
PYTEST = env -u PYTHONDONTWRITEBYTECODE OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q
# tests/conftest.py makes the groups, and puts them in order.
IN_PARALLEL := -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: run quick test test-all test-gpu test-lowest lint

run: .venv/installed
	$(BIN)/dist-engine train digits --workers 2

# pyproject.toml says what each marker means.
quick: .venv/installed-dev
	$(PYTEST) $(IN_PARALLEL) -m 'not processes and not slow and not cluster and not gpu'

test: .venv/installed-dev
	$(PYTEST) $(IN_PARALLEL) -m 'not cluster and not gpu'

test-all: test
	$(PYTEST) $(IN_PARALLEL) -m 'cluster and not gpu'

test-gpu: .venv/installed-dev
	$(PYTEST) -m gpu

# `make test` with the lowest version of each dependency. TESTS narrows it to some files.
# The records of the public surface are in the words of today's typer and pydantic, so their tests are left out.
test-lowest: BIN := .venv/lowest/bin
test-lowest: .venv/lowest/installed
	$(PYTEST) $(IN_PARALLEL) -m 'not cluster and not gpu' --ignore tests/release/test_surface.py $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q dist_engine ops launch
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# pip cannot resolve to the lowest versions, and uv can. The tests' own tools come at their newest. Naming aiobotocore
# keeps moto from installing a botocore that it cannot use.
.venv/lowest/installed: UV_PIP := VIRTUAL_ENV=.venv/lowest .venv/lowest/bin/uv pip
.venv/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv/lowest
	.venv/lowest/bin/pip install --quiet uv
	$(UV_PIP) install --quiet --resolution lowest-direct --only-binary :all: --editable '.[all]'
	$(UV_PIP) install --quiet aiobotocore hypothesis jsonschema 'moto[server]' onnxruntime pandas pytest pytest-timeout pytest-xdist
	$(UV_PIP) check
	touch $@
