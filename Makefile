PYTHON ?= python3
BIN := .venv/bin
GLMSIM := $(BIN)/glmsim
STUDIES ?= studies

.PHONY: demo test test-early setup lint slurm-demo bench bench-agreement bench-calibration bench-groups bench-scale bench-sweep replicate golden lock

demo: .venv/ready
	$(GLMSIM) run configs/demo.yaml -o $(STUDIES)/demo
	$(GLMSIM) summarize $(STUDIES)/demo --by data_family,fit_family,fit_link
	$(GLMSIM) report $(STUDIES)/demo

# These need no Stan, and so run while it compiles.
EARLY := $(patsubst %,tests/test_%.py,config diagnostics discrete families formulas kernels screen summary tables)

test: .venv/dev-ready
	$(MAKE) -j2 setup test-early
	$(BIN)/pytest -n 3 --dist loadgroup $(addprefix --ignore=,$(EARLY))

test-early: lint
	$(BIN)/pytest $(EARLY)

setup: .venv/ready
	$(GLMSIM) setup

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

slurm-demo: .venv/ready
	$(GLMSIM) plan configs/demo.yaml -o $(STUDIES)/slurm-demo --shards 4
	set -e; cluster=$$(mktemp -d /tmp/slurm-XXXXXX); \
	trap 'slurm/local-slurm stop $$cluster; rm -rf $$cluster' EXIT; \
	settings=$$(slurm/local-slurm start $$cluster); eval "$$settings"; \
	$(GLMSIM) submit $(STUDIES)/slurm-demo --profile slurm/local.yaml --wait
	$(GLMSIM) summarize $(STUDIES)/slurm-demo --by data_family,fit_family,fit_link

bench: .venv/dev-ready
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/wide.py
	$(BIN)/python benchmarks/groups.py speed
	$(BIN)/python benchmarks/questions.py
	$(BIN)/python benchmarks/scale.py metrics rows report

bench-groups: .venv/ready
	$(BIN)/python benchmarks/groups.py

bench-agreement: .venv/dev-ready
	$(BIN)/python benchmarks/agreement.py

bench-calibration: .venv/ready
	$(BIN)/python benchmarks/calibration.py

bench-sweep: .venv/ready
	$(BIN)/python benchmarks/sweep.py

bench-scale: .venv/dev-ready
	$(BIN)/python benchmarks/scale.py

replicate: .venv/ready
	$(GLMSIM) run configs/paper_unit.yaml -o $(STUDIES)/paper_unit --engine fast
	$(GLMSIM) run configs/paper_positive.yaml -o $(STUDIES)/paper_positive --engine fast
	$(BIN)/python benchmarks/replicate.py $(STUDIES)/paper_unit $(STUDIES)/paper_positive

golden: .venv/dev-ready
	$(BIN)/python tests/golden.py

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	touch $@

.venv/dev-ready: .venv/ready
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --quiet -o requirements.lock
