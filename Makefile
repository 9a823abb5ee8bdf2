PYTHON ?= python3
PYTEST_FLAGS ?= -n 2 --dist worksteal
BIN := .venv/bin

.PHONY: demo test test-floors gpu lint

demo: .venv/.installed
ifdef VIDEO
	$(BIN)/gar predict "$(VIDEO)" --render
else
	$(BIN)/gar demo
endif

test: .venv/.installed
	$(BIN)/pytest $(PYTEST_FLAGS)

# The tests with the oldest version of each dependency. The onnx extra needs a later torch.
test-floors: .venv-floors/.installed
	.venv-floors/bin/pytest $(PYTEST_FLAGS)

# Every benchmark, and the GPU tests. It downloads nothing, and fails at once without a CUDA device.
gpu: export HF_HUB_OFFLINE = 1
gpu: .venv/.installed
	$(BIN)/gar speed prior features epoch recipe loader video memory --device cuda \
		--random-weights --clips 320 --minutes 2
	$(BIN)/gar speed recipe --device cuda --set runtime.compile=true
	$(BIN)/pytest -m gpu

lint: .venv/.installed node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

node_modules/.installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv-floors/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-floors
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > .venv-floors/pins.txt
	.venv-floors/bin/pip install --quiet --constraint .venv-floors/pins.txt --editable ".[test]"
	touch $@
