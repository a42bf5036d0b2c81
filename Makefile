# docs/configuration.md describes the targets and the variables.
PYTHON ?= python3
VENV ?= .venv
RUNS ?= runs

# Variables reach the commands through the environment, so that a path may hold any character.
export RUNS SCALE SEEDS DEVICES DATA TORCH_INDEX

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.rolemask-installed
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest -q --numprocesses 2 --dist worksteal
SWEEP = --runs "$$RUNS" $(if $(SCALE),--scale "$$SCALE") $(if $(SEEDS),--seeds "$$SEEDS") \
	$(if $(DEVICES),--trainer.devices "$$DEVICES") $(if $(DATA),--data.corpus "$$DATA")
SRL := srl-table1 srl-beyond
MASK := mask-acl-arc mask-scierc mask-chemprot mask-beyond mask-few-labels

.PHONY: help install demo test test-slow check bench gpu-check srl-labeller srl-omitted $(SRL) $(MASK)

help:
	@echo "Start with make demo and make test."
	@echo "Experiments: $(SRL) srl-labeller srl-omitted $(MASK). Also: install test-slow check bench gpu-check."

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(if $(TORCH_INDEX),$(PIP) --index-url "$$TORCH_INDEX" torch)
	$(PIP) --editable ".[dev]"
	@touch $@

install: $(INSTALLED)
ifneq ($(TORCH_INDEX),)
	$(BIN)/python -m pip uninstall --quiet --yes torch
	$(PIP) --index-url "$$TORCH_INDEX" torch
endif

demo: $(INSTALLED)
	@echo "The labeller that ships. Its backbone, 1.1 GB, is downloaded the first time."
	@echo "昨日、姉は薬を飲まなかった。" | $(BIN)/srl-decoder label - --roles propbank --format text
	@$(BIN)/srl-decoder sweep srl-table1 --scale sample --output "$$RUNS/demo/srl" \
		--keep-model "$$RUNS/demo/srl/model" $(ARGS)
	@$(BIN)/domain-mask sweep mask-acl-arc --scale sample --output "$$RUNS/demo/mask" \
		--keep-model "$$RUNS/demo/mask/model" $(ARGS)
	@echo; echo "Reports: $$RUNS/demo/srl/report.html and $$RUNS/demo/mask/report.html"

$(SRL): $(INSTALLED)
	@$(BIN)/srl-decoder sweep $@ $(SWEEP) $(ARGS)

srl-labeller: $(INSTALLED)
	@$(BIN)/srl-decoder sweep $@ $(SWEEP) --output "$$RUNS/labeller" \
		--keep-model "$$RUNS/labeller/model" $(ARGS)
	@$(if $(DATA)$(filter sample,$(SCALE))$(findstring --dry-run,$(ARGS)),true,\
		$(BIN)/srl-decoder finish "$$RUNS/labeller/model" && \
		$(BIN)/srl-decoder fit-omitted --model "$$RUNS/labeller/model" --output "$$RUNS/labeller/model")

srl-omitted: $(INSTALLED)
	@$(BIN)/srl-decoder fit-omitted --output "$$RUNS/omitted" $(ARGS)

$(MASK): $(INSTALLED)
	@$(BIN)/domain-mask sweep $@ $(SWEEP) $(ARGS)

test: $(INSTALLED)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow $(ARGS)

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED)
	@$(BIN)/python -m benchmarks $(ARGS)

gpu-check: $(INSTALLED)
	@$(BIN)/python -m benchmarks.gpu_check $(ARGS)
