"""Find the character that a PNG image carries in its text chunks."""

import base64
from itertools import islice

import png

from callsheet.core import limits
from callsheet.tavern.typed import Refusal

_KEYWORDS = (b"ccv3", b"chara")
"""The newer first."""


def card_in_image(data: bytes, refusal: Refusal) -> bytes:
    texts: dict[bytes, bytes] = {}
    chunks = png.Reader(bytes=data).chunks()
    try:
        for kind, content in islice(chunks, limits.IMAGE_CHUNKS):
            if kind == b"tEXt":
                keyword, _, text = content.partition(b"\0")
                texts.setdefault(keyword.lower(), text)
        if next(chunks, None):
            raise refusal(f"is an image of more than {limits.IMAGE_CHUNKS:,} chunks")
    except (png.Error, EOFError) as error:
        raise refusal(f"is a damaged PNG image: {str(error.args[0]).rstrip('.')}") from None
    if (encoded := next((texts[key] for key in _KEYWORDS if key in texts), None)) is None:
        raise refusal(
            "is a picture with no character in it. Image editors and chat apps strip that out: "
            "use the file as it was exported"
        )
    try:
        # Some writers leave the padding out, and too much of it does no harm.
        return base64.b64decode(encoded + b"==")
    except ValueError:
        raise refusal("holds a character that is not valid base64") from None
