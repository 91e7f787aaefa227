"""The stage after training: it fuses, chooses thresholds, and compares the result with what the user had before."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.building import DELIVERED_ENTRIES, build_partner
from aqt.checkpoint.format import write_checkpoint
from aqt.checkpoint.weights import holds_detector
from aqt.config.classes import set_classes
from aqt.config.lazy import build
from aqt.crosscheck.contenders import Contender, Contest, Sets, fused
from aqt.crosscheck.estimating import estimate_differences
from aqt.crosscheck.examples import choose_examples
from aqt.crosscheck.images import ImageSet, held_out_images
from aqt.crosscheck.measuring import measure_differences
from aqt.crosscheck.thresholds import choose_thresholds
from aqt.crosscheck.trust import choose_shares
from aqt.crosscheck.verdict import Comparison, Example, Verdict
from aqt.data.labelled import LabelledSet
from aqt.engine.building import as_tree
from aqt.engine.output import lock_output
from aqt.engine.saving import FINAL
from aqt.evaluation import AP50Evaluator
from aqt.meta_arch.adaptive_detector import to_instances
from aqt.runtime.errors import InputError
from aqt.runtime.logs import logging_to
from aqt.workflow.plan import BASELINE, Plan

logger = logging.getLogger(__name__)

TRAINED, SOURCE_ONLY = "the trained detector", "training on the source alone"
_PARTNER_ENTRIES = ("model", "class_names", "architecture", "preprocessing")


def run_check(plan: Plan) -> None:
    """Add the thresholds and any partner to the run's model_final.pth, and write verdict.json."""
    tree, path = as_tree(plan.config(plan.training_stages[0])), plan.output / FINAL
    with lock_output(plan.output), logging_to(plan.output, "warnings"):
        checkpoint = {key: value for key, value in read_checkpoint(path).items() if key not in DELIVERED_ENTRIES}
        class_names = checkpoint["class_names"]
        set_classes(tree, class_names)
        val = _validation_set(tree)
        val_records = val.with_classes(class_names).records if val else []
        contest = Contest(tree, Sets(*held_out_images(tree), ImageSet("validation set", val_records)), class_names)
        delivered = contest.enter(TRAINED, checkpoint, str(path))

        rivals, partner_name, shares = _start(contest, tree.train.init_checkpoint), "", {}
        fusion = _fuse(contest, delivered, plan.fuse_with) if plan.fuse_with else None
        if fusion:
            partner, delivered, entry = fusion
            rivals.append(partner)
            if any(entry["score_shares"].values()) or any(entry["corner_shares"].values()):
                checkpoint["partner"] = entry
                partner_name, shares = Path(plan.fuse_with).name, entry["score_shares"]
        if any(each.name == BASELINE for each in plan.stages):
            baseline = plan.output / BASELINE / FINAL
            rivals.append(contest.enter(SOURCE_ONLY, read_checkpoint(baseline), str(baseline)))
        rivals = [rival for rival in rivals if any(rival.known_classes)]

        thresholds = choose_thresholds(delivered, contest.images.source)
        checkpoint["thresholds"] = dict(zip(class_names, thresholds, strict=True))
        write_checkpoint(path, checkpoint)
        if val:  # The scores that are there may be of the trained detector alone, or of an earlier fusion.
            _write_scores(delivered, val, class_names, plan.output)
        Verdict(
            [_compare(contest, rival, delivered, fusion[0] if fusion else None) for rival in rivals],
            checkpoint["thresholds"],
            partner_name,
            shares,
            len(contest.images.source),
            len(contest.images.target),
            _examples(contest, rivals[0], delivered, thresholds) if rivals else [],
        ).save(plan.output)


def _validation_set(tree: DictConfig) -> LabelledSet | None:
    loaders = build(tree.dataloader.test)
    return loaders[0].dataset if loaders else None


def _start(contest: Contest, weights: str) -> list[Contender]:
    """The run's first weights, if they are a whole detector and are still there."""
    if not weights or weights.startswith("timm/"):  # timm has only backbones.
        return []
    try:
        checkpoint = read_checkpoint(weights)
    except InputError as error:
        logger.warning("The first weights are left out of the comparison: %s", error)
        return []
    if "architecture" not in checkpoint or not holds_detector(checkpoint):
        return []
    return [contest.enter(f"the untouched {Path(weights).name}", checkpoint, weights)]


def _fuse(contest: Contest, trained: Contender, weights: str) -> tuple[Contender, Contender, dict[str, Any]] | None:
    """The partner alone, the fusion, and the checkpoint's entry for the partner; or None if it lacks all classes."""
    checkpoint, class_names = read_checkpoint(weights), contest.class_names
    partner = build_partner(checkpoint, weights, class_names, contest.device)
    if not any(partner.known_classes):
        return None
    alone = contest.enter_partner(f"the untouched {Path(weights).name}", partner)
    score_shares, corner_shares = choose_shares(trained, alone, contest.images.source)
    partner.set_shares(score_shares, corner_shares)
    entry = {key: checkpoint[key] for key in _PARTNER_ENTRIES}
    entry["score_shares"] = dict(zip(class_names, score_shares, strict=True))
    entry["corner_shares"] = dict(zip(class_names, corner_shares, strict=True))
    found = fused(partner, trained.found, alone.found)
    return alone, replace(trained, found=found, families=trained.families | alone.families), entry


def _write_scores(delivered: Contender, val: LabelledSet, class_names: list[str], folder: Path) -> None:
    evaluator = AP50Evaluator(val, class_names, str(folder))
    for record, found in zip(val.records, delivered.found.val, strict=True):
        evaluator.process([record], [{"instances": to_instances(found, [record])[0]}])
    evaluator.evaluate()


def _compare(contest: Contest, rival: Contender, delivered: Contender, pretrained: Contender | None) -> Comparison:
    estimated = estimate_differences(rival, delivered, contest.images.source, contest.class_names, pretrained)
    return Comparison(
        rival.name, estimated, measure_differences(rival, delivered, contest.images.val, contest.class_names)
    )


def _examples(contest: Contest, rival: Contender, delivered: Contender, thresholds: list[float]) -> list[Example]:
    rivals_thresholds = choose_thresholds(rival, contest.images.source)
    return choose_examples(
        contest.images.target, rival.found.target, delivered.found.target, rivals_thresholds, thresholds
    )
