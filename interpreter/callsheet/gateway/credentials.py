"""What a connection takes from the environment, and how it is kept out of everything written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from callsheet.core.errors import UsageError
from callsheet.core.secrets import read_key, scrub, spellings
from callsheet.gateway.settings import Connection, is_proxy_address
from callsheet.spec.variables import Variable


@dataclass(frozen=True, repr=False)
class Credentials:
    key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    proxy: str | None = None

    def scrub(self, text: str) -> str:
        return scrub(text, spellings(self.key, [*self.headers.values(), self.proxy or ""]))


def read_credentials(name: str, connection: Connection) -> Credentials:
    """Raises `UsageError` if a variable is empty or cannot be sent."""

    def value(setting: str | Variable, need: str) -> str:
        return setting if isinstance(setting, str) else _read(name, setting.env, need)

    key = connection.api_key_env and _read(name, connection.api_key_env, "a key")
    headers = {h: value(given, f"its header {h}") for h, given in connection.headers.items()}
    proxy = value(connection.proxy, "a proxy") if connection.proxy else None
    if proxy and not is_proxy_address(proxy):
        message = f"The proxy of the connection `{name}` is not like http://proxy.example:3128."
        raise UsageError("config.invalid", message, fixer="host")
    return Credentials(key, headers, proxy)


def _read(name: str, variable: str, need: str) -> str:
    return read_key(variable, f"The connection `{name}` needs {need}", "model")
