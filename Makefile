PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
EXTRAS ?= train,dev
SEED ?= 1

.PHONY: demo test model detector features

demo: .venv/base-installed
	$(BIN)/sorter demo

test: .venv/$(EXTRAS)-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 -m "not realtime"
	$(BIN)/pytest -n 3 -m realtime

# Rebuilds the shipped models from the drawn cartons and produce.
model: .venv/$(EXTRAS)-installed
	rm -rf build/photos
	$(BIN)/sorter photos build/photos
	$(BIN)/sorter train build/photos/teach -o models/cartons.model
	$(BIN)/sorter photos build/photos/produce --of produce --count 60
	$(BIN)/sorter train build/photos/produce/teach -o models/produce.model --recipe produce --device cpu

# Rebuilds the shipped item detector from generated pictures. It needs a C++ compiler.
detector: .venv/$(EXTRAS)-installed
	$(BIN)/python -m sorter.training.detector.train models/detector.onnx --seed $(SEED)

# Rebuilds the convolutions that quick teaching uses, from generated packaging. Then run `make model`.
features: .venv/$(EXTRAS)-installed
	$(BIN)/python -m sorter.training.features.train models/features.onnx --seed $(SEED)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/$(EXTRAS)-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e '.[$(EXTRAS)]'
	touch $@ .venv/base-installed
