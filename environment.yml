# `make env` builds .conda/ from this file. conda, mamba and micromamba read it too.
name: aqt
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - detectron2
  - pytorch >=2.10
  - torchvision
  - libblas * *mkl
  - py-opencv * headless*
  - pycocotools >=2.0.11
  - setuptools >=77,<82 # Detectron2 0.6 imports pkg_resources
  - scipy
  - scikit-learn >=1.5
  - jinja2
  - matplotlib-base >=3.6
  - numba
  - triton >=3.6 # Linux only. Compiles the GPU kernel; without a GPU, its tests run interpreted
  - huggingface_hub
  - safetensors
  - tensorboard
  - tqdm
  # aqt export
  - onnx
  - onnxruntime
  - onnxscript
  # Tests and checks
  - pip
  - pytest
  - pytest-xdist
  - psutil
  - filelock
  - ruff
  - mypy
  - types-pyyaml
  - types-tabulate
  - timm
  - transformers
