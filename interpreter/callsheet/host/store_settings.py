"""Where a host's store is, when that is not the SQLite file in its home folder."""

import os
from typing import TYPE_CHECKING, Self
from urllib.parse import parse_qs

from pydantic import Field, field_validator, model_validator

from callsheet.core.errors import UsageError, missing_extra
from callsheet.spec.base import Model

if TYPE_CHECKING:
    from callsheet.store.postgres import Postgres


class StoreSettings(Model):
    url: str | None = Field(None, description="A PostgreSQL URL without a password.")
    url_env: str | None = Field(None, description="The environment variable that holds the URL.")
    lease_seconds: float = Field(
        15, ge=1, le=3600, description="How long a silent process keeps its runs and chats."
    )

    @field_validator("url")
    @classmethod
    def _has_no_password(cls, url: str | None) -> str | None:
        scheme, _, rest = (url or "").partition("://")
        if url is not None and scheme not in ("postgresql", "postgres"):
            raise ValueError("it must begin with postgresql://")
        options = parse_qs(rest.partition("?")[2])
        if ":" in rest.rpartition("@")[0] or any("password" in key for key in options):
            raise ValueError("it holds a password: put it in a variable, and name that in `urlEnv`")
        return url

    @field_validator("url_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("it must be the name of an environment variable")
        return name

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either `url` or `urlEnv`")
        return self

    def database(self) -> "Postgres":
        if not (url := self.url or os.environ.get(self.url_env or "", "").strip()):
            message = "The environment variable that `store.urlEnv` names is not set"
            # What is not written as such names are may be a password, put there by mistake.
            named = f": {self.url_env}" if (self.url_env or "").isupper() else ""
            raise UsageError("store.no_url", f"{message}{named}.", fixer="host")
        try:
            from callsheet.store.postgres import Postgres
        except ModuleNotFoundError:
            raise missing_extra("store.not_installed", "cluster") from None
        return Postgres(url, self.lease_seconds)
