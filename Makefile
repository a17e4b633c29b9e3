# Needs only Python, git and make: uv goes into .tools, and the locked environment into .venv.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test test-servers lint benchmarks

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

benchmarks: .venv/.installed
	.tools/bin/uv sync --frozen --all-extras --group peers
	.venv/bin/python -m benchmarks

.venv/.installed: pyproject.toml uv.lock .tools/bin/uv
	.tools/bin/uv sync --frozen --all-extras --inexact
	touch $@

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
