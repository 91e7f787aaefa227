"""The parts of a report that run models on images. Each says so in a sentence if its images are gone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from matplotlib.colors import to_hex

from aqt.checkpoint import read_checkpoint
from aqt.checkpoint.weights import holds_detector
from aqt.config import get_config
from aqt.data.loaders import Record
from aqt.inspection.attention import attention_figure, has_attention
from aqt.inspection.batches import batch_figures
from aqt.inspection.comparison import Comparison
from aqt.inspection.features import ModelSamples, features_figure, sample_features
from aqt.inspection.models import NamedModel
from aqt.inspection.sampling import random_subset
from aqt.report.data import RunData
from aqt.report.runs import Run, TestSet
from aqt.report.sections import Section, noting_failure
from aqt.runtime.errors import InputError
from aqt.runtime.hardware import checked_device, default_device
from aqt.visualization.attention import ATTENDED_BOXES

# Images of each domain, and as many again for the detections. A large model on a CPU gets half.
IMAGES, LARGE_PARAMETERS = 32, 20_000_000
COMPARED, ATTENDED, BATCH_PANELS, LEGEND_CLASSES = 4, 2, 8, 20


class Pictures:
    """Loads the runs' models, and makes the report's sections that show them at work.

    The images are those of the last run, which is an adapted one if there is any.
    """

    def __init__(self, runs: Sequence[Run], device: str = "") -> None:
        self.run, self.device = runs[-1], checked_device(device or default_device())
        self.data = RunData(self.run)
        self._runs, self._notes = runs, Section("")

    @cached_property
    def models(self) -> list[NamedModel]:
        """Each run's model and, if none is source-only, the initial one. They are built when a section needs them."""
        models = []
        for run in self._runs:
            origin = str(run.checkpoint_file)
            with noting_failure(self._notes, f"“{run.name}” is not drawn"):
                models.append(NamedModel.from_checkpoint(run.name, run.checkpoint, origin, self.device))
        if all(run.adapts for run in self._runs):
            with noting_failure(self._notes, "There is no picture from before adaptation"):
                models.insert(0, self._initial_model())
        return models

    @property
    def count(self) -> int:
        """How many images of each domain the models look at."""
        return IMAGES // 2 if self.device.type == "cpu" and any(map(_is_large, self.models)) else IMAGES

    def detections(self) -> Section:
        """The section with the models' detections side by side, in the images where they differ most."""
        several = len(self.models) > 1
        section = Section("Where the models differ most" if several else "Detections")
        section.paragraphs += self._notes.paragraphs
        with noting_failure(section, "No detections are drawn"):
            title, records, label_names = self._images_to_compare(section)
            comparison = Comparison(self._loaded_models(), label_names)
            if several:
                records = random_subset(records, self.count)
                caption = (
                    f"Of {len(records)} images drawn at random from {title}, these are those with the most boxes that "
                    "one model finds and another does not. They are not typical."
                )
            else:
                records, caption = random_subset(records, COMPARED), f"Images drawn at random from {title}."
            section.figures = comparison.most_different(records, COMPARED)
            section.paragraphs.append(caption)
            section.paragraphs.append("Each model has its own thresholds. A label with no room is left out.")
            for name, colour in list(comparison.colours.items())[:LEGEND_CLASSES]:
                section.legend[name] = to_hex(colour)
        return section

    def attention(self) -> Section:
        """The section that shows where each model's space and instance queries look in target images."""
        section = Section("Attention")
        with noting_failure(section, "No attention is drawn"):
            models = [named for named in self._loaded_models() if has_attention(named.model)]
            if not models:
                return section
            for file in random_subset(self.data.target_files(), ATTENDED):
                for named in models:
                    figure = attention_figure(named, file)
                    if len(models) > 1:
                        figure.name += f", {named.name}"
                    section.figures.append(figure)
            section.paragraphs.append(
                "The space query looks for what gives the domain away, in target images here. Yellow is the most "
                f"attention and black is none. The instance query's panel has the {ATTENDED_BOXES} boxes that it "
                "reads most; their percentages are shares of its attention, not scores."
            )
        return section

    def features(self) -> tuple[Section, list[ModelSamples]]:
        """The section with t-SNE plots of both domains, and the samples behind it for the label-free signals."""
        section, samples = Section("Features by domain"), []
        with noting_failure(section, "No features are drawn"):
            target = self.data.target_files()
            samples = sample_features(self._loaded_models(), self.data.source_files(), target, self.count)
            section.figures = [replace(features_figure([each]), name="") for each in samples]
            section.paragraphs += [
                "Each point is one token, placed by t-SNE. Separability is how often a linear classifier names a "
                "token's domain in images that it was not fitted on, with its standard error. Lower means better "
                "aligned. Trust that number over the plot, whose distances mean little.",
                *self._notes.paragraphs,
            ]
        return section, samples

    def batches(self) -> Section:
        """The section that shows one training batch, with the last teacher's pseudo-labels."""
        section, run = Section("A training batch"), self.run
        with noting_failure(section, "No batch is drawn"):
            if run.config_file is None or run.config_file.name != "config.yaml":
                raise InputError("that needs a config.yaml. For a LazyConfig, use aqt visualize batches")
            cfg = get_config(run.config_file.absolute(), ["MODEL.DEVICE", str(self.device)])
            (figure,) = batch_figures(cfg, run.checkpoint_file, 1)
            figure.name, figure.panels = "", random_subset(figure.panels, BATCH_PANELS)
            section.figures.append(figure)
            section.paragraphs.append(
                f"Images as “{run.name}” got them, after augmentation. Any pseudo-labels are its last teacher's."
            )
        return section

    def _loaded_models(self) -> list[NamedModel]:
        if not self.models:
            raise InputError("no model could be built")
        return self.models

    def _initial_model(self) -> NamedModel:
        """The run's first weights, with the run's own classes and image size."""
        weights = self.run.settings.get("weights") or ""
        initial = {}
        if weights and not weights.startswith("timm/"):  # timm has only backbones, so nothing need be downloaded.
            initial = read_checkpoint(weights)
        if not initial or not holds_detector(initial):
            raise InputError("no source-only run was given, and the initial weights hold no whole detector")
        own = self.run.checkpoint
        initial |= {
            "architecture": own["architecture"] | {"adapters": {}},
            "preprocessing": own["preprocessing"],
            "class_names": initial.get("class_names") or self.run.settings.get("weights_classes"),
        }
        return NamedModel.from_checkpoint("initial weights", initial, weights, self.device)

    def _images_to_compare(self, section: Section) -> tuple[str, list[Record], list[str]]:
        """A test set with its classes or, failing that, the target with none."""

        def score(pair: tuple[str, str]) -> float:
            scores = self.run.scores.get(TestSet.resolved(*pair))
            return scores.mean if scores else 0

        with noting_failure(section, "No ground truth is drawn"):
            pairs = self.data.labelled_sets("test")
            if pairs:
                pair = min(pairs, key=score)  # Of several, the hardest is most likely the target's.
                labelled = self.data.load(*pair, split="val")
                return TestSet(*pair).title, labelled.records, labelled.class_names
        return "the target", [{"file_name": file} for file in self.data.target_files()], []


def _is_large(named: NamedModel) -> bool:
    return sum(parameter.numel() for parameter in named.model.detector.parameters()) > LARGE_PARAMETERS
