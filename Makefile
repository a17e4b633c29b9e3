# Needs only Python, git and make: uv goes into .tools, and the locked environment into .venv.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

# On Linux, XGBoost's build without GPU support saves hundreds of megabytes. Both builds fill the same folder.
GPU_PACKAGES := xgboost nvidia-nccl-cu12 nvidia-nccl-cu13
SMALL_XGBOOST := $(if $(filter Linux,$(shell uname)),--group small-xgboost $(GPU_PACKAGES:%=--no-install-package %))
SYNC := .tools/bin/uv sync --frozen --all-extras $(SMALL_XGBOOST)

.PHONY: run test test-servers lint floors benchmarks

run: .venv/.installed
	.venv/bin/liftgate run

test: .venv/.installed
	.venv/bin/pytest --numprocesses 2 --dist worksteal -m "not servers"

test-servers: .venv/.installed
	.venv/bin/pytest --numprocesses 2 --dist worksteal -m servers

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The lowest versions that pyproject.toml allows must train, promote, score, serve and rerun.
floors: .tools/bin/uv
	.tools/bin/uv venv --quiet --clear --no-config --python $(PYTHON) build/floors
	.tools/bin/uv pip install --quiet --no-config --python build/floors --resolution lowest-direct --editable .
	build/floors/bin/python tests/floors.py

benchmarks: .venv/.installed
	$(SYNC) --group peers
	.venv/bin/python -m benchmarks

.venv/.installed: pyproject.toml uv.lock .tools/bin/uv
	$(SYNC) --inexact
	touch $@

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
