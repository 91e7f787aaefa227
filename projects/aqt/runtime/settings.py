"""Declares each setting once, as a field of a dataclass beside the code that reads it.

The YAML key, its default, its check, the LazyConfig argument and the row in docs/configuration.md all follow:

    class ViewSettings(Settings, section="INPUT.STRONG", node="train.views"):
        mask: float = setting(0.0, "the share of an image that is hidden", SHARE)

This is the key INPUT.STRONG.MASK in YAML, and train.views.mask in a LazyConfig.
"""

import dataclasses
import math
from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, dataclass_transform


@dataclasses.dataclass(frozen=True)
class Range:
    """The numbers from `least` up to `limit`."""

    least: float
    limit: float = math.inf
    includes_limit: bool = False

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, int | float):
            return False
        return self.least <= value < self.limit or (self.includes_limit and value == self.limit)

    def __str__(self) -> str:
        if self.limit == math.inf:
            return f"{self.least} or more"
        return f"{self.least} or more and {'at most' if self.includes_limit else 'below'} {self.limit}"


COUNT = Range(1)
AMOUNT = Range(0)
SHARE = Range(0, 1)
CHANCE = Range(0, 1, includes_limit=True)


@dataclasses.dataclass(frozen=True)
class Setting:
    """All that is known of one setting. `setting` explains the fields."""

    default: Any
    meaning: str
    allowed: Range | tuple[str, ...] | None
    key: str
    lazy_key: str
    length: int
    affects_training: bool
    must_match_weights: bool
    from_weights: bool
    name: str = ""  # of the dataclass's field


def setting(
    default: Any,
    meaning: str,
    allowed: Range | tuple[str, ...] | None = None,
    *,
    key: str = "",
    lazy_key: str = "",
    length: int = 0,
    affects_training: bool = True,
    must_match_weights: bool = False,
    from_weights: bool = False,
) -> Any:
    """Declare a field of a `Settings` class.

    Args:
        default: its type is the setting's. An empty tuple stands for a list of names or paths.
        meaning: a phrase for the docs.
        allowed: the range of a number, or the choices of a string.
        key: the YAML key, if it is not the field's name, in capitals, in the class's `section`.
        lazy_key: the LazyConfig key, if it is not the field's name in the class's `node`.
        length: how many numbers a list must hold.
        affects_training: if not, it may change when a finished run is resumed.
        must_match_weights: with another value, weights of the same shapes would compute something else.
        from_weights: weights that state a value replace the recipe's.
    """
    declared = Setting(
        default, meaning, allowed, key, lazy_key, length, affects_training, must_match_weights, from_weights
    )
    return dataclasses.field(default_factory=lambda: copy(default), metadata={"setting": declared})


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Settings:
    """The base of a group of settings. Each subclass is a frozen dataclass whose fields come from `setting`.

    A subclass names its YAML `section` and its LazyConfig `node`, or inherits them. Without a node, the settings are
    YAML's own, and `aqt.config.lazy` turns them into other objects.
    """

    section: ClassVar[str] = ""
    node: ClassVar[str] = ""

    def __init_subclass__(cls, *, section: str = "", node: str = "") -> None:
        cls.section, cls.node = section or cls.section, node or cls.node
        dataclasses.dataclass(cls, frozen=True, kw_only=True)

    @classmethod
    def declared(cls) -> list[Setting]:
        """The group's settings, each with its name and both of its keys filled in."""
        settings = []
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            if "setting" not in field.metadata:
                raise TypeError(f"{cls.__name__}.{field.name} must be declared with setting(default, meaning).")
            declared = field.metadata["setting"]
            key = declared.key or f"{cls.section}.{field.name.upper()}".removeprefix(".")
            lazy_key = declared.lazy_key or (f"{cls.node}.{field.name}" if cls.node else "")
            settings.append(dataclasses.replace(declared, name=field.name, key=key, lazy_key=lazy_key))
        return settings


def with_settings[Part: Callable](settings: type[Settings]) -> Callable[[Part], Part]:
    """Mark a class or function whose `**settings` are the fields of `settings`, so that configs can fill them in."""

    def mark(part: Part) -> Part:
        part.settings_class = settings  # type: ignore[attr-defined]
        return part

    return mark


def settings_taken_by(part: Callable) -> list[Setting]:
    """The settings of a part that `with_settings` marked, and none for any other."""
    return part.settings_class.declared() if hasattr(part, "settings_class") else []
