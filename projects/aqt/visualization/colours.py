"""One fixed colour for each class."""

from collections.abc import Iterable

from matplotlib import colormaps

from aqt.data.labelled import class_key

Colour = tuple[float, float, float]  # RGB in 0..1

WHITE: Colour = (1.0, 1.0, 1.0)


def nth_colour(index: int) -> Colour:
    """Ten strong colours, then their ten pale forms, and then the same again."""
    red, green, blue, _ = colormaps["tab20"](2 * (index % 10) + index // 10 % 2)
    return red, green, blue


def class_colours(*class_lists: Iterable[str]) -> dict[str, Colour]:
    """By name, for models and labels that number their classes differently. The first list keeps its own order."""
    names = [name for class_names in class_lists for name in class_names]
    places = {key: place for place, key in enumerate(dict.fromkeys(map(class_key, names)))}
    return {name: nth_colour(places[class_key(name)]) for name in names}
