"""The files of one run, as the journal's changes leave them."""

from collections.abc import Iterator, Mapping

from callsheet.core import limits
from callsheet.core.errors import ToolError
from callsheet.core.facts import FileChange, WorkspacePatchApplied
from callsheet.core.paths import root_of


class File:
    """Appended pieces are joined only when read, so that appending costs what it adds."""

    __slots__ = ("_pieces", "chars", "version")

    def __init__(self, text: str, version: int) -> None:
        self._pieces = [text]
        self.chars = len(text)
        self.version = version

    @property
    def text(self) -> str:
        if len(self._pieces) > 1:
            self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def append(self, text: str, version: int) -> None:
        self._pieces.append(text)
        self.chars += len(text)
        self.version = version


class Workspace:
    def __init__(self, files: Mapping[str, str]) -> None:
        self.files: dict[str, File] = {}
        self.changed: list[str] = []
        """The path of each change, in order."""
        self._chars = 0
        self._folders: dict[str, int] = {}
        for path, text in files.items():
            self._put(path, text)

    @property
    def version(self) -> int:
        """Counts changes. A file's version is the count at its own last change."""
        return len(self.changed)

    def text(self, path: str) -> str | None:
        return file.text if (file := self.files.get(path)) else None

    def under(self, *roots: str) -> dict[str, str]:
        return {p: self.files[p].text for p in sorted(self.files) if root_of(p) in roots}

    def apply(self, change: FileChange) -> None:
        self.changed.append(change.path)
        file = self.files.get(change.path)
        if isinstance(change, WorkspacePatchApplied):
            assert file
            self._put(change.path, file.text.replace(change.old_string, change.new_string))
        elif file and change.mode == "append":
            file.append(change.content, self.version)
            self._chars += len(change.content)
        else:
            self._put(change.path, change.content)

    def restore(self, path: str, text: str | None) -> None:
        """Make the file hold the text, or not exist."""
        self.changed.append(path)
        if text is not None:
            self._put(path, text)
        elif file := self.files.pop(path, None):
            self._chars -= file.chars
            for folder in _folders_of(path):
                self._folders[folder] -= 1

    def check_room(self, path: str, chars: int) -> None:
        """Raise unless the path can hold a file of that size."""
        file = self.files.get(path)
        if file is None:
            if self._folders.get(path) or any(folder in self.files for folder in _folders_of(path)):
                raise ToolError(
                    "workspace.invalid_path",
                    f"{path} would make one name both a file and a folder.",
                    "Choose another path.",
                )
            if len(self.files) >= limits.WORKSPACE_FILES:
                raise _full(f"A workspace holds at most {limits.WORKSPACE_FILES:,} files.")
        if chars > limits.FILE_CHARS:
            raise _full(f"{path} would be longer than {limits.FILE_CHARS:,} characters.")
        if self._chars - (file.chars if file else 0) + chars > limits.WORKSPACE_CHARS:
            raise _full(f"A workspace holds at most {limits.WORKSPACE_CHARS:,} characters.")

    def _put(self, path: str, text: str) -> None:
        if old := self.files.get(path):
            self._chars -= old.chars
        else:
            for folder in _folders_of(path):
                self._folders[folder] = self._folders.get(folder, 0) + 1
        self.files[path] = File(text, self.version)
        self._chars += len(text)


def _folders_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _full(message: str) -> ToolError:
    return ToolError("workspace.too_large", message, "Write less.")
