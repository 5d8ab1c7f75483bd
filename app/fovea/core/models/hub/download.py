"""Downloads one model into the Hugging Face cache, resuming in mid-file, which the Hub's own client cannot."""

import contextlib
import errno
import hashlib
import os
import shutil
import socket
import threading
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from fovea.core.base.deferred import deferred
from fovea.core.base.errors import Cancelled, HubBusy, RepoError
from fovea.core.base.paths import replacing
from fovea.core.base.wording import size_text
from fovea.core.macos.activity import keep_awake
from fovea.core.macos.files import free_space
from fovea.core.models import hub_cache
from fovea.core.models.hub.api import Hub, Listing, RemoteFile, end_of_reply
from fovea.core.models.hub.hub_client import OnWarning, wait_text
from fovea.core.models.hub.remote import RemoteModel, examine
from fovea.core.storage.settings import change_settings, load_settings

if TYPE_CHECKING:
    import filelock
else:
    [filelock] = deferred("filelock")

T = TypeVar("T")

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60)  # counted afresh whenever new bytes arrive
_LONGEST_WAIT = 330  # a little over the five minutes for which the Hub counts requests
_SPARE_DISK = 200_000_000


class Download:
    """The download of one model.

    `run` blocks. `stop`, from any thread, makes it raise `Cancelled` and keeps what has arrived.
    """

    def __init__(
        self,
        repo: str,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
        *,
        weights: Container[str] | None = None,
        revision: str | None = None,
        on_warning: OnWarning = lambda warning: None,
    ) -> None:
        """Prepare the download of a repository.

        `weights` picks among the weight files, and `revision` is a commit: both for a host that holds a part.
        """
        self.repo = repo
        self._weights = weights
        self._revision = revision
        self._on_progress = on_progress
        self._on_warning = on_warning
        self._folder = hub_cache.folder_of(repo)
        self._stopped = threading.Event()
        self._socket: socket.socket | None = None
        self._furthest = 0

    def stop(self) -> None:
        self._stopped.set()
        if connection := self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # wakes a read that is stalled

    @keep_awake("Downloading a model")
    def run(self, announce: Callable[[RemoteModel], None] = lambda model: None) -> Path:
        """The model's folder. One that Fovea cannot run is refused before any weights are fetched."""
        try:
            with Hub(self._on_warning) as hub:
                listing = self._ask(lambda: hub.listing(self.repo, self._revision))
                announce(self._ask(lambda: examine(hub, listing)))
                listing = self._only_wanted(listing)
                with self._sole_writer():
                    self._check_disk(listing)
                    hub_cache.create(self.repo)
                    done = 0
                    for file in listing.files:
                        self._fetch(hub, listing, file, done)
                        done += file.size
                        self._on_progress(done, listing.size)
                    return self._publish(listing)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise RepoError(
                    f"The disk is full. Free some space, and {self.repo} will resume.",
                    code="disk_full",
                    repo=self.repo,
                ) from error
            raise RepoError(
                f"{self.repo} cannot be saved in {hub_cache.root()}: {error.strerror}.",
                code="cannot_write",
                repo=self.repo,
            ) from error

    def discard(self) -> None:
        """Delete what a stopped download left. A model that was already here stays."""
        with contextlib.suppress(filelock.Timeout, OSError), self._lock().acquire(timeout=0):
            if hub_cache.was_created_here(self.repo) and hub_cache.snapshot_of(self.repo) is None:
                shutil.rmtree(self._folder, ignore_errors=True)
            for partial in self._folder.glob(f"blobs/*{hub_cache.PARTIAL}"):
                partial.unlink()

    def _only_wanted(self, listing: Listing) -> Listing:
        weights = [file for file in listing.files if file.name.endswith(".safetensors")]
        unwanted = [file for file in weights if self._weights is not None and file.name not in self._weights]
        if len(weights) == 1 and self._weights:  # its index, if it has one, may be stale
            unwanted = []
        return replace(listing, files=tuple(file for file in listing.files if file not in unwanted))

    def _lock(self) -> "filelock.FileLock":
        return filelock.FileLock(hub_cache.root() / ".locks" / self._folder.name / "fovea.lock")

    @contextlib.contextmanager
    def _sole_writer(self) -> Iterator[None]:
        lock = self._lock()
        while True:
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(timeout=0.2)
                break
            self._wait(0)
        try:
            yield
        finally:
            lock.release()

    def _wait(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Cancelled

    def _wait_out(self, busy: HubBusy, at_least: float = 0) -> None:
        seconds = min(max(busy.retry_after, at_least), _LONGEST_WAIT)
        if busy.retry_after:
            self._on_warning(HubBusy(f"The Hub is busy. Trying again in {wait_text(seconds)}…", seconds))
        self._wait(seconds)

    def _ask(self, question: Callable[[], T]) -> T:
        """Ask the Hub. With no network at all, say so at once; wait only when the Hub asks for it."""
        for _ in range(3):
            try:
                return question()
            except HubBusy as busy:
                if not busy.retry_after:
                    raise
                self._wait_out(busy)
        return question()

    def _blob(self, file: RemoteFile, suffix: str = "") -> Path:
        return hub_cache.blob_of(self.repo, file.digest + suffix)

    def _check_disk(self, listing: Listing) -> None:
        here = sum(max(_size(self._blob(f)), _size(self._blob(f, hub_cache.PARTIAL))) for f in listing.files)
        needed = listing.size - here
        free = free_space(hub_cache.root())
        if needed > 0 and needed + _SPARE_DISK > free:
            raise RepoError(
                f"{self.repo} needs {size_text(needed + _SPARE_DISK)} of disk space, and {size_text(free)} is free. "
                "Free some space and try again.",
                code="disk_full",
                repo=self.repo,
            )

    def _fetch(self, hub: Hub, listing: Listing, file: RemoteFile, done_before: int) -> None:
        blob = self._blob(file)
        partial = self._blob(file, hub_cache.PARTIAL)
        if blob.exists() and _size(blob) == file.size and self._digest(blob, file) == file.digest:
            return
        blob.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(2):  # a bad part from an earlier run deserves one clean try
            partial.touch()
            failures = 0
            self._furthest = 0
            while _size(partial) < file.size:
                furthest = self._furthest
                try:
                    self._receive(hub, listing, file, partial, done_before)
                except HubBusy as busy:
                    failures = 0 if self._furthest > furthest else failures + 1
                    self._wait(0)
                    if failures == len(RETRY_SECONDS):
                        raise
                    self._wait_out(busy, RETRY_SECONDS[failures])
            if self._digest(partial, file) == file.digest:
                partial.replace(blob)
                return
            partial.unlink()
        raise RepoError(
            f"{file.name} of {self.repo} arrived damaged twice: its checksum is wrong. Try again later.",
            code="checksum_mismatch",
            repo=self.repo,
        )

    def _receive(self, hub: Hub, listing: Listing, file: RemoteFile, partial: Path, done_before: int) -> None:
        self._wait(0)
        have = _size(partial)
        end = end_of_reply(file, have)
        self._on_progress(done_before + have, listing.size)
        with hub.file_from(listing, file, have) as reply, partial.open("r+b") as out:
            self._socket = reply.extensions["network_stream"].get_extra_info("socket")
            if not reply.headers.get("content-range", "").startswith(f"bytes {have}-"):
                have = 0  # the server ignored the range
                end = file.size
            out.seek(have)
            out.truncate()
            for chunk in reply.iter_bytes():
                self._wait(0)
                have += out.write(chunk)
                self._furthest = max(self._furthest, have)
                self._on_progress(done_before + min(have, file.size), listing.size)
                if have > file.size:
                    break
            out.flush()
            os.fsync(out.fileno())
        if have < end:
            raise HubBusy(f"{file.name} of {self.repo} keeps arriving cut short. Try again later.")

    def _digest(self, path: Path, file: RemoteFile) -> str:
        digest = hashlib.sha256() if len(file.digest) == 64 else hashlib.sha1(b"blob %d\0" % file.size)
        with path.open("rb") as stored:
            while block := stored.read(2**22):
                self._wait(0)
                digest.update(block)
        return digest.hexdigest()

    def _publish(self, listing: Listing) -> Path:
        """Make the model appear, with its config last, so that a part of one never lists as ready."""
        snapshot = self._folder / "snapshots" / listing.commit
        snapshot.mkdir(parents=True, exist_ok=True)
        for file in sorted(listing.files, key=lambda file: file.name == "config.json"):
            link = snapshot / file.name
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(self._blob(file), link.parent))
        if not self._revision:  # a part must not hide a whole model
            with replacing(self._folder / "refs/main") as ref:
                ref.write(listing.commit.encode())
        if self.repo in load_settings().hidden_models:
            change_settings(lambda settings: settings.hidden_models.remove(self.repo))
        return snapshot


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
