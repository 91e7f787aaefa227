"""One fixed colour for each class."""

from collections.abc import Iterable
from itertools import chain

from matplotlib import colormaps

from aqt.data.labelled import class_key

Colour = tuple[float, float, float]  # RGB in 0..1

WHITE: Colour = (1.0, 1.0, 1.0)


def nth_colour(index: int) -> Colour:
    """The colour of class `index`: ten strong colours come first, then their pale forms, and then they repeat."""
    red, green, blue, _ = colormaps["tab20"](2 * (index % 10) + index // 10 % 2)
    return red, green, blue


def class_colours(*class_lists: Iterable[str]) -> dict[str, Colour]:
    """A colour for each class name, shared by models and labels that number their classes differently.

    The classes of the first list get the colours of their own numbers.
    """
    places: dict[str, int] = {}
    colours = {}
    for name in chain(*class_lists):
        place = places.setdefault(class_key(name), len(places))
        colours[name] = nth_colour(place)
    return colours
