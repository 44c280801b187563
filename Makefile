PYTHON ?= python3

.PHONY: demo test kafka bench

demo: .venv-demo/installed
	.venv-demo/bin/bayesd demo $(ARGS)

test: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports
	.venv-test/bin/pytest $(ARGS)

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
