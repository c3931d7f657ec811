"""Where Temporal is, for a host whose runs are driven by workers."""

from typing import Self

from pydantic import Field, model_validator

from callsheet.spec.base import Model
from callsheet.spec.variables import VariableName


class TlsFiles(Model):
    """Each path is from the home folder, and each file is PEM."""

    ca: str | None = Field(None, description="Authorities to trust, in place of the system's.")
    cert: str | None = Field(None, description="This client's certificate.")
    key: str | None = Field(None, description="That certificate's private key.")
    server_name: str | None = Field(None, description="If the server's is not in `address`.")

    @model_validator(mode="after")
    def _is_a_pair(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("`cert` and `key` go together")
        return self


class TemporalSettings(Model):
    address: str = Field(pattern=r"^[^\s/@]+:\d{1,5}$", description="HOST:PORT.")
    namespace: str = Field("default", min_length=1, description="It must exist already.")
    task_queue: str = Field("callsheet", min_length=1, description="One for each store.")
    tls: bool | TlsFiles | None = Field(None, description="By default, only with an API key.")
    api_key_env: VariableName | None = Field(None, description="The variable that holds the key.")
    heartbeat_seconds: float = Field(
        15, ge=1, le=3600, description="A worker that is silent for so long is taken for dead."
    )
