"""Loads a config from recipe files and overrides, and writes one back as YAML."""

import difflib
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, LazyConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from aqt.config.defaults import DETECTOR_NAME, declared_settings, default_config
from aqt.config.keys import flatten, nest, set_keys, unknown_key
from aqt.config.lazy import SECTIONS, to_lazy
from aqt.config.validation import changed_keys, check_lazy, is_unused_by
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import YAML_SUFFIXES, read_yaml, reading, shortened, user_path

RECIPES = Path(str(files("aqt.configs")))

_Layer = tuple[str, dict[str, Any]]  # where some config values come from, and those values


class _RecipeLoader(yaml.SafeLoader):
    """Leaves scalars as text, which each key reads by its own type. YAML would make 1.1 of a folder called 1.10."""


for _tag in ("bool", "int", "float", "timestamp"):
    yaml.add_constructor(f"tag:yaml.org,2002:{_tag}", _RecipeLoader.construct_yaml_str, _RecipeLoader)


def get_config(recipe: str | os.PathLike, overrides: Sequence[Any] = ()) -> CfgNode | DictConfig:
    """Load a YAML or LazyConfig (.py) recipe.

    Args:
        recipe: a path, or a packaged recipe's name such as "foggy/aqt.yaml".
        overrides: `["KEY", value, ...]` for YAML, `["key=value", ...]` for LazyConfig.
    """
    path = _find(recipe, Path())
    if path.suffix == ".py":
        return _load_lazy(path, overrides)
    layers = _read_layers(path, (), [])
    if len(overrides) % 2:
        raise InputError(f"Overrides of a YAML recipe come in pairs, KEY VALUE, after flags. Got: {list(overrides)}")
    values = {}
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        values[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return _merged([*layers, ("Overrides", values)])


def _merged(layers: list[_Layer]) -> CfgNode:
    """The detector is chosen first, since it decides the defaults and types of its keys. Then later layers win."""
    cfg = default_config()
    flat_layers = [(origin, flatten(values)) for origin, values in layers]
    for origin, values in flat_layers:
        if DETECTOR_NAME in values:
            set_keys(cfg, {DETECTOR_NAME: values.pop(DETECTOR_NAME)}, origin)
    for origin, values in flat_layers:
        set_keys(cfg, values, origin)
    return cfg


def lazy_recipe(recipe: str | os.PathLike, overrides: Sequence[Any] = ()) -> tuple[DictConfig, ...]:
    """A YAML recipe as fresh LazyConfig sections: model, dataloader, optimizer, lr_multiplier, train."""
    tree = to_lazy(get_config(recipe, overrides))
    return tuple(tree[section] for section in SECTIONS)


def saved_values(cfg: CfgNode) -> dict[str, Any]:
    """The nested values that a file needs to reproduce `cfg` on any device and either Detectron2 build."""
    values, saved = flatten(cfg), {}
    for key in declared_settings():
        if not is_unused_by(cfg.MODEL.DETECTOR.NAME, key):
            saved[key] = values[key]
    for key in changed_keys(cfg):
        saved[key] = values[key]
    saved.pop("MODEL.DEVICE", None)
    return nest(saved)


def dump_config(cfg: CfgNode) -> str:
    """The config as YAML that `get_config` reads back."""
    return yaml.safe_dump(saved_values(cfg), sort_keys=False, default_flow_style=None, allow_unicode=True)


def _find(recipe: str | os.PathLike, folder: Path) -> Path:
    with reading(shortened(folder / recipe)):
        for path in (folder / user_path(recipe), RECIPES / recipe):
            with suppress(FileNotFoundError, NotADirectoryError):
                if stat.S_ISREG(path.stat().st_mode):  # `is_file` would hide a permission error.
                    return path.resolve()
    names = [path.relative_to(RECIPES).as_posix() for path in RECIPES.rglob("*.yaml")]
    close = difflib.get_close_matches(str(recipe), names, n=3)
    hint = f" Packaged recipes with similar names: {', '.join(close)}." if close else ""
    raise InputError(f"{shortened(folder / recipe)} is neither a file nor the name of a packaged recipe.{hint}")


def _read_layers(path: Path, children: tuple[Path, ...], sizes: list[int]) -> list[_Layer]:
    """Read a YAML recipe's `_BASE_` files, and then the recipe itself.

    `children` are the files that led to this one. `sizes` collects the sizes of all merged files, since a few that
    name each other many times would never end.
    """
    if path in children:
        raise InputError(f"{path} is its own _BASE_.")
    sizes.append(path.stat().st_size)
    if children and (len(sizes) > limits.RECIPE_FILES or sum(sizes) > limits.SETTINGS_BYTES):
        limit = f"{limits.RECIPE_FILES} files or {limits.SETTINGS_BYTES // limits.MIB} MiB"
        raise InputError(f"{children[0]} and its _BASE_ files exceed the limit of {limit}.")
    values = read_yaml(path, _RecipeLoader)
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no config keys.")
    bases = values.pop("_BASE_", [])
    if not isinstance(bases, list):
        bases = [bases]
    layers = []
    for base in bases:
        if not (isinstance(base, str) and base.lower().endswith(YAML_SUFFIXES)):
            raise InputError(f"{path}: _BASE_ takes .yaml or .yml files, not {base!r:.80}.")
        layers += _read_layers(_find(base, path.parent), (*children, path), sizes)
    return [*layers, (str(path), values)]


def _lazy_keys() -> set[str]:
    """Every dotted key of a LazyConfig tree, and those of the sections above it."""
    keys = set()
    for key in flatten(to_lazy(default_config())):
        while key:
            keys.add(key)
            key = key.rpartition(".")[0]
    return keys


def _load_lazy(path: Path, overrides: Sequence[str]) -> DictConfig:
    try:
        tree = LazyConfig.load(str(path))
    except SyntaxError as error:
        raise InputError(f"{path} is cut off or not valid Python: {error.__cause__ or error}") from None
    except OmegaConfBaseException as error:
        if not isinstance(error, AttributeError | KeyError):
            raise InputError(f"{path}: {error}") from None
        raise unknown_key(str(error.full_key), _lazy_keys(), str(path)) from None
    finally:
        # The file may have imported a packaged recipe and edited it. The next import must get a fresh one.
        for name in list(sys.modules):
            if name.startswith("aqt.configs.lazy"):
                del sys.modules[name]
    absent = object()
    for override in overrides:
        key, equals, _ = str(override).partition("=")
        if not equals:
            raise InputError(f"Overrides of a LazyConfig have the form key=value. Got: {override}")
        if OmegaConf.select(tree, key, default=absent) is absent:
            raise unknown_key(key, flatten(tree), "Overrides")
        try:
            LazyConfig.apply_overrides(tree, [override])
        except HydraException:
            raise InputError(f"Cannot parse the override {override}. Put text in quotes: \"key='text'\".") from None
    check_lazy(tree, str(path))
    return tree
