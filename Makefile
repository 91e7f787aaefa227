PYTHON ?= python3
ENV := .venv
BIN := $(ENV)/bin
UV := .bootstrap/bin/uv

.PHONY: env demo test lint

env: $(ENV)/.installed

# From another folder, since pyenv's python3 would fail here unless pyenv has the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv '$(CURDIR)/.bootstrap'
	.bootstrap/bin/python -m pip install --quiet 'uv>=0.14'

# uv downloads that Python if the machine lacks it.
$(ENV)/.created: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(ENV)
	touch $@

$(ENV)/.installed: $(ENV)/.created pyproject.toml Makefile | $(UV)
	$(UV) pip install --python $(ENV) --compile-bytecode --editable '.[export]' --group dev
# An editable install alone loses to any folder called aqt in the working directory, such as a run's.
	echo '$(CURDIR)/projects' > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/aqt_source.pth"
	$(BIN)/aqt install-detectron2
	touch $@

demo: env
	$(BIN)/aqt demo

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
