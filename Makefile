PYTHON ?= python3
BIN := .venv/bin

PACKAGES := build-essential python3-venv ocl-icd-opencl-dev pocl-opencl-icd bubblewrap libdw1 oclgrind \
	spirv-tools llvm
# The compiler and the translator must match Oclgrind's LLVM, so the shell asks once that is installed.
LLVM = $$(dpkg-query -W -f '$${Depends}' 'liboclgrind-*' 2>/dev/null | grep -oPm1 'libllvm\K\d+')
# Not every release has the translator, and clmin works without.
INSTALL_LLVM_TOOLS = scripts/install-packages clang-$(LLVM) && { scripts/install-packages llvm-spirv-$(LLVM) || true; }
TEST_PACKAGES := debuginfod clinfo mesa-opencl-icd gdb default-jdk-headless libjna-java openssh-client openssh-server \
	qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross musl-tools wine wine64 gcc-mingw-w64-x86-64-win32
SLOW_TEST_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross cvise piglit ffmpeg

.PHONY: demo install test test-slow test-windows test-lowest wheels wheel-windows wheel-linux lint fuzz mutants verdicts development

demo: install
	$(BIN)/clmin demo

install:
	@scripts/install-packages $(PACKAGES)
	@$(INSTALL_LLVM_TOOLS)
	@$(MAKE) --no-print-directory .venv/installed

development:
	@scripts/install-packages $(PACKAGES) $(TEST_PACKAGES)
	@$(INSTALL_LLVM_TOOLS)
	@$(MAKE) --no-print-directory .venv/installed-dev

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

test-slow: development
	@scripts/install-packages $(SLOW_TEST_PACKAGES)
	$(BIN)/pytest -q -m slow

# Runs clmin on Windows's own Python, under Wine, with Intel's driver. It takes micromamba.
test-windows: development wheel-windows
	@scripts/install-packages unzip libwine-dev
	PATH="$(abspath $(BIN)):$$PATH" scripts/set-up-wine build/windows
	$(BIN)/pip install -q ziglang
	$(BIN)/pytest -q -m '' tests/windows tests/render/test_systems.py tests/targets/test_freebsd.py

wheels: wheel-windows wheel-linux

WHEEL = rm -rf build/lib.* && WINDOWS_CC=x86_64-w64-mingw32-gcc
wheel-windows: | $(BIN)/pip
	@scripts/install-packages gcc-mingw-w64-x86-64-win32
	$(WHEEL) WHEEL_PLATFORM=win_amd64 $(BIN)/pip wheel -q --no-deps -w dist .

# zig links against an older glibc than this machine's. The parts for Windows are in it too, for --target.
ZIG = $$($(BIN)/python -c 'import ziglang; print(ziglang.__path__[0])')/zig
wheel-linux: | $(BIN)/pip
	@scripts/install-packages gcc-mingw-w64-x86-64-win32
	$(BIN)/pip install -q ziglang
	$(WHEEL) WHEEL_PLATFORM=manylinux_2_28_x86_64 CC="$(ZIG) cc -s -target x86_64-linux-gnu.2.28" \
		$(BIN)/pip wheel -q --no-deps -w dist .

# The floors in pyproject.toml are promises too.
test-lowest: development
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install -q --python build/lowest --resolution lowest-direct -e '.[cluster]' 'pytest>=8' 'hypothesis>=6.100'
	build/lowest/bin/pytest -q \
		tests/cli tests/kernel tests/trace tests/render tests/targets/test_cluster.py

lint: development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m clmin.native linux windows

fuzz: development
	$(BIN)/python -m tests.fuzz

# Shows each one-line change that no test notices. ONLY='clmin.reduce.guard.*' narrows it.
ONLY := clmin.*
mutants: development
	$(BIN)/pip install -q -e '.[mutants]'
	rm -rf build/mutants
	$(BIN)/mutmut run '$(ONLY)'
	$(BIN)/mutmut results | sed -nE 's/: (survived|no tests)$$//p' | xargs -rn1 $(BIN)/mutmut show

# Takes hours, and can be stopped and run again. ICDS="a.icd b.icd" adds drivers to those that are installed.
verdicts: development
	$(BIN)/python -m benchmarks.open_programs $(ICDS:%=--icd %)
	$(BIN)/python -m benchmarks.planted_faults $(ICDS:%=--icd %)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("clmin needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@$(BIN)/python -m compileall -q src
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@ .venv/installed
