"""The copy of its config that a run keeps in its folder, and what may change once the run is finished."""

import shutil
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, LazyConfig
from omegaconf import DictConfig, OmegaConf

from aqt.config import dump_config
from aqt.config.defaults import declared_settings
from aqt.config.keys import flatten
from aqt.config.loading import saved_values
from aqt.runtime.atomic import write_atomically
from aqt.runtime.destinations import numbered_path
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_yaml, reading, user_path

YAML_CONFIG, LAZY_CONFIG = "config.yaml", "lazy_config.yaml"

# Keys of a LazyConfig that no setting declares, and that a finished run may change.
_FREE_LAZY_KEYS = ("train.device", "train.hooks", "dataloader.test.", "dataloader.target.workers")
_DATA_KEYS = ("DATASETS.", "dataloader.train.records.", "dataloader.target.records.")


class _ConfigLoader(yaml.SafeLoader):
    """A LazyConfig's copy may hold Python objects. They are read as nothing."""


_ConfigLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda loader, suffix, node: None)


def save_config(cfg: CfgNode | DictConfig, folder: Path) -> None:
    """Write the config into the run's folder, and never through a link.

    A YAML recipe's copy can be run again. A LazyConfig's is for reading: its Python file is what runs.
    """
    if isinstance(cfg, CfgNode):
        path, text = folder / YAML_CONFIG, dump_config(cfg)
        if path.exists() and path.read_bytes() != text.encode():  # It may be written by hand.
            # A link is copied as a link, so that no other file's content enters the folder.
            shutil.copy(path, numbered_path(folder / "config.previous.yaml"), follow_symlinks=False)
        write_atomically(path, text)
    else:
        for name in (LAZY_CONFIG, f"{LAZY_CONFIG}.pkl"):  # Detectron2 would open both in place.
            (folder / name).unlink(missing_ok=True)
        LazyConfig.save(cfg, str(folder / LAZY_CONFIG))


def read_saved_config(path: Path) -> dict[str, Any]:
    """The values in a run's config.yaml or lazy_config.yaml, by their dotted keys."""
    with reading(path):
        return flatten(read_yaml(path, _ConfigLoader))


def check_training_unchanged(cfg: CfgNode | DictConfig, folder: Path) -> None:
    """Refuse to resume a finished run with other data or settings than it was trained with.

    They could have no effect, and the saved config would then describe a run that never took place.
    """
    if isinstance(cfg, CfgNode):
        path, given = folder / YAML_CONFIG, flatten(saved_values(cfg))
    else:
        path, given = folder / LAZY_CONFIG, flatten(OmegaConf.to_container(cfg))  # type: ignore[arg-type]
    if not path.is_file():
        return
    free_keys = set()
    for setting in declared_settings().values():
        if not setting.affects_training:
            free_keys |= {setting.key, setting.lazy_key}
    saved_settings = read_saved_config(path)
    if not isinstance(cfg, CfgNode):  # A LazyConfig can gain a part, such as a labeller.
        for key in given:
            is_new_part = key.endswith("._target_") and key not in saved_settings
            if is_new_part and not key.startswith(_FREE_LAZY_KEYS):
                raise InputError(
                    f"The run in {folder} is finished, and was trained without {key.removesuffix('._target_')}. "
                    "Leave that out, make the run longer, or choose another output folder."
                )
    for key, saved in saved_settings.items():
        if key in free_keys or key.startswith(_FREE_LAZY_KEYS):
            continue
        if key.endswith("_target_") or key not in given or not _is_plain(saved):
            continue
        names_places = key.startswith(_DATA_KEYS) and isinstance(saved, list)
        if given[key] != saved and not (names_places and _same_places(saved, given[key])):
            raise InputError(
                f"The run in {folder} is finished, and was trained with {key} {saved}, not {given[key]}. "
                "Set it as it was, make the run longer, or choose another output folder."
            )


def has_moved(old: str, new: str) -> bool:
    """Whether the path `new` is taken to be `old` in another place: `old` is gone, and `new` has its name."""
    return not user_path(old).exists() and Path(old).name == Path(new).name


def _same_places(saved: list[str], given: list[str]) -> bool:
    if len(saved) != len(given):
        return False
    for old, new in zip(saved, given, strict=True):
        if user_path(old).resolve() != user_path(new).resolve() and not has_moved(old, new):
            return False
    return True


def _is_plain(value: Any) -> bool:
    """Whether the file holds this value as it was, unlike an object or a call."""
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float)
