"""A plan as plain data, and its file plan.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from aqt.config.defaults import default_config
from aqt.config.keys import set_keys
from aqt.runtime import limits
from aqt.runtime.atomic import write_atomically
from aqt.runtime.errors import InputError
from aqt.runtime.text_files import read_json, reading
from aqt.workflow.survey import Survey

PLAN_FILE = "plan.json"
FORMAT_VERSION = 2  # Format 1 has no check stage, and is read as it is.

# The names of the stages, in the order in which they run.
TRAIN, BASELINE, CHECK, REPORT = "train", "baseline", "check", "report"


@dataclass
class Stage:
    """One part of a plan, which can be stopped and resumed."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)  # of a stage that trains: its config, as in config.yaml
    seconds: float = 0  # an estimate of its time
    done: bool = False


@dataclass
class Plan:
    """All that `run_plan` needs, and what a person is shown before it starts."""

    output: Path
    recipe: str  # the packaged recipe that the settings began from, such as "detr/plus.yaml"
    device: str
    processes: int
    survey: Survey
    stages: list[Stage]
    why_no_gpu: str = ""  # why the machine's GPU is not used, unless the user chose so

    @property
    def training_stages(self) -> list[Stage]:
        """The stage that adapts, and then any baseline."""
        return [stage for stage in self.stages if stage.name in (TRAIN, BASELINE)]

    @property
    def fuse_with(self) -> str:
        """The weights of the detector that the check stage may fuse with the trained one, or ""."""
        return next((stage.settings["fuse_with"] for stage in self.stages if stage.name == CHECK), "")

    def config(self, stage: Stage) -> CfgNode:
        """The config that a training stage runs."""
        cfg = default_config()
        set_keys(cfg, stage.settings | {"MODEL.DEVICE": self.device}, "The plan")
        return cfg

    def save(self) -> None:
        """Write plan.json into the output folder."""
        content = {"format": FORMAT_VERSION} | asdict(self)
        del content["output"]  # The folder may move.
        write_atomically(self.output / PLAN_FILE, json.dumps(content, indent=2) + "\n")

    @classmethod
    def load(cls, output: Path) -> "Plan":
        """Read the plan.json in the folder `output`."""
        path = output / PLAN_FILE
        content = read_json(path, limits.SETTINGS_BYTES)
        with reading(path):
            if content.pop("format") > FORMAT_VERSION:
                raise InputError(f"{path} needs a newer release of aqt.")
            measured = content.pop("survey")
            survey = Survey(**measured | {"size": tuple(measured["size"])})
            stages = [Stage(**stage) for stage in content.pop("stages")]
            return cls(output, survey=survey, stages=stages, **content)
