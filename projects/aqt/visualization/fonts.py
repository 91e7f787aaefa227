"""Chooses a font that has the letters of a user's text."""

from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font


@lru_cache(maxsize=4096)
def legible(text: str) -> tuple[str, str]:
    """The text, and the file of an installed font that has all its letters.

    Without such a font, the missing letters are spelt as Python escapes: empty boxes would all look alike.
    """
    default = findfont(FontProperties(family=["sans-serif"]))
    if _has_letters(default, text):
        return text, default
    for font in sorted(fontManager.ttflist, key=lambda font: (font.weight != 400, font.fname)):
        # Matplotlib's Last Resort font has a placeholder for every letter.
        is_usable = font.style == "normal" and "Last Resort" not in font.name
        if is_usable and text.isprintable() and _has_letters(font.fname, text):
            return text, font.fname
    spelt = ""
    for letter in text:
        spelt += letter if _has_letters(default, letter) else ascii(letter)[1:-1]
    return spelt, default


def _has_letters(file: str, text: str) -> bool:
    try:
        font = get_font(file)
    except (OSError, RuntimeError):  # Matplotlib's list outlives a font that was removed.
        return False
    return all(font.get_char_index(ord(letter)) for letter in text)
