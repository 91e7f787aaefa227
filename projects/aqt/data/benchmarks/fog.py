"""bdd-mini's synthetic fog. Scores are compared across releases, so its pixels must never change."""

import numpy as np
from PIL import Image


def add_fog(pixels: np.ndarray, seed: int) -> np.ndarray:
    """Add fog to a road scene, RGB uint8 [H, W, 3], by Koschmieder's law. Higher rows count as further away."""
    height, width = pixels.shape[:2]
    random = np.random.RandomState(seed)  # NumPy keeps this generator's stream fixed
    coarse_patches = random.uniform(0.8, 1.2, (3, 5)).astype(np.float32)
    thickness, airlight = random.uniform(1.5, 2.1), random.uniform(190, 235)

    patches = np.asarray(Image.fromarray(coarse_patches).resize((width, height), Image.Resampling.BICUBIC))
    distances = np.interp(np.linspace(0, 1, height), xp=[0.5, 0.7, 1.0], fp=[1.0, 0.6, 0.25])
    transmitted = np.exp(-(thickness * patches) * distances[:, None])[:, :, None]
    return np.rint(transmitted * pixels + (1 - transmitted) * airlight).astype(np.uint8)
