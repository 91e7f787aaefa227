"""Scores a shift's finished runs on its validation set, and holds each label-free verdict against the truth."""

from collections.abc import Iterator
from itertools import combinations

import torch

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.building import build_partner
from aqt.config.classes import set_classes, source_class_names
from aqt.crosscheck.contenders import Contender, Contest, Sets
from aqt.crosscheck.estimating import estimate_differences
from aqt.crosscheck.images import ImageSet, held_out_images
from aqt.crosscheck.scoring import match_set, rank_by_class
from aqt.crosscheck.verdict import Verdict
from aqt.data.catalog import load_labelled
from aqt.engine.building import as_tree
from aqt.engine.saving import FINAL
from aqt.evaluation.average_precision import precision_curves
from aqt.workflow.choices import COCO_DETECTOR
from aqt.workflow.plan import Plan
from benchmarks.default_runs import Run

COCO = "the COCO DETR, untouched"


class ShiftScores:
    """Every model of one shift, on the held-out images of the run `default` and on the validation set."""

    def __init__(self, default: Run, runs: list[Run]) -> None:
        torch.set_num_threads(1)  # as the runs had
        plan, split = Plan.load(default.folder), f"{default.domain}_val"
        tree = as_tree(plan.config(plan.stages[0]))
        self.shift, self.class_names = default.shift, source_class_names(tree)
        set_classes(tree, self.class_names)
        val = load_labelled(str(default.data.labels(split)), str(default.data.images(split)), split="val")
        self.images = Sets(
            *held_out_images(tree), ImageSet("validation set", val.with_classes(self.class_names).records)
        )
        contest = Contest(tree, self.images, self.class_names)
        partner = build_partner(read_checkpoint(COCO_DETECTOR), COCO_DETECTOR, self.class_names, contest.device)
        self.coco = contest.enter_partner(COCO, partner)
        self.delivered: list[tuple[Run, Contender]] = []
        self.unfused: list[tuple[Run, Contender]] = []
        for run in runs:
            checkpoint = read_checkpoint(run.folder / FINAL)
            self.delivered.append((run, contest.enter(run.row.title, checkpoint, str(run.folder))))
            if checkpoint.pop("partner", None):
                self.unfused.append((run, contest.enter(f"{run.row.title}, not fused", checkpoint, str(run.folder))))

    def measures(self) -> Iterator[tuple[str, str, float]]:
        """A row's title, a measure and its value, for each seed."""
        for contender in (self.coco, *(each for _, each in [*self.delivered, *self.unfused])):
            for name, (ap50, ap) in self._average_precisions(contender).items():
                yield contender.name, f"{name} AP50", ap50
                yield contender.name, f"{name} AP", ap
        for run, contender in self.delivered:
            if not run.row.reads_target:  # Its thresholds are for one of the shifts that it serves.
                continue
            verdict = Verdict.load(run.folder)
            rankings = rank_by_class(contender.found.val, self.images.val.records, len(self.class_names))
            for name, ranking in zip(self.class_names, rankings, strict=True):
                f1_scores, kept = ranking.f1_scores(), (ranking.scores >= verdict.thresholds[name]).sum()
                yield (
                    contender.name,
                    f"{name}: F1 below the best",
                    f1_scores.max() - (f1_scores[kept - 1] if kept else 0),
                )
                yield contender.name, f"{name}: the COCO DETR's share", verdict.partner_shares.get(name, 0)

    def verdicts(self) -> list[list[str]]:
        """For cars, a row for every pair of the first seed's models and the COCO detector."""
        seed = self.delivered[0][0].seed
        models = [self.coco, *(each for run, each in [*self.delivered, *self.unfused] if run.seed == seed)]
        truth = [self._average_precisions(model)["car"][0] for model in models]
        rows = []
        for (before, old), (after, new) in combinations(zip(models, truth, strict=True), 2):
            found = estimate_differences(before, after, self.images.source, self.class_names, self.coco).by_class["car"]
            rows.append(
                [self.shift, after.name, before.name, f"{new - old:+.1f}", f"{found.change:+.1f}", found.answer]
            )
        return rows

    def _average_precisions(self, contender: Contender) -> dict[str, tuple[float, float]]:
        records = self.images.val.records
        rankings = rank_by_class(contender.found.val, records, len(self.class_names))
        counts = {number: int(ranking.boxes.sum()) for number, ranking in enumerate(rankings)}
        curves = 100 * precision_curves(match_set(contender.found.val, records), counts)
        return {name: (each[0].mean(), each.mean()) for name, each in zip(self.class_names, curves, strict=True)}
