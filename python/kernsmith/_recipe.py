"""All that opens a session, here or on another machine."""

from __future__ import annotations

import dataclasses
import os
import pickle
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from . import _native

# The contents of a model or a module, and of the files that it names.
Files: TypeAlias = tuple[bytes, dict[str, bytes]]

OP_FILES = (".def", ".comp", ".glsl", ".npz")


class UnpackedFolder:
    """A new folder that lasts as long as this does."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="kernsmith-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)


@dataclass(frozen=True)
class Recipe:
    """`settings` are those of the native half, which name no device."""

    source: str | Files
    settings: dict[str, Any]
    # What tells whether a module's file is still the one that was opened.
    stamp: tuple[int, int] | None = None
    # It holds the files of `settings`, if they came in a pickle.
    folder: UnpackedFolder | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """The other machine may have none of the paths, so their contents go too."""
        settings = dict(self.settings)
        beside: dict[str, bytes] = {}
        for number, folder in enumerate(settings["ops"]):
            beside |= {f"ops{number}/{name}": contents for name, contents in _op_files(Path(folder)).items()}
        settings["ops"] = [f"ops{number}" for number in range(len(settings["ops"]))]
        for key in _file_settings(settings):
            beside[key], settings[key] = Path(settings[key]).read_bytes(), key
        return _unpack, (self._contents(), settings, beside)

    def _contents(self) -> Files:
        if not isinstance(self.source, str):
            return self.source
        if stamp_of(self.source) != self.stamp:
            raise pickle.PicklingError(f"{self.source} has changed or gone since it was opened; open it from bytes")
        return Path(self.source).read_bytes(), {}

    def as_opened(self, session: _native.Session) -> Recipe:
        """With a model's files as they were when `session` read them."""
        return dataclasses.replace(self, source=session.files() or self.source)


def stamp_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _file_settings(settings: dict[str, Any]) -> list[str]:
    return [key for key in ("tuning", "target_file") if settings[key] is not None]


def _op_files(folder: Path) -> dict[str, bytes]:
    if not folder.is_dir():
        raise pickle.PicklingError(f"the folder of ops {folder} has gone since the session was opened")
    paths = {path.relative_to(folder): path for path in folder.rglob("*") if path.suffix in OP_FILES}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in paths.items()
        if path.is_file() and not any(part.startswith(".") for part in name.parts)
    }


def _unpack(source: Files, settings: dict[str, Any], beside: dict[str, bytes]) -> Recipe:
    if not beside:
        return Recipe(source, settings)
    folder = UnpackedFolder()
    for name, contents in beside.items():
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    settings["ops"] = [os.path.join(folder.name, name) for name in settings["ops"]]
    for key in _file_settings(settings):
        settings[key] = os.path.join(folder.name, key)
    return Recipe(source, settings, folder=folder)
