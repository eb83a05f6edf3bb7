# uv comes from PATH, or else is installed into .tools on first use.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked
C_SOURCES = $(shell find csrc tests/c -name '*.[ch]')
# With this set, every process that a test starts would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo sync test test-c test-python test-torch test-aarch64 test-sanitizers test-packages lint format
.PHONY: bench bench-quick bench-quick-portable bench-quick-timing bench-compare bench-history asv-machine wheel clean

demo: | $(UV)
	$(RUN) roofbench demo

sync: | $(UV)
	$(UV) sync --locked --all-groups

test: test-c test-python

CONFIGURE = $(RUN) cmake -S . -G Ninja -DCMAKE_BUILD_TYPE=Release -DROOFBENCH_C_TESTS=ON

test-c: | $(UV)
	$(CONFIGURE) -B build/c-tests $(CMAKE_FLAGS)
	$(RUN) cmake --build build/c-tests
	$(RUN) ctest --test-dir build/c-tests --output-on-failure

test-python: | $(UV)
	$(RUN) --group interop pytest

# PyTorch is gigabytes in most builds, so it has an environment of its own, which CI does not make.
test-torch:
	python3 -m venv build/torch
	build/torch/bin/pip install --quiet torch==2.13.0 pytest pytest-timeout hypothesis .
	build/torch/bin/pytest tests/pytorch

# Older sanitizers can crash where addresses have more than 28 random bits.
SAME_ADDRESSES = $(shell setarch -R true 2> /dev/null && echo setarch -R)
SANITIZE = -g -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize

test-sanitizers: | $(UV)
	$(SAME_ADDRESSES) $(CONFIGURE) -B build/asan -DCMAKE_C_FLAGS='$(SANITIZE)=address,undefined' \
		-DCMAKE_C_FLAGS_RELEASE=-O1 -DROOFBENCH_CANARIES='heap;overflow'
	$(RUN) cmake --build build/asan
	$(SAME_ADDRESSES) $(RUN) ctest --test-dir build/asan --output-on-failure
	$(CONFIGURE) -B build/tsan -DCMAKE_C_FLAGS='$(SANITIZE)=thread' -DCMAKE_C_FLAGS_RELEASE=-O1 -DROOFBENCH_CANARIES=race
	$(RUN) cmake --build build/tsan --target test_pool test_classify canary
	$(SAME_ADDRESSES) $(RUN) ctest --test-dir build/tsan --output-on-failure --no-tests=error \
		--tests-regex '^(test_pool|test_classify|canary_race)$$'

# Builds the sdist and wheels, and tries them in fresh environments. PYTEST_FLAGS='-k lowest' picks a part.
test-packages: | $(UV)
	$(RUN) --group packages --group bench pytest tests/packages $(PYTEST_FLAGS)

# Cross-compiles the C code, and runs its tests under emulation, on Debian's kernels for 4 and 16 KiB pages.
test-aarch64: build/kernels/linux-image-arm64 build/kernels/linux-image-arm64-16k | $(UV)
	$(RUN) cmake -S . -B build/aarch64 -G Ninja -DCMAKE_BUILD_TYPE=Release -DROOFBENCH_C_TESTS=ON -DROOFBENCH_WERROR=ON \
		--toolchain tests/c/aarch64/toolchain.cmake -DROOFBENCH_KERNELS=$(CURDIR)/build/kernels
	$(RUN) cmake --build build/aarch64
	$(RUN) ctest --test-dir build/aarch64 --output-on-failure --parallel 2

build/kernels/%:
	tests/c/aarch64/fetch-kernel $* $@

lint: | $(UV)
	$(RUN) --group lint ruff check
	$(RUN) --group lint ruff format --check
	$(RUN) --group lint mypy
	$(RUN) --group lint lint-imports
	$(RUN) --group lint python docs/write_api.py | diff docs/api.md -
	$(RUN) --group lint clang-format --dry-run --Werror $(C_SOURCES)
	$(CONFIGURE) -B build/werror -DROOFBENCH_WERROR=ON
	$(RUN) cmake --build build/werror
	$(CONFIGURE) -B build/werror-portable -DROOFBENCH_WERROR=ON -DROOFBENCH_TIMING=OFF
	$(RUN) cmake --build build/werror-portable --target roofbench_core

format: | $(UV)
	$(RUN) --group lint ruff format
	$(RUN) --group lint ruff check --fix
	$(RUN) --group lint python docs/write_api.py > docs/api.md
	$(RUN) --group lint clang-format -i $(C_SOURCES)

ASV = $(RUN) --group bench asv --config asv_bench/asv.conf.json

# BENCH is a regular expression over benchmark names.
bench: asv-machine
	$(ASV) run --python=same --show-stderr --bench '$(or $(BENCH),.)' $(ASV_FLAGS)

bench-quick: bench-quick-portable bench-quick-timing

# These suites time no machine code, so a busy machine cannot fail them.
PORTABLE_SUITES = (classify|plots|pytorch|retime|tables|trace_check|traces|costs.(Classify|Tables|Pictures|Traces))[.]

bench-quick-portable:
	ROOFBENCH_BENCH_QUICK=1 $(MAKE) bench ASV_FLAGS=--quick BENCH='^$(PORTABLE_SUITES)'

bench-quick-timing:
	ROOFBENCH_BENCH_QUICK=1 $(MAKE) bench ASV_FLAGS=--quick BENCH='^(?!$(PORTABLE_SUITES))'

# Fails if the last commit is worse than BASE.
bench-compare: asv-machine
	$(ASV) continuous --show-stderr --bench '^(?!.*track_context_).*?(?:$(BENCH))' $(ASV_FLAGS) \
		$(or $(BASE),main) HEAD

bench-history: asv-machine
	$(ASV) run --skip-existing-successful --bench '$(or $(BENCH),.)' $(ASV_FLAGS) '$(or $(COMMITS),HEAD^!)'
	$(ASV) publish

asv-machine: | $(UV)
	$(ASV) machine --yes > /dev/null

wheel: | $(UV)
	$(UV) build --no-config

clean:
	rm -rf build dist .venv .tools asv_bench/.asv

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
