PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORTABLE := test_ranks or test_pages or test_cuda_ or opencl
CONDA ?= micromamba
SYCL ?= $(CURDIR)/.sycl
TOOLS ?= $(CURDIR)/.tools

.PHONY: run docs site test test-portable test-frameworks test-sycl test-cards test-compilers test-arm test-install validate lint

# An Sp(4) HMC with its profile, in a new folder each time. It needs no extra, so it takes the CPU.
run: $(VENV)/.package
	FIELDWRIGHT_BACKEND=$${FIELDWRIGHT_BACKEND:-cpu} $(BIN)/fieldwright run examples/sp4_hmc.toml --out out/sp4-$$(date +%Y%m%d-%H%M%S)

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 8 --ignore tests/frameworks -k "not ($(PORTABLE))"

# The tests of MPI, OpenCL, NVRTC and the browser, which need more than a compiler.
test-portable: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 8 --ignore tests/frameworks -k "$(PORTABLE)"

# The tests with PyTorch and JAX, which are no dependencies. Builds for the CPU are enough.
test-frameworks: $(VENV)/.test
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 jax
	$(BIN)/pytest tests/frameworks

# The core and whole runs on SYCL. This installs Intel's compiler (3.4 GB) and takes over an hour.
test-sycl: $(VENV)/.test $(SYCL)/bin/icpx
	$(CONDA) run --prefix $(SYCL) env CC=/usr/bin/cc LD_LIBRARY_PATH=$(SYCL)/lib FIELDWRIGHT_TEST_BACKEND=sycl \
		$(BIN)/pytest -n auto --maxprocesses 8 -k sycl tests/core tests/test_portable_back_ends.py \
		tests/lattice/test_hmc.py::test_back_ends_and_layouts_agree tests/test_examples.py tests/relativity/test_evolutions.py \
		tests/amplitudes/test_matrix_elements.py tests/amplitudes/test_events.py

$(SYCL)/bin/icpx:
	$(CONDA) create --yes --prefix $(SYCL) --channel conda-forge dpcpp_linux-64 gxx_linux-64=13

# Every benchmark's kernels for sm_70, sm_80 and sm_90, with NVRTC 12.2 and with 13. It needs no GPU.
CARD_MARKS ?=
test-cards: $(VENV)/.test
	$(BIN)/pip install --quiet --upgrade --no-deps --target $(TOOLS)/nvrtc12 nvidia-cuda-nvrtc-cu12==12.2.140
	FIELDWRIGHT_NVRTC=$(TOOLS)/nvrtc12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12 $(BIN)/pytest -m "$(CARD_MARKS)" tests/test_cuda_cards.py
	$(BIN)/pytest -m "$(CARD_MARKS)" tests/test_cuda_cards.py

# The main job with cc, GCC 8 and clang, whose histories must be equal, and the core with GCC 8.
test-compilers: $(VENV)/.test $(TOOLS)/gcc8
	FIELDWRIGHT_TEST_COMPILERS="$(TOOLS)/gcc8/bin/x86_64-conda-linux-gnu-gcc clang" \
		$(BIN)/pytest -m validation tests/backends/test_compilers.py
	CC=$(TOOLS)/gcc8/bin/x86_64-conda-linux-gnu-gcc $(BIN)/pytest -n auto --maxprocesses 8 -k "not opencl" tests/core

$(TOOLS)/gcc8:
	$(CONDA) create --yes --prefix $@ --channel conda-forge gcc_linux-64=8

# The core on 64-bit Arm with NEON, cross-compiled and emulated. It needs Debian's qemu-user,
# gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
ARM_TESTS ?= tests/core
test-arm: $(TOOLS)/arm/bin/emulated
	PYTHONPATH=$(CURDIR)/src CC=aarch64-linux-gnu-gcc FIELDWRIGHT_TEST_BACKEND=cpu $< -m pytest $(ARM_TESTS)

$(TOOLS)/arm/bin/emulated: pyproject.toml | $(VENV)/.package
	test -d $(@D) || $(CONDA) create --yes --prefix $(TOOLS)/arm --platform linux-aarch64 --channel conda-forge python=3.12 libgomp
	$(BIN)/pip install --quiet --upgrade --no-compile --only-binary :all: --python-version 3.12 \
		$(foreach glibc,17 24 26 27 28,--platform manylinux_2_$(glibc)_aarch64) --platform manylinux2014_aarch64 \
		--target $(TOOLS)/arm/lib/python3.12/site-packages . pytest
	printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$$0" %s "$$@"\n' $(@D)/python3.12 > $@
	chmod +x $@

# Each application's smallest example, from a wheel and from a git URL, outside the checkout, on the
# oldest Python and on the newest that conda-forge has. The git URL installs the last commit.
test-install: $(VENV)/.test $(TOOLS)/python-3.11 $(TOOLS)/python-newest
	FIELDWRIGHT_TEST_PYTHONS="$(TOOLS)/python-3.11/bin/python $(TOOLS)/python-newest/bin/python" \
		$(BIN)/pytest -m validation -rP tests/test_installation.py

$(TOOLS)/python-%:
	$(CONDA) create --yes --prefix $@ --channel conda-forge $(subst =newest,,python=$*)

# The long physics checks. They print each figure beside its reference.
validate: $(VENV)/.test
	$(BIN)/pip install --quiet --prefer-binary pythia8mc
	$(BIN)/pytest -n auto --maxprocesses 8 -m validation -rP

# docs/api.md, from the docstrings.
docs: $(VENV)/.package
	$(BIN)/python docs/generate_api.py

# The manual as a site, in site/. A broken link or anchor fails it.
site: $(VENV)/.site
	$(BIN)/mkdocs build

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.site: $(VENV)/.%: $(VENV)/.package
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
