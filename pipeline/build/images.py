"""Asking Pillow, which is what `datasets` decodes images with, whether it can."""

from __future__ import annotations

import io
import logging
from itertools import islice

UNKNOWN_FORMAT = "Pillow does not know its format"

# Pillow logs why it cannot open a file, and with no handler that would go to stderr.
logging.getLogger("PIL").addHandler(logging.NullHandler())


def decoding_error(data: memoryview, pages: int | None) -> str | None:
    """Why the header, or one of the first `pages` pages, does not decode. None means all pages."""
    from PIL import Image, ImageSequence, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data)) as image:
            for page in islice(ImageSequence.Iterator(image), pages):
                page.load()
    except UnidentifiedImageError:
        return UNKNOWN_FORMAT
    except Exception as error:  # Pillow's decoders raise many kinds
        return str(error) or type(error).__name__
    return None
