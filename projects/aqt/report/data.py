"""The data that a run's config names, and what was skipped, merged or clipped in reading it."""

from functools import cache
from itertools import chain

from aqt.data.catalog import image_summary, list_images, load_labelled
from aqt.data.loaders import with_image_folders
from aqt.report.runs import Run
from aqt.report.sections import Section, noting_failure
from aqt.runtime.errors import InputError


class RunData:
    """A run's source, target and test sets, as they are on the disk now. Each labelled set is read once."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.load = cache(load_labelled)

    def labelled_sets(self, kind: str) -> list[tuple[str, str]]:
        """The labels and the image folder of each set of this kind, "source" or "test"."""
        return with_image_folders(self.run.settings.get(kind) or [], self.run.settings.get(f"{kind}_images") or [])

    def source_files(self) -> list[str]:
        """The images of all labelled training sets."""
        files = []
        for labels, images in self.labelled_sets("source"):
            files += [record["file_name"] for record in self.load(labels, images, split="train").records]
        return files

    def target_files(self) -> list[str]:
        """The images of all targets."""
        if not self.run.settings.get("target"):
            raise InputError("the config names no target images")
        return list(chain.from_iterable(map(list_images, self.run.settings["target"])))

    def section(self) -> Section:
        """The section that gives each set's size, and warns of whatever was skipped, merged or clipped in it."""
        section = Section("Data")
        for kind, title, split in (("source", "Source", "train"), ("test", "Test set", "val")):
            with noting_failure(section, f"The {title.lower()} is not described"):
                for labels, images in self.labelled_sets(kind):
                    labelled = self.load(labels, images, split=split)
                    size = f"{len(labelled.records)} images, {sum(labelled.box_counts())} boxes"
                    _add_set(section, f"{title} {labels}", size, labelled.summary)
        with noting_failure(section, "The target is not described"):
            for target in self.run.settings.get("target") or []:
                _add_set(section, f"Target {target}", f"{len(list_images(target))} images", image_summary(target))
        section.paragraphs = section.paragraphs or ["The config names no data."]
        return section


def _add_set(section: Section, title: str, size: str, summary: list[str]) -> None:
    section.paragraphs.append(f"{title}: {size}.")
    section.warnings += [f"{title}: {line}" for line in summary]
