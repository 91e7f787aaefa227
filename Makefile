PYTHON ?= python3
ENV := .conda
BIN := $(ENV)/bin

.PHONY: env demo test lint

env: $(ENV)/.installed

$(ENV)/.created: environment.yml
	$(PYTHON) -m venv .bootstrap
	.bootstrap/bin/python -m pip install --quiet "py-rattler>=0.30,<0.31" pyyaml
	.bootstrap/bin/python scripts/create_env.py environment.yml $(ENV)
	touch $@

$(ENV)/.installed: $(ENV)/.created pyproject.toml Makefile
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
# An editable install alone loses to any folder called aqt in the working directory, such as a run's.
	echo '$(CURDIR)/projects' > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/aqt_source.pth"
	touch $@

demo: env
	$(BIN)/aqt demo

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
