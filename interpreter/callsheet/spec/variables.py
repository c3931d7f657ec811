"""Settings whose values may come from the environment, since they are secrets."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field

from callsheet.spec.base import Model

_FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "accept-encoding", "connection")


def _variable_name(name: str) -> str:
    # Errors quote this name, and some keys are valid names: long ones, in mixed case.
    if not (name.isidentifier() and (name.isupper() or len(name) < 30)):
        raise ValueError("write the name of an environment variable, not the key itself")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


class Variable(Model):
    model_config = ConfigDict(hide_input_in_errors=True)

    env: VariableName = Field(description="The environment variable that holds the value.")


def _can_be_sent(headers: dict[str, str | Variable]) -> dict[str, str | Variable]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise ValueError("a header's name has only letters, digits, `-` and `_`")
        if name.lower() in _FRAMING_HEADERS:
            raise ValueError(f"Callsheet sets the header {name} itself")
        if isinstance(value, str) and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
            raise ValueError("a header's value is one line of ASCII, with no space at its ends")
    return headers


Headers = Annotated[dict[str, str | Variable], AfterValidator(_can_be_sent)]


def check_address(text: str, example: str) -> None:
    """Errors may quote an address, so it has no part that could hold a key."""
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(f"write an address such as {example}")
    if re.search(r"[\s?#]", text) or "@" in url.netloc:
        raise ValueError("leave out spaces, `?`, `#` and passwords; `apiKeyEnv` gives the key")
