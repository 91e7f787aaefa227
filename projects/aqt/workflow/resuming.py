"""What a new plan takes over from the run that its output folder holds."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from aqt.config import get_config
from aqt.crosscheck.verdict import VERDICT_FILE
from aqt.engine.saved_config import YAML_CONFIG, has_moved
from aqt.engine.saving import FINAL, holds_checkpoints
from aqt.runtime import limits
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_text
from aqt.solver import to_step
from aqt.workflow import choices
from aqt.workflow.arguments import METHODS, MODELS
from aqt.workflow.plan import BASELINE, PLAN_FILE, TRAIN, Plan, Stage
from aqt.workflow.survey import Survey
from aqt.workflow.text import TEXT_FILE


@dataclass(frozen=True)
class SavedRun:
    """A run that `aqt adapt` started."""

    output: Path
    recipe: str
    cfg: CfgNode  # from config.yaml, which `aqt train --resume` keeps up to date too
    plan: Plan | None  # Up to 0.3.1, runs saved none.

    @classmethod
    def read(cls, output: Path) -> "SavedRun":
        """Read the run in the folder `output`, or refuse one that another command started."""
        if (output / PLAN_FILE).exists():
            plan = Plan.load(output)
            recipe = plan.recipe
        else:
            plan, recipe = None, _recipe_of_old_run(output)
        return cls(output, recipe, get_config(output.absolute() / YAML_CONFIG), plan)

    @property
    def has_baseline(self) -> bool:
        """Whether the run was asked for a source-only baseline."""
        if self.plan:
            return any(stage.name == BASELINE for stage in self.plan.stages)
        return holds_checkpoints(self.output / BASELINE)

    @property
    def fuse_with(self) -> str:
        """The weights of the run's partner, or ""."""
        return self.plan.fuse_with if self.plan else ""

    def baseline_settings(self) -> dict[str, Any]:
        """The keys by which a baseline that has begun keeps its colour jitter and averaging, as up to 0.4.0."""
        if not holds_checkpoints(self.output / BASELINE):
            return {}
        cfg = get_config(self.output.absolute() / BASELINE / YAML_CONFIG)
        return {
            "INPUT.STRONG.COLOUR": cfg.INPUT.STRONG.COLOUR,
            "MODEL.TEACHER.AVERAGE_SPAN": cfg.MODEL.TEACHER.AVERAGE_SPAN,
        }

    def has_checked(self, stage: Stage) -> bool:
        """Whether this check stage has run with the same settings, and no model has changed since."""
        if not (self.plan and any(each.done and each.settings == stage.settings for each in self.plan.stages)):
            return False
        verdict, models = self.output / VERDICT_FILE, (self.output / FINAL, self.output / BASELINE / FINAL)
        return verdict.is_file() and all(
            model.stat().st_mtime <= verdict.stat().st_mtime for model in models if model.is_file()
        )

    def check_recipe(self, model: str, method: str) -> None:
        """Refuse a model or a method other than the run's. "" stands for the run's own."""
        saved_model, _, saved_method = self.recipe.removesuffix(".yaml").partition("/")
        if model not in ("", saved_model) or method not in ("", saved_method):
            raise InputError(
                f"The run in {self.output} is {self.recipe}, so --model and --method cannot change on --resume."
            )

    def changes(self, given: dict[str, Any], survey: Survey, on_gpu: bool) -> dict[str, Any]:
        """The keys to set on the saved config: those of `given` that change it, and any that follow from them."""
        changes, saved = dict(given), self.cfg
        weights = saved.MODEL.WEIGHTS
        if Path(weights).is_absolute() and has_moved(weights, given.get("MODEL.WEIGHTS", "")):
            del changes["MODEL.WEIGHTS"]
        # Up to 0.3.1, a burn-in that was given as a share was saved as a step.
        if to_step(given.get("SOLVER.BURN_IN", -1), saved.SOLVER.MAX_ITER) == saved.SOLVER.BURN_IN:
            del changes["SOLVER.BURN_IN"]
        short_sides = given.get("INPUT.MIN_SIZE_TRAIN")
        if short_sides and list(short_sides) != list(saved.INPUT.MIN_SIZE_TRAIN):
            model = self.recipe.partition("/")[0]
            return choices.choose_sizes(survey, model, on_gpu, max(short_sides)) | changes
        return changes

    def has_done(self, stage: Stage, survey: Survey) -> bool:
        """Whether this training stage has run to its end with the same settings, and its files are still there."""
        if self.plan is None or self.plan.survey.val_images != survey.val_images:
            return False
        folder = Path(stage.settings["OUTPUT_DIR"])
        if not (folder / FINAL).is_file() or (survey.val_images and not (folder / "results.json").is_file()):
            return False
        return any(saved.done and saved.settings == stage.settings for saved in self.plan.training_stages)

    def check_same_data(self, survey: Survey, steps: int) -> None:
        """Refuse to describe a finished run by training data that has grown or shrunk since."""
        if self.plan is None:
            return
        for stage in self.plan.stages:
            is_finished = stage.name == TRAIN and stage.done and stage.settings["SOLVER"]["MAX_ITER"] == steps
            if is_finished and _counts(self.plan.survey) != _counts(survey):
                raise InputError(
                    f"The run in {self.output} is finished, and was trained with {_counts(self.plan.survey)}, not "
                    f"{_counts(survey)}. Give the same data, make the run longer, or choose another output folder."
                )


def _counts(survey: Survey) -> str:
    return f"{survey.source_images} source images, {survey.boxes} boxes and {survey.target_images} target images"


def _recipe_of_old_run(output: Path) -> str:
    """Up to 0.3.1, only the printed plan named the recipe."""
    if (output / TEXT_FILE).exists():
        text = read_text(output / TEXT_FILE, limits.SETTINGS_BYTES)
        for model, method in product(MODELS, METHODS):
            recipe = f"{model}/{method}.yaml"
            if f" {recipe}, from " in text:
                return recipe
    raise InputError(f"aqt adapt did not start the run in {output}. Continue it with aqt train --resume.")
