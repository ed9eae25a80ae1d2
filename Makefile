# Short ways into CMake and the test tools. Each target first installs what it lacks.

JOBS ?= $(shell nproc)
VENV := .venv
PYTHON_TOOLS := $(VENV)/installed

# TSan cannot cope with how widely newer kernels randomise addresses. Containers may forbid this.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: all demo dev unit wheel python test sanitize-build sanitize sanitize-rest fuzz lint format bench clean

all: ## Build the libraries and build/bin/stepscope
	@scripts/install-packages build
	@test -f build/build.ninja || cmake --preset default --log-level=WARNING
	@cmake --build --preset default --parallel $(JOBS) --target stepscope-cli

demo: all ## Profile a small model, and leave its traces in build/demo
	build/bin/stepscope demo --logdir build/demo

dev: ## Build the tests, examples and benchmarks too
	@scripts/install-packages build unit
	@cmake --preset dev --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build --preset dev --parallel $(JOBS)

unit: dev ## Run the quick C++ tests
	ctest --preset dev --parallel $(JOBS)

wheel: $(PYTHON_TOOLS) ## Build a wheel that carries the libraries it needs, in dist/
	@scripts/install-packages build
	@rm -f dist/stepscope-*.whl
	PATH="$(abspath $(VENV))/bin:$$PATH" CMAKE_ARGS="$(CMAKE_FLAGS)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist .

python: wheel ## Install it in .venv
	$(VENV)/bin/pip install --quiet --force-reinstall --no-deps dist/stepscope-*.whl

test: $(PYTHON_TOOLS) unit python ## Run all tests, those against the real viewers included
	@scripts/install-packages interop
	@scripts/unpack-prometheus build/prometheus
	@# Without bytecode, each import of TensorFlow takes four times as long.
	PYTHONDONTWRITEBYTECODE= $(VENV)/bin/pytest --numprocesses $(JOBS)

sanitize-build: ## Only build for the next target
	@scripts/install-packages build unit
	@set -e; for preset in asan tsan; do \
	  cmake --preset $$preset --log-level=WARNING; \
	  cmake --build --preset $$preset --parallel $(JOBS); \
	done

sanitize: sanitize-build ## Run the core's and the readers' tests under ASan and UBSan, and the core's under TSan
	$(FIXED_ADDRESSES) ctest --preset asan --parallel $(JOBS)
	$(FIXED_ADDRESSES) ctest --preset tsan --parallel $(JOBS)

sanitize-rest: ## Run the other C++ tests under ASan and UBSan
	@scripts/install-packages build unit
	@cmake --preset asan --log-level=WARNING
	@cmake --build --preset sanitize-rest --parallel $(JOBS)
	$(FIXED_ADDRESSES) ctest --preset sanitize-rest --parallel $(JOBS)

fuzz: $(PYTHON_TOOLS) dev ## Fuzz each parser for 5 minutes; FUZZ="--only npy --seconds 30" does less
	@scripts/install-packages fuzz
	@cmake --preset fuzz --log-level=WARNING
	@cmake --build --preset fuzz --parallel $(JOBS)
	$(VENV)/bin/python tests/fuzz/run.py --jobs $(JOBS) $(FUZZ)

lint: $(PYTHON_TOOLS) ## Check all code with clang-format, clang-tidy, ruff and mypy
	@scripts/install-packages build unit lint
	JOBS=$(JOBS) scripts/lint

format: $(PYTHON_TOOLS) ## Format all code
	@scripts/install-packages lint
	scripts/lint --format

bench: python ## Measure speed and memory beside the floor and the peers
	@$(MAKE) --no-print-directory dev
	@cmake --build --preset dev --parallel $(JOBS) --target peer_benchmarks
	$(VENV)/bin/python benchmarks/run.py

clean: ## Remove the build, and keep .venv
	rm -rf build build-wheel dist

$(PYTHON_TOOLS): requirements-dev.txt
	@scripts/make-venv $(VENV) $<
	@touch $@
