"""Works through a folder job's waiting files, and saves each result as it comes."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from fovea.core.base.deferred import deferred
from fovea.core.base.errors import Cancelled, FoveaError
from fovea.core.base.paths import cache_folder
from fovea.core.base.wording import valid_text
from fovea.core.ipc.client import EngineClient, JobFailed
from fovea.core.ipc.protocol import BatchItemStarted, BatchRequest, BatchResult, Done, End, Failed, ModelSpec
from fovea.core.jobs.job import Job
from fovea.core.library.walking import FileEntry
from fovea.core.macos.activity import keep_awake
from fovea.core.macos.cloud import bytes_to_download
from fovea.core.readers.document import Document
from fovea.core.readers.speech import SpeechReader
from fovea.core.storage.column import Renames
from fovea.core.tasks import beside
from fovea.core.tasks.cloud_files import CloudChoice, CloudOnlyFiles
from fovea.core.tasks.job_config import SEARCHABLE_SUFFIX, TABLES_SUFFIX, JobConfig, Result
from fovea.core.tasks.listing import all_rows, rows_of
from fovea.core.tasks.open_files import OpenFiles
from fovea.core.tasks.store import FolderJob, FolderStore, Item

if TYPE_CHECKING:
    import filelock

    from fovea.core.tasks.convert import direct
    from fovea.core.tasks.fields import asking, reading
    from fovea.core.tasks.searchable import saving
    from fovea.core.tasks.tables import saving as table_saving
    from fovea.core.tasks.transcribe import transcripts
else:
    [transcripts] = deferred("fovea.core.tasks.transcribe.transcripts")
    filelock, direct, asking, reading, saving, table_saving = deferred(
        "filelock",
        "fovea.core.tasks.convert.direct",
        "fovea.core.tasks.fields.asking",
        "fovea.core.tasks.fields.reading",
        "fovea.core.tasks.searchable.saving",
        "fovea.core.tasks.tables.saving",
    )

Record = Callable[[Item, BatchResult | Result], None]
# Files in a request. The first results should come soon.
_FIRST_REQUEST = 2
_LATER_REQUESTS = 64
_SUSPECTS = 8  # as many as the engine may have had in hand
_MAX_CRASHES_IN_A_ROW = 3


class Run:
    """The work of a folder job. It reports to `control`, and raises `Cancelled` when that is stopped."""

    def __init__(
        self,
        job: FolderJob,
        engine: EngineClient,
        model: ModelSpec | None,
        *,
        force: bool = False,
        password: str | None = None,
        speculation: bool = True,
        control: Job | None = None,
        files: OpenFiles | None = None,
    ) -> None:
        self.job = job
        self._engine = engine
        self._model = model
        self._force = force
        self._password = password
        self._speculation = speculation
        self._files = files or OpenFiles()
        self.control = control or Job()
        self.starts_now = False  # see `BatchRequest.starts_now`; only its first request does
        self.skipped = 0
        self.working: frozenset[int] = frozenset()  # the items that the model has begun on

    @keep_awake("Listing a folder")
    def apply_scan(
        self, store: FolderStore, files: list[FileEntry] | None = None, *, cloud: CloudChoice = "ask"
    ) -> list[Item]:
        """List the whole folder, or only these files in it. A cloud-only PDF's pages are known once it is here."""
        job = self.job
        may_download = cloud == "download"
        if files is None:
            rows = all_rows(job, self.control.check, self._password, may_download=may_download)
        else:
            rows = list(rows_of(job.path, files, job.config, self.control.check, may_download=may_download))
        store.apply_scan(job.number, rows, is_all=files is None)
        names = {row.name for row in rows}
        return [item for item in store.items(job.number) if not item.missing and item.name in names]

    @keep_awake("Processing a folder")
    def run(
        self,
        store: FolderStore,
        items: list[Item],
        on_result: Callable[[Item], object],
        *,
        again: bool | Container[int] = False,
        cloud: CloudChoice = "ask",
    ) -> None:
        """Work on those of these items that are waiting, and on all that are wanted `again`, or on those by number.

        Each stays as it is until its result comes. `on_result` also gets any row whose date the others have settled.
        """
        if isinstance(again, bool):
            again = {item.number for item in items if again}
        configs = self._configs_for(items, again)
        waiting = {item.number: item for item in items if item.number in configs}
        in_cloud = {} if cloud == "download" else self.cloud_only(waiting.values())
        if in_cloud and cloud == "ask":
            raise CloudOnlyFiles(len(in_cloud), sum(in_cloud.values()))
        for number in in_cloud:
            del waiting[number]
        self.skipped = len(in_cloud)
        total = len(items) - self.skipped
        self.control.report(total - len(waiting), total)

        def record(item: Item, answer: BatchResult | Result) -> None:
            del waiting[item.number]
            self._files.finish(self.job.path / item.name)
            self.control.report(total - len(waiting), total)
            config = configs[item.number]
            result = answer if isinstance(answer, Result) else config.result_of(answer)
            if item.number in again or item.state == "waiting" or config.kind != "fields":
                stored = store.record(item, result)
            else:
                stored = store.record_fields(item.number, result)
            on_result(stored or item)

        def settle_dates() -> None:
            for item in store.settle_dates(self.job) if total else ():
                on_result(item)

        with _sole_runner(self.job):
            try:
                for item, result in self._without_model(store, list(waiting.values()), again):
                    record(item, result)
                self._work_through(waiting, configs, record)
            except (Cancelled, JobFailed):
                settle_dates()
                raise
            settle_dates()

    def _configs_for(self, items: list[Item], again: Container[int]) -> dict[int, JobConfig]:
        """Return what to ask about each item that needs the model. A row with values is asked only what it lacks."""
        whole = self.job.config
        for_fields = cache(whole.with_columns)
        configs = {}
        for item in items:
            if item.number in again or item.state == "waiting" or (whole.kind == "searchable" and whole.file):
                configs[item.number] = whole
            elif whole.has_named_fields and item.has_answer and item.cells:
                read = {name for name, cell in item.cells.items() if not cell.is_waiting}
                if lacking := tuple(column for column in whole.columns if column.name not in read):
                    configs[item.number] = for_fields(lacking)
        return configs

    def _without_model(
        self, store: FolderStore, items: list[Item], again: Container[int]
    ) -> Iterator[tuple[Item, BatchResult]]:
        """Yield the results that need no chat model."""
        if self.job.config.kind == "markdown":
            has_model = self._model is not None
            yield from direct.convert_directly(
                self.job.path, items, self._password, self._check_subject, has_model=has_model, again=again
            )
        elif self.job.config.saves_beside:
            shared = beside.shared_stems(
                item.name for item in store.items(self.job.number) if not item.missing
            )
            for item in items:
                self._check_subject()
                yield item, self._save_beside(item, shared)

    def _save_beside(self, item: Item, shared_stems: set[str]) -> BatchResult:
        config = self.job.config
        control = self.control
        done = control.progress.done
        total = control.progress.total

        def report(pages: Job) -> None:
            control.report(done + pages.progress.fraction, total, pages.progress.note)

        pages = Job(on_change=report)
        original = self.job.path / item.name
        suffix = {"tables": TABLES_SUFFIX, "searchable": SEARCHABLE_SUFFIX}.get(config.kind, config.suffix)
        out = beside.path_beside(self.job.path, item.name, shared_stems, suffix)
        try:
            if original.exists() and beside.is_up_to_date(out, original):
                return BatchResult(0, f"“{valid_text(out.name)}” is there already.")
            with control.on_stop(pages.stop):
                if config.kind == "transcript":
                    assert self._model
                    reader = SpeechReader(self._engine, self._model)
                    return transcripts.save_transcript(original, out, config, reader, pages)
                save = table_saving.save_workbook if config.kind == "tables" else saving.save_if_scanned
                return save(self._open(original), out, pages)
        except JobFailed:  # it is the model, and no one file
            raise
        except FoveaError as error:
            self._check_subject()
            return BatchResult(0, error=str(error))

    def _open(self, path: Path) -> Document:
        return self._files.open(path, self._password)

    def _check_subject(self) -> None:
        self.control.check()
        if not self.job.subject.exists():
            raise FoveaError(
                f"{self.job.subject} is no longer there; its disk may be unplugged.", code="folder_missing"
            )

    def _work_through(
        self,
        waiting: dict[int, Item],
        configs: dict[int, JobConfig],
        record: Record,
    ) -> None:
        """Have the model answer for the waiting items.

        `record` takes each item out of `waiting`.
        """
        size = _FIRST_REQUEST
        suspects = 0
        crashes = 0
        while waiting:
            config = configs[next(iter(waiting))]
            alike = (item for item in waiting.values() if configs[item.number] is config)
            batch = list(islice(alike, 1 if suspects else size))
            end = (self._extract if config.kind == "fields" else self._ask)(batch, config, record)
            size = _LATER_REQUESTS
            if not isinstance(end, Failed):
                suspects = max(suspects - 1, 0)
                crashes = 0
            elif end.code != "engine_crashed" or crashes == _MAX_CRASHES_IN_A_ROW:
                raise JobFailed(end)  # it is the model, and no one file
            elif suspects and batch[0].number in waiting:
                record(batch[0], BatchResult(0, error=end.message))
                crashes += 1
            else:
                suspects = _SUSPECTS  # one at a time, to find the file that does it

    def cloud_only(self, items: Iterable[Item]) -> dict[int, int]:
        """Return the sizes of the items that are only in the cloud, by number."""
        sizes = {}
        for item in items:
            self.control.check()
            if (size := bytes_to_download(self.job.path / item.name)) is not None:
                sizes[item.number] = size
        return sizes

    def _extract(self, batch: list[Item], config: JobConfig, record: Record) -> End:
        self._check_subject()
        assert self._model
        asker = asking.Asker(self._engine, self._model, self.control, force=self._force)
        asker.starts_now = self.starts_now
        self.starts_now = False

        def begin(items: list[Item]) -> None:
            self.working = frozenset(item.number for item in items)
            self.control.on_change(self.control)

        reader = reading.FieldReader(self.job.path, config, asker, self._open)
        try:
            for item, result in reader.results(batch, begin):
                self.working -= {item.number}
                if result.error:
                    self._check_subject()
                record(item, result)
        except JobFailed as error:
            return error.failure
        finally:
            self.working = frozenset()
        return Done()

    def _ask(self, batch: list[Item], config: JobConfig, record: Record) -> End:
        paths = [os.fsencode(self.job.path / item.name) for item in batch]
        self._check_subject()
        assert self._model
        request = BatchRequest(
            self._model,
            paths,
            config.prompt,
            config.detail,
            config.max_tokens,
            self._force,
            config.schema,
            [item.page for item in batch],
            as_markdown=config.kind == "markdown",
            password=self._password,
            starts_now=self.starts_now,
            speculation=self._speculation,
        )
        self.starts_now = False
        try:
            for event in self.control.events(self._engine, request):
                if isinstance(event, BatchItemStarted):
                    self.working |= {batch[event.index].number}
                    self.control.on_change(self.control)
                if isinstance(event, BatchResult):
                    self.working -= {batch[event.index].number}
                    record(batch[event.index], event)
        finally:
            self.working = frozenset()
        assert isinstance(event, End)
        return event


def change_fields(store: FolderStore, job: FolderJob, config: JobConfig, renames: Renames) -> None:
    """Change a job's fields, unless another copy of Fovea is working on it."""
    with _sole_runner(job):
        store.change_fields(job, config, renames)


@contextmanager
def _sole_runner(job: FolderJob) -> Iterator[None]:
    lock = filelock.FileLock(cache_folder() / f"locks/folder-{job.number}", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise FoveaError(
            f"Another copy of Fovea is already working on {job.subject}.", code="folder_busy"
        ) from error
    try:
        yield
    finally:
        lock.release()
