"""Opens a job's files, and remembers what OCR has read of those that are not finished."""

from pathlib import Path

from fovea.core.library.walking import signature_of
from fovea.core.readers.common.page import Page
from fovea.core.readers.document import Document, open_document


class OpenFiles:
    """A job's open files, with what OCR has read of them.

    It outlives a run, so that a pause late in a long scan loses none of its pages.
    """

    def __init__(self) -> None:
        self._recognized: dict[Path, dict[str, dict[int, Page]]] = {}  # by the file's signature too

    def open(self, path: Path, password: str | None) -> Document:
        document = open_document(path, password, takes_sound=False)
        document.recognized = self._recognized.setdefault(path, {}).setdefault(signature_of(path), {})
        return document

    def finish(self, path: Path) -> None:
        self._recognized.pop(path, None)
