# Each target sets up its own environment first. For a CUDA 12 driver, add CUDA=cu12.
PYTHON ?= python3
CUDA ?= cu13
VENV ?= .venv
CONSTRAINTS ?=
EXTRAS ?= dev
WORKERS ?= auto

BIN := $(VENV)/bin
READY := $(VENV)/ready-$(CUDA)
# Neighbouring tests share compiled kernels, and work stealing leaves them in one worker.
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 16 --dist worksteal

.PHONY: demo test test-full test-all lint bench bench-algorithms bench-compiling bench-emulator bench-everyday bench-launches bench-rows bench-shipping bench-tensor-cores upstream upstream-emulated

demo: $(READY)
	$(BIN)/python -m numba_addrspace demo

test: $(READY)
	$(PYTEST) -m 'not full'

test-full: $(READY)
	$(PYTEST) -m full

test-all: $(READY)
	$(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-compiling: $(READY)
	$(BIN)/python -m benchmarks.overhead

bench-emulator: $(READY)
	$(BIN)/python -m benchmarks.emulator

upstream-emulated: $(READY)
	$(BIN)/python -m tests.upstream --emulate -n $(WORKERS)

# These eight need a GPU.
bench: $(READY)
	$(BIN)/python -m benchmarks

# It also needs nvcc on the PATH.
bench-algorithms: $(READY)
	$(BIN)/python -m pip install -q 'cuda-cccl[$(CUDA)]' $(CUDA:cu%=cupy-cuda%x) matplotlib torch
	$(BIN)/python -m benchmarks.algorithms

bench-everyday: $(READY)
	$(BIN)/python -m pip install -q $(CUDA:cu%=cupy-cuda%x)
	$(BIN)/python -m benchmarks.everyday
	$(BIN)/python -m benchmarks.everyday --float32

bench-launches: $(READY)
	$(BIN)/python -m pip install -q 'cuda-cccl[$(CUDA)]' $(CUDA:cu%=cupy-cuda%x) stumpy torch
	$(BIN)/python -m benchmarks.launches

bench-rows: $(READY)
	$(BIN)/python -m pip install -q $(CUDA:cu%=cupy-cuda%x) torch
	$(BIN)/python -m benchmarks.rows

bench-shipping: $(READY)
	$(BIN)/python -m pip install -q $(CUDA:cu%=cupy-cuda%x)
	$(BIN)/python -m benchmarks.shipping

bench-tensor-cores: $(READY)
	$(BIN)/python -m pip install -q torch
	$(BIN)/python -m benchmarks.tensor_cores

upstream: $(READY)
	$(BIN)/python -m tests.upstream

$(READY): pyproject.toml $(CONSTRAINTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)] and "Python 3.11 or 3.12 is needed")'
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install -q $(addprefix -c ,$(CONSTRAINTS)) -e '.[$(CUDA),$(EXTRAS)]'
	touch $@
