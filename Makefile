PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin
INSTALLED := .venv/installed
LIGHT := .venv-light
INSTALLER ?= $(BIN)/pip install

.PHONY: demo test lint benchmark-gpu which-python

demo: $(LIGHT)/installed
	$(LIGHT)/bin/nask detect samples/photos --out results/demo/photos --overwrite
	$(LIGHT)/bin/coo read samples/comic --out results/demo/comic --overwrite

test: lint
	@# On a busy machine, OpenMP's spinning threads make the tests' small steps a hundred times slower.
	OMP_WAIT_POLICY=passive $(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark-gpu: $(INSTALLED)
	$(BIN)/python benchmarks/gpu.py $(OPTIONS)

which-python:
	@echo $(PYTHON)

$(LIGHT)/installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(LIGHT)
	$(LIGHT)/bin/pip install -q -e .
	touch $@

$(INSTALLED): pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALLER) -c constraints.txt -e '.[lite,mim,m4c,onnx,read,synth,dev]'
	@# OpenCV's usual wheel needs the system's libGL, which servers and slim containers lack.
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/pip install --force-reinstall --no-deps -c constraints.txt opencv-python-headless
	@# mmengine's yapf writes a cache at its first import, and two test workers would race over it.
	$(BIN)/python -c 'import yapf'
	-$(BIN)/python -m geoalign
	touch $@
