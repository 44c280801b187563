PYTHON ?= python3

.PHONY: demo test test-all lint kafka bench

demo: .venv-demo/installed
	.venv-demo/bin/bayesd demo $(ARGS)

test: lint
	.venv-test/bin/pytest -m 'not slow' $(ARGS)

test-all: lint
	.venv-test/bin/pytest $(ARGS)

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

kafka:
	$(PYTHON) -m tests.broker.launcher

bench: .venv-bench/installed
	@.venv-bench/bin/python -m benchmarks $(ARGS)

.PRECIOUS: .venv-%/installed
.venv-%/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv-$*" >&2
	@$(PYTHON) -m venv .venv-$*
	@.venv-$*/bin/pip install --quiet --constraint constraints.txt --editable '.[$*]' >&2
	@touch $@
