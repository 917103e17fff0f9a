PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --no-compile --constraint constraints.txt
# pip would compile on one core, and the libraries' own tests too. A few of their files need a newer Python.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib innerproduct || true

.PHONY: report test quick bench

report: .venv/installed
	$(BIN)/snakemake --cores 4

test: .venv/installed-programs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

quick: .venv/installed-programs
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not real and not whole"

bench: .venv/installed-dev
	for part in "" .hooks .patching .split .cases .series .checkpoints .compare; do $(BIN)/python -m benchmarks$$part || exit; done

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	$(COMPILE)
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	$(COMPILE)
	touch $@

.venv/installed-programs: .venv/installed-dev scripts/install_test_programs.sh
	scripts/install_test_programs.sh .venv
	touch $@
