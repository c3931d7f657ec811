"""Read a secret from the environment, and keep it out of everything written."""

import json
import os
from collections.abc import Iterable

from callsheet.core.errors import UsageError

_SHORTEST_SECRET = 8
"""A shorter value, such as `1`, is no secret, and to remove it would garble every message."""


def read_key(variable: str, need: str, area: str) -> str:
    """A value fit for a header. `need` says who needs what; `area` begins an error's code."""
    if not (value := os.environ.get(variable, "").strip()):
        raise UsageError(f"{area}.key_missing", f"{need}: set the environment variable {variable}.")
    if not (value.isascii() and value.isprintable()):
        raise UsageError(
            f"{area}.key_invalid",
            f"{variable} holds a line break or a character outside ASCII. Copy it again.",
        )
    return value


def spellings(key: str | None, values: Iterable[str]) -> list[str]:
    """Each form in which a server may quote the key or the values, longest first."""
    # A server may quote the token of `Bearer TOKEN` alone.
    forms = {form for value in values for form in (value, value.rpartition(" ")[2])}
    secrets = {form for form in forms if len(form) >= _SHORTEST_SECRET} | ({key} if key else set())
    return sorted(secrets | {json.dumps(each)[1:-1] for each in secrets}, key=len, reverse=True)


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[key]")
    return text
