"""What one conversation has seen of each file, so that a model edits only what it knows."""

from callsheet.core.errors import ToolError
from callsheet.workspace.files import File


class Sight:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, list[tuple[int, int]]]] = {}
        self._in_transit: set[str] = set()

    def see(self, path: str, file: File, start: int = 0, end: int | None = None) -> None:
        version, spans = self._seen.get(path, (file.version, []))
        kept = spans if version == file.version else []
        self._seen[path] = (file.version, [*kept, (start, file.chars if end is None else end)])

    def read(self, path: str, file: File, start: int, end: int) -> None:
        """A reply's calls are all written before any is answered, so this counts on `deliver`."""
        if not self.knows(path, file):
            self._in_transit.add(path)
        self.see(path, file, start, end)

    def deliver(self) -> None:
        self._in_transit.clear()

    def knows(self, path: str, file: File) -> bool:
        version, spans = self._seen.get(path, (None, []))
        reached = 0
        for start, end in sorted(spans) if version == file.version else ():
            if start <= reached:
                reached = max(reached, end)
        return reached >= file.chars

    def require(self, path: str, file: File) -> None:
        if self.knows(path, file):
            if path not in self._in_transit:
                return
            message = f"You had not yet seen {path} when you made this call."
            hint = "Now that you have read it, call again."
            raise ToolError("workspace.unread_file", message, hint)
        hint = "Read all of it with workspace_read_file, then try again."
        if path in self._seen and self._seen[path][0] != file.version:
            raise ToolError("workspace.stale_file", f"{path} has changed since you read it.", hint)
        raise ToolError("workspace.unread_file", f"You have not read the whole of {path}.", hint)
