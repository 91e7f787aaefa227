"""The mean teacher: an average of the detector's weights, which labels target images and is the delivered model."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
import torch.distributed as dist
from detectron2.layers import batched_nms
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from torch import Tensor, nn

from aqt.meta_arch.adaptive_detector import AdaptiveDetector
from aqt.meta_arch.backbone import running_statistics
from aqt.meta_arch.thresholds import SURE_SCORE, Thresholds, is_right

Sample = dict[str, Any]

NMS_IOU = 0.5
# The teacher looks at the source, and at mirrored target images, in its first steps and then now and again.
FIRST_CHECKS, CHECK_PERIOD = 12, 6


class Teacher(nn.Module):
    agreement: Tensor  # fading sums: sure detections that the mirrored image gives too, and all

    def __init__(
        self,
        model: AdaptiveDetector,
        *,
        average_span: float,
        precision: float,
        doubt_precision: float,
        max_labels: float,
        stop_on_collapse: bool,
        images_per_pass: int = 0,
    ) -> None:
        """
        Args:
            average_span: the time constant of the average, as a share of the steps after the burn-in.
            precision: that detections as sure as a label have on the source.
            doubt_precision: the same for doubtful boxes, which are neither object nor background. 0 is none.
            max_labels: a class's most labels an image, as a multiple of its boxes in a source image.
            stop_on_collapse: whether the trainer watches the `signals`.
            images_per_pass: the most that it takes at once. 0 is all.
        """
        super().__init__()
        self.average_span, self.stop_on_collapse = average_span, stop_on_collapse
        self.images_per_pass = images_per_pass
        self.model = deepcopy(model, {id(model.adapters): nn.ModuleDict()}).eval().requires_grad_(False)
        self.thresholds = Thresholds(
            model.detector.num_classes, precision=precision, doubt_precision=doubt_precision, max_labels=max_labels
        )
        self.register_buffer("agreement", torch.zeros(2))
        self.to(model.device)
        self._statistics = running_statistics(self.model)

    def start_from(self, student: AdaptiveDetector) -> None:
        self.model.detector.load_state_dict(student.detector.state_dict())

    @torch.no_grad()
    def follow(self, student: AdaptiveDetector, step: int, steps: int) -> None:
        """Move towards the student, after the `step`-th (from 0) of the teacher's `steps`."""
        # At first the average is over few steps, or it would lag behind all that the student learns early.
        rate = max(1 / max(self.average_span * steps, 1), 3 / (step + 3))
        pairs = zip(self.model.detector.parameters(), student.detector.parameters(), strict=True)
        ours, theirs = zip(*((own, other) for own, other in pairs if other.requires_grad), strict=True)
        torch._foreach_lerp_(ours, theirs, rate)
        if self._statistics:
            torch._foreach_lerp_(self._statistics, running_statistics(student), rate)

    @torch.no_grad()
    def teach(self, source: Sequence[Sample], target: Sequence[Sample], step: int) -> list[Instances]:
        """Pseudo-labels for plain `target` images, after bringing the thresholds up to date. All processes call it."""
        found = self._detect(target)
        self.thresholds.add_target(_summed(self.thresholds.count_target(found)))
        if step < FIRST_CHECKS or step % CHECK_PERIOD == 0:
            labelled = [sample["instances"].to(self.model.device) for sample in source]
            self.thresholds.add_source(_summed(self.thresholds.count_source(self._detect(source), labelled)))
            self.agreement.mul_(0.97).add_(_summed([self._agreeing(target, found)])[0])
        return self._labels(found)

    def signals(self) -> dict[str, Tensor]:
        """What can be known of the target without its labels. docs/plus.md explains each."""
        thresholds, names = self.thresholds, self.model.class_names
        sure_in_source, sure_in_target = thresholds.sure_rates()
        by_class = {
            "sure_detections": sure_in_target,
            "source_boxes": thresholds.source_rate(),
            "threshold": thresholds.limits()[0],
        }
        return {
            "agreement": (self.agreement[0] + 1) / (self.agreement[1] + 2),
            "sure_source_detections": sure_in_source.sum(),
            **{kind: by_class[kind].sum() for kind in ("sure_detections", "source_boxes")},
            **{f"{kind}/{name}": each[index] for kind, each in by_class.items() for index, name in enumerate(names)},
        }

    def _detect(self, samples: Sequence[Sample]) -> list[Instances]:
        """In the frame of each `image`, best first, without duplicates."""
        images, size = [{"image": sample["image"]} for sample in samples], self.images_per_pass or len(samples)
        passes = (self.model(images[start : start + size]) for start in range(0, len(images), size))
        found = [output["instances"] for outputs in passes for output in outputs]
        return [each[batched_nms(each.pred_boxes.tensor, each.scores, each.pred_classes, NMS_IOU)] for each in found]

    def _labels(self, found: Sequence[Instances]) -> list[Instances]:
        """`gt_boxes`, `gt_classes`, `scores` and `doubtful`, on the CPU."""
        sure, doubtful = (limits.cpu() for limits in self.thresholds.limits())
        labels = []
        for each in (each.to("cpu") for each in found):
            kept = each[(each.scores > doubtful[each.pred_classes]) & each.pred_boxes.nonempty()]
            fields = {"gt_boxes": kept.pred_boxes, "gt_classes": kept.pred_classes, "scores": kept.scores}
            labels.append(Instances(each.image_size, **fields, doubtful=kept.scores <= sure[kept.pred_classes]))
        return labels

    def _agreeing(self, target: Sequence[Sample], found: Sequence[Instances]) -> Tensor:
        """[2]: the sure detections that both an image and its mirror image give, and the mean of their numbers."""
        mirrored = self._detect([{"image": sample["image"].flip(-1)} for sample in target])
        counts = torch.zeros_like(self.agreement)
        for pair in zip(found, mirrored, strict=True):
            plain, other = (each[each.scores >= SURE_SCORE] for each in pair)
            boxes = other.pred_boxes.tensor.clone()
            boxes[:, [2, 0]] = plain.image_size[1] - boxes[:, [0, 2]]
            turned_back = Instances(plain.image_size, gt_boxes=Boxes(boxes), gt_classes=other.pred_classes)
            counts[0] += is_right(plain, turned_back).sum()
            counts[1] += (len(plain) + len(other)) / 2
        return counts


def _summed(counts: list[Tensor]) -> list[Tensor]:
    """Over all processes, so that they keep the same thresholds."""
    if comm.get_world_size() > 1:
        for count in counts:
            dist.all_reduce(count)
    return counts
