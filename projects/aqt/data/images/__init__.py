"""Finding image files, and decoding them to 8-bit RGB."""
