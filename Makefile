PYTHON ?= python3

.PHONY: demo test test-all test-lowest test-newest lint kafka bench

demo: .venv-demo/installed
	.venv-demo/bin/bayesd demo $(ARGS)

test: lint
	.venv-test/bin/pytest -m 'not slow' $(ARGS)

test-all: lint
	.venv-test/bin/pytest $(ARGS)

# The quick tests on an installed wheel, with the lowest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/lowest_versions.py >.venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt '.[test]'
	.venv-lowest/bin/pytest -m 'not slow' $(ARGS)

# The same with the newest versions, since the pinned ones may have no wheels for it. Set PYTHON to the newest.
test-newest:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install --quiet --prefer-binary '.[test]'
	.venv-newest/bin/pytest -m 'not slow' $(ARGS)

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
