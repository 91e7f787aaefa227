"""Draws street scenes with cars and people, and fog that thickens with distance."""

import colorsys
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

CLASS_NAMES = ("car", "person")
WIDTH, HEIGHT = 224, 128
_OVERSAMPLING = 3

Box = tuple[float, float, float, float]  # x, y, width, height
Colour = tuple[int, ...]


class _Street:
    """One scene, painted from far to near, with each pixel's distance in 0..1 beside it."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.horizon = random.uniform(0.35, 0.5) * HEIGHT
        size = (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING)
        self.image = Image.new("RGB", size, self._colour(random.uniform(0.52, 0.62), (0.3, 0.6), (0.8, 1)))
        self.distance = Image.new("F", size, 1.0)
        self.objects: list[tuple[int, Box]] = []

        self._background()
        for ground in np.sort(random.uniform(self.horizon + 12, HEIGHT - 2, random.integers(2, 7))):
            self._object(float(ground))

    def _colour(self, hue: float | None, saturation: tuple[float, float], value: tuple[float, float]) -> Colour:
        uniform = self.random.uniform
        rgb = colorsys.hsv_to_rgb(uniform() if hue is None else hue, uniform(*saturation), uniform(*value))
        return tuple(round(255 * channel) for channel in rgb)

    def _distance_at(self, ground: float) -> float:
        return float(np.interp(ground, [self.horizon, HEIGHT], [1.0, 0.6]))

    def _paint(self, shape: str, frame: Box, corners: tuple[float, ...], colour: Colour) -> None:
        """Paint a shape whose corners are given relative to `frame`, which stands on the ground."""
        x, y, width, height = frame
        points = (np.reshape(corners, (-1, 2)) * (width, height) + (x, y)) * _OVERSAMPLING
        for canvas, fill in ((self.image, colour), (self.distance, self._distance_at(y + height))):
            getattr(ImageDraw.Draw(canvas), shape)(points.flatten().tolist(), fill=fill)

    def _background(self) -> None:
        uniform, whole = self.random.uniform, (0, 0, 1, 1)
        verge, asphalt = (
            self._colour(uniform(0.1, 0.35), (0.2, 0.6), (0.4, 0.7)),
            self._colour(0.6, (0, 0.1), (0.3, 0.5)),
        )
        vanishing = uniform(0.3, 0.7) * WIDTH
        for row in range(int(self.horizon), HEIGHT):
            spread = 8 + 3.5 * (row - self.horizon)
            self._paint("rectangle", (0, row, WIDTH, 1), whole, verge)
            self._paint("rectangle", (vanishing - spread, row, 2 * spread, 1), whole, asphalt)
            if row % 14 < 7:
                self._paint("rectangle", (vanishing - spread / 120, row, spread / 60, 1), whole, (235, 235, 220))
        for _ in range(self.random.integers(5, 10)):
            height = uniform(15, self.horizon)
            building = (uniform(-20, WIDTH), self.horizon + 1 - height, uniform(18, 45), height)
            self._paint("rectangle", building, whole, self._colour(None, (0.05, 0.5), (0.35, 0.9)))
            glass = self._colour(0.58, (0.1, 0.5), (0.15, 0.9))
            for left in (0.12, 0.42, 0.72):
                for top in np.arange(0.1, 0.8, 8 / height):
                    self._paint("rectangle", building, (left, top, left + 0.16, top + 4 / height), glass)
        for _ in range(self.random.integers(2, 6)):
            height = uniform(18, 40)
            tree = (uniform(-10, WIDTH), self.horizon + uniform(2, 10) - height, 0.6 * height, height)
            self._paint("rectangle", tree, (0.42, 0.5, 0.58, 1), (80, 55, 35))
            self._paint("ellipse", tree, (0, 0, 1, 0.7), self._colour(uniform(0.2, 0.38), (0.5, 0.9), (0.3, 0.6)))

    def _object(self, ground: float) -> None:
        uniform = self.random.uniform
        is_person = uniform() < 0.4
        scale = 14 + 0.3 * (ground - self.horizon)
        width, height = (0.55 * scale, 1.35 * scale) if is_person else (uniform(1.7, 2.3) * scale, 0.9 * scale)
        x, y = uniform(0, WIDTH - width), ground - height
        for _, (other_x, other_y, other_width, other_height) in self.objects:
            covered_width = max(0, min(x + width, other_x + other_width) - max(x, other_x))
            if covered_width * max(0, other_y + other_height - max(y, other_y)) > 0.25 * other_width * other_height:
                return  # It would hide too much of an object behind it.
        box = (x, y, width, height)
        (self._person if is_person else self._car)(box)
        self.objects.append((int(is_person), box))

    def _car(self, box: Box) -> None:
        paint, roof = self._colour(None, (0.2, 1), (0.3, 1)), self.random.uniform(0.22, 0.36)
        self._paint("polygon", box, (roof - 0.12, 0.42, roof, 0, roof + 0.4, 0, roof + 0.56, 0.42), paint)
        self._paint("rectangle", box, (0, 0.4, 1, 0.82), paint)
        self._paint(
            "polygon",
            box,
            (roof - 0.05, 0.38, roof + 0.03, 0.08, roof + 0.37, 0.08, roof + 0.48, 0.38),
            (45, 65, 85),
        )
        for left in (0.1, 0.7):
            self._paint("ellipse", box, (left, 0.58, left + 0.2, 1), (20, 20, 22))
            self._paint("ellipse", box, (left + 0.06, 0.71, left + 0.14, 0.87), (170, 170, 175))

    def _person(self, box: Box) -> None:
        trousers, coat = self._colour(None, (0.1, 0.7), (0.1, 0.5)), self._colour(None, (0.3, 1), (0.4, 1))
        for left in (0.18, 0.55):
            self._paint("rectangle", box, (left, 0.55, left + 0.27, 1), trousers)
        self._paint("polygon", box, (0, 0.58, 0.15, 0.2, 0.85, 0.2, 1, 0.58), coat)
        self._paint("ellipse", box, (0.25, 0, 0.75, 0.22), self._colour(0.07, (0.25, 0.6), (0.35, 0.95)))

    def photograph(self, foggy: bool) -> Image.Image:
        pixels: np.ndarray = np.asarray(self.image.reduce(_OVERSAMPLING), dtype=np.float32)
        if foggy:
            distance = np.asarray(self.distance.reduce(_OVERSAMPLING))[..., None]
            transmission = np.exp(-self.random.uniform(2.8, 3.4) * distance)
            pixels = pixels * transmission + self.random.uniform(185, 230) * (1 - transmission)
        pixels = pixels + self.random.normal(0, 1.5, pixels.shape)
        return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


def write_scenes(folder: Path, count: int, random: np.random.Generator, *, foggy: bool, labelled: bool) -> None:
    """Write `count` new scenes into `folder` and, if `labelled`, their COCO labels to `folder`.json."""
    folder.mkdir(parents=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id in range(1, count + 1):
        street, name = _Street(random), f"{image_id:04d}.png"
        street.photograph(foggy).save(folder / name, compress_level=1)
        images.append({"id": image_id, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for label, box in street.objects:
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_id, "category_id": label + 1, "bbox": box}
            )
    if labelled:
        categories = [{"id": index + 1, "name": name} for index, name in enumerate(CLASS_NAMES)]
        labels = {"images": images, "annotations": annotations, "categories": categories}
        folder.with_suffix(".json").write_text(json.dumps(labels))
