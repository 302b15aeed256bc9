PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
# pip compiles nothing, so that Python compiles only the modules in use, and each only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: sample test pytest lint benchmark gpu detector

sample: $(VENV)/.dev
	$(VENV)/bin/snakemake --cores all --resources gpu=2 --config study=sample

# Side by side, because the linters use one core.
test: $(VENV)/.dev
	$(MAKE) --jobs 2 --keep-going lint pytest

pytest: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

benchmark: $(VENV)/.dev $(VENV)/.benchmark
	for name in encoding detector epoch heads tuning training idle diagnosis audit commands agreement evaluation; do \
		$(VENV)/bin/python -m benchmarks.$$name || exit; \
	done

# Builds the ready detector, and replaces the package's copy of it.
detector: $(VENV)/.dev
	$(VENV)/bin/snakemake --cores all --resources gpu=2 --config study=detector
	$(VENV)/bin/snakemake prune --cores 1 --config study=detector
	cp results/detector/runs/ready/package-*/* src/fiadd/models/detector/

# Uses random weights and synthetic posts, so that nothing is downloaded.
gpu: $(VENV)/.dev $(VENV)/.benchmark
	$(VENV)/bin/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('No GPU is visible.')"
	$(VENV)/bin/pytest tests/test_devices.py tests/training tests/encoding
	$(VENV)/bin/python -m benchmarks.encoding --random 50000
	$(VENV)/bin/python -m benchmarks.epoch --random
	$(VENV)/bin/python -m benchmarks.heads
	$(VENV)/bin/python -m benchmarks.tuning --random --posts 5000

# One stamp for each extra of pyproject.toml.
$(VENV)/.dev $(VENV)/.benchmark: $(VENV)/.%: pyproject.toml requirements.txt
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --constraint requirements.txt --editable '.[$*]'
	touch $@
