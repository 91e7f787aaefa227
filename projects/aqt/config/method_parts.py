"""Works out which parts of a method a config asks for. No other module decides whether a run adapts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class MethodParts:
    """Says for each part of an adaptation method whether the config switches it on.

    `averaging` is the EMA teacher, and `restyling` is the strong view that gives source images the target's look.
    """

    alignment: bool
    averaging: bool
    pseudo_labels: bool
    strong_views: bool
    restyling: bool

    @classmethod
    def from_config(cls, model: Mapping[str, Any], train: Mapping[str, Any]) -> "MethodParts":
        """Read a LazyConfig's `model` and `train`. A user's own alignment or views count as on, unless set to 0."""
        teacher, views = train.get("teacher") or {}, train.get("views") or {}
        return cls(
            alignment=any(_weight(adapter) for adapter in model["adapters"].values()),
            averaging=bool(teacher.get("average_span")),
            pseudo_labels=bool(model.get("pseudo_label_weight")),
            strong_views=bool(views) and any(views.get(chance, True) for chance in ("restyle", "colour", "mask")),
            restyling=bool(views.get("restyle")),
        )

    @property
    def learns_from_target(self) -> bool:
        """Whether target images go through the model that is trained."""
        return self.alignment or self.pseudo_labels

    @property
    def adapts(self) -> bool:
        """Whether training reads the target at all."""
        return self.learns_from_target or self.restyling


def _weight(adapter: Any) -> Any:
    return adapter.get("weight", True) if isinstance(adapter, Mapping) else adapter.weight
