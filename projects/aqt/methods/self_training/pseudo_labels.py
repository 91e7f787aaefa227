"""From a labeller's detections to pseudo-labels, and what can be known of their quality without target labels."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from torch import Tensor, nn

from aqt.data.streams import Sample
from aqt.labellers import Labeller
from aqt.methods.self_training.thresholds import SURE_SCORE, Thresholds, is_right
from aqt.runtime.errors import InputError

# The labeller is checked on labelled images, and on mirrored ones, in its first steps and then now and again.
FIRST_CHECKS, CHECK_PERIOD = 12, 6
_AGREEMENT_DECAY = 0.97


class PseudoLabelling(nn.Module):
    """Keeps those of a labeller's detections that pass the confidence thresholds, and keeps the thresholds current."""

    agreement: Tensor  # [2], decaying sums: the sure detections that the mirrored image gives too, and all

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__()
        self.thresholds = thresholds
        self.register_buffer("agreement", torch.zeros(2))

    @torch.no_grad()
    def forward(
        self, labeller: Labeller, labelled: Sequence[Sample], unlabelled: Sequence[Sample], step: int
    ) -> list[Instances]:
        """The pseudo-labels of each `unlabelled` image, on the CPU. Every process must call this.

        They have `gt_boxes`, `gt_classes`, `scores` and `doubtful`. `step` counts from the start of self-training.
        """
        found = self._detect(labeller, unlabelled)
        self.thresholds.add_target(_sum_over_processes(self.thresholds.count_target(found)))
        if step < FIRST_CHECKS or step % CHECK_PERIOD == 0:
            if labelled:
                truth = [sample["instances"].to(self.agreement.device) for sample in labelled]
                counts = self.thresholds.count_source(self._detect(labeller, labelled), truth)
                self.thresholds.add_source(_sum_over_processes(counts))
            mirrored = self._detect(labeller, [{"image": sample["image"].flip(-1)} for sample in unlabelled])
            (agreeing,) = _sum_over_processes([self._count_agreeing(found, mirrored)])
            self.agreement.mul_(_AGREEMENT_DECAY).add_(agreeing)
        return self._apply_thresholds(found)

    def signals(self, class_names: Sequence[str]) -> dict[str, Tensor]:
        """The measures that need no target labels. docs/plus.md explains each."""
        sure_in_source, sure_in_target = self.thresholds.sure_rates()
        source_boxes = self.thresholds.source_rate()
        signals = {
            "agreement": (self.agreement[0] + 1) / (self.agreement[1] + 2),
            "sure_source_detections": sure_in_source.sum(),
            "sure_detections": sure_in_target.sum(),
            "source_boxes": source_boxes.sum(),
        }
        label_thresholds, _ = self.thresholds.limits()
        by_class = {"sure_detections": sure_in_target, "source_boxes": source_boxes, "threshold": label_thresholds}
        for kind, values in by_class.items():
            for index, name in enumerate(class_names):
                signals[f"{kind}/{name}"] = values[index]
        return signals

    def _detect(self, labeller: Labeller, samples: Sequence[Sample]) -> list[Instances]:
        images = [{"image": sample["image"]} for sample in samples]  # It must not see the labels that check it.
        detections, class_count = labeller(images), len(self.thresholds.source_boxes)
        if len(detections) != len(images):
            raise InputError(f"The labeller gave {len(detections)} results for {len(images)} images.")
        for found in detections:
            # Not on a GPU, which would have to be waited for.
            classes = found.pred_classes
            if classes.is_cpu and ((classes < 0) | (classes >= class_count)).any():
                raise InputError(
                    f"The labeller gave the classes {classes.unique().tolist()}, but the model has {class_count}."
                )
        return [found.to(self.agreement.device) for found in detections]

    def _apply_thresholds(self, found: Sequence[Instances]) -> list[Instances]:
        label_thresholds, doubt_thresholds = (thresholds.cpu() for thresholds in self.thresholds.limits())
        labels = []
        for on_device in found:
            detections = on_device.to("cpu")
            passes = detections.scores > doubt_thresholds[detections.pred_classes]
            kept = detections[passes & detections.pred_boxes.nonempty()]
            doubtful = kept.scores <= label_thresholds[kept.pred_classes]
            fields = {"gt_boxes": kept.pred_boxes, "gt_classes": kept.pred_classes, "scores": kept.scores}
            labels.append(Instances(kept.image_size, **fields, doubtful=doubtful))
        return labels

    def _count_agreeing(self, found: Sequence[Instances], found_in_mirror: Sequence[Instances]) -> Tensor:
        """[2]: the sure detections that both an image and its mirror image give, and the mean of their numbers."""
        counts = torch.zeros_like(self.agreement)
        for plain, mirrored in zip(found, found_in_mirror, strict=True):
            plain, mirrored = plain[plain.scores >= SURE_SCORE], mirrored[mirrored.scores >= SURE_SCORE]
            boxes = mirrored.pred_boxes.tensor.clone()
            boxes[:, [2, 0]] = plain.image_size[1] - boxes[:, [0, 2]]
            turned_back = Instances(plain.image_size, gt_boxes=Boxes(boxes), gt_classes=mirrored.pred_classes)
            counts[0] += is_right(plain, turned_back).sum()
            counts[1] += (len(plain) + len(mirrored)) / 2
        return counts


def _sum_over_processes(counts: list[Tensor]) -> list[Tensor]:
    """So that all processes keep the same thresholds."""
    if comm.get_world_size() > 1:
        for count in counts:
            dist.all_reduce(count)
    return counts
