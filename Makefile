PYTHON ?= python3
CONDA ?= micromamba
PYTEST = OMP_NUM_THREADS=1 $(1)/bin/python -m pytest -q -n 2

.PHONY: demo test test-compiled needs-gpu gpu-check gpu-tests gpu-timings gpu-rehearsal lock

demo: .venv/ready
	.venv/bin/augfpn demo

test: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	$(call PYTEST,.venv)

# The stack that existing projects have: Python 3.10, torch 2.1, compiled mmcv.
test-compiled: .venv-compiled/ready
	$(call PYTEST,.venv-compiled)

# These use PYTHON as it is: a CUDA build of torch, MMDetection, pytest and pytest-xdist. They download nothing.
# The baselines should have compiled mmcv. The timings start after the tests have ended, even if some failed.
GPU_WORKERS ?= auto
GPU_TABLES ?= work_dirs/gpu-check.md
GPU_TESTS = tests/devices tests/ops
GPU_TIMINGS = --amp --batch 2 8 --only pooling steps inference
PRETEND = .venv/bin/python tests/devices/pretend.py

needs-gpu:
	@$(PYTHON) -c 'import torch; assert torch.cuda.is_available()' 2> /dev/null || \
		{ echo '$(PYTHON) has no torch that sees a GPU. Name another with PYTHON=..., or run make gpu-rehearsal.'; exit 1; }

gpu-check: needs-gpu
	$(MAKE) -j 1 --keep-going gpu-tests gpu-timings

gpu-tests: needs-gpu
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -q --tb=short -n $(GPU_WORKERS) --maxprocesses 12 --maxschedchunk 1 $(GPU_TESTS)

gpu-timings: needs-gpu
	$(PYTHON) tools/benchmark.py $(GPU_TIMINGS) launches --triton --no-stock-parts --fit-steps 200 --repeats 6 --out $(GPU_TABLES)

# gpu-check on the tests' pretend GPU, in miniature, without Triton, graphs and CUDA's profiler. Its times mean nothing.
# ONNX's exporter cannot run there, and the test of determinism starts a process, which would have no GPU.
gpu-rehearsal: .venv/ready
	$(PRETEND) pytest -q --tb=short -k 'not (triton or graphs or exports or same_bits)' $(GPU_TESTS)
	$(PRETEND) tools.benchmark $(GPU_TIMINGS) --miniature --fit-steps 2 --repeats 1

# --no-deps, because the lock has opencv-python-headless in place of opencv-python, which needs libGL.
.venv/ready: requirements/lock.txt pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --no-deps --only-binary :all: -r requirements/lock.txt
	.venv/bin/python -m pip install --no-deps --no-build-isolation -e .
	touch $@

.venv-compiled/ready: requirements/compiled.txt pyproject.toml setup.py
	rm -rf .venv-compiled
	$(CONDA) create -y -q -p $(CURDIR)/.venv-compiled -c conda-forge python=3.10 'mmcv=2.1.0=cpu*' 'pytorch=2.1' torchvision pip
	.venv-compiled/bin/python -m pip install -r requirements/compiled.txt -e .
	touch $@

lock:
	uv pip compile --universal --python-version 3.10 --all-extras --no-annotate --no-emit-package opencv-python \
		--custom-compile-command 'make lock' pyproject.toml requirements/lock.in -o requirements/lock.txt
