"""AP50 as printed in the paper: Huang et al., "AQT: Adversarial Query Transformers", IJCAI 2022."""

from collections.abc import Sequence
from dataclasses import dataclass

from aqt.data.labelled import class_key


@dataclass(frozen=True)
class Published:
    """The paper's AP50 for one task, in percent, and the number of images that it was measured on."""

    task: str
    images: int
    source_only: float
    aqt: float
    aqt_by_class: dict[str, float]


_PUBLISHED = {
    "foggy_cityscapes_val": Published(
        "Cityscapes to Foggy Cityscapes",
        images=500,
        source_only=28.5,
        aqt=47.1,
        aqt_by_class={
            "person": 49.3,
            "rider": 52.3,
            "car": 64.4,
            "truck": 27.7,
            "bus": 53.7,
            "train": 46.5,
            "motorcycle": 36.0,
            "bicycle": 46.4,
        },
    ),
    "bdd100k_daytime_val": Published(
        "Cityscapes to BDD100k daytime",
        images=5258,
        source_only=26.2,
        aqt=29.4,
        aqt_by_class={
            "person": 38.2,
            "rider": 33.0,
            "car": 58.4,
            "truck": 17.3,
            "bus": 18.4,
            "motorcycle": 16.9,
            "bicycle": 23.5,
        },
    ),
    "cityscapes_car_val": Published(
        "Sim10k to Cityscapes", images=500, source_only=47.4, aqt=53.4, aqt_by_class={"car": 53.4}
    ),
}


def published_for(benchmark: str, images: int, class_names: Sequence[str]) -> Published | None:
    """The paper's figures, if a score on these images and classes is comparable with them."""
    paper = _PUBLISHED.get(benchmark)
    if paper and paper.images == images and set(paper.aqt_by_class) == set(map(class_key, class_names)):
        return paper
    return None
