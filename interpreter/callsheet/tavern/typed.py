"""Read values as JavaScript programs leave them: numbers as text, and null or "" for nothing."""

import json
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from callsheet.core.records import Json, JsonObject

T = TypeVar("T")
Refusal = Callable[[str], Exception]
"""Makes an error from the end of a sentence about the file, such as `is damaged`."""


def json_object(data: bytes, refusal: Refusal) -> JsonObject:
    try:
        root = json.loads(data)
    except json.JSONDecodeError as error:
        raise refusal(f"is not JSON: {error}") from None
    except (ValueError, RecursionError):
        raise refusal("is not JSON in UTF-8. Save it as UTF-8") from None
    if not isinstance(root, dict):
        raise refusal("is not a JSON object")
    return root


def typed(value: Json, shape: type[T], refusal: Refusal) -> T:
    try:
        return msgspec.convert(_stated(value), shape, strict=False)
    except msgspec.ValidationError as error:
        raise refusal(f"has a fault: {error}") from None
    except RecursionError:
        raise refusal("is nested too deeply") from None


def _stated(value: Json) -> Json:
    if isinstance(value, dict):
        return {clean(key): _stated(each) for key, each in value.items() if each not in (None, "")}
    if isinstance(value, list):
        return [_stated(each) for each in value if each is not None]
    return clean(value) if isinstance(value, str) else value


def clean(value: object) -> str:
    return str(value).replace("\r\n", "\n").encode(errors="replace").decode()


def listing(names: Iterable[object], most: int = 5) -> str:
    """Some of the names, for a message of one line."""
    distinct = list(dict.fromkeys(map(clean, names)))
    shown = ", ".join(f"`{' '.join(name[:60].split())}`" for name in distinct[:most])
    return f"{shown} and {len(distinct) - most:,} more" if len(distinct) > most else shown
