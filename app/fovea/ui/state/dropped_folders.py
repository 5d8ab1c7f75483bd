"""Tells folders from files off the UI thread, since a sleeping or network disk can take a minute to answer."""

import os
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject

from fovea.ui.state.tasks import Tasks

# A screenshot's file can vanish as its drop ends, so a quick answer is used at once. This is too short to be felt.
_SECONDS_TO_WAIT = 0.01


class DroppedFolders(NamedTuple):
    all: list[Path]
    of_models: list[Path]


def find_folders(
    tasks: Tasks, paths: Sequence[Path], on_success: Callable[[DroppedFolders], object], owner: QObject
) -> bool:
    """Call `on_success` on the UI thread with the folders among `paths`, and return whether that is done already.

    A path that cannot be reached is no folder.
    """
    found: list[DroppedFolders] = []

    def look() -> None:
        folders = [path for path in paths if os.path.isdir(path)]  # noqa: PTH112  (`Path.is_dir` can raise)
        of_models = [path for path in folders if os.path.exists(path / "config.json")]  # noqa: PTH110
        found.append(DroppedFolders(folders, of_models))

    def finish() -> bool:
        if not found:
            return False
        on_success(found.pop())
        return True

    if paths:
        futures.wait([tasks.run("paths", look, lambda _: finish(), owner=owner)], timeout=_SECONDS_TO_WAIT)
    else:
        look()
    return finish()
