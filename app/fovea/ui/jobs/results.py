"""The shown job's results as its views have them: filtered, sorted, and changed with Undo."""

import heapq
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Signal

from fovea.core.tasks.store import FolderJob, FolderStore, Item
from fovea.ui.jobs.folders import Folders
from fovea.ui.state.tasks import Tasks

FILTERS: dict[str, Callable[[Item], object]] = {
    "All": lambda item: True,
    "Answered": lambda item: item.text or item.cells,
    "To Check": lambda item: item.needs_checking,
    "With Problems": lambda item: item.note or item.missing,
}
_MAX_UNDO_STEPS = 100
_ARRANGED_AT_ONCE = 2000  # rows, which take a few milliseconds


class _Step(NamedTuple):
    title: str
    items: list[Item]  # as they were


class Order(NamedTuple):
    key: Callable[[Item], Any]  # None puts an item last, in either direction
    is_descending: bool


def note_of(item: Item) -> str:
    return "This file was moved or deleted." if item.missing else item.note


def _needs_checking(item: Item, is_markdown: bool) -> bool:
    return item.has_answer and bool(item.note) if is_markdown else item.needs_checking


def _sorted(tasks: Tasks, items: list[Item], key: Callable[[Item], Any], reverse: bool) -> list[Item]:
    """Sort in pieces, since one long sort would keep the interpreter from the UI thread."""
    starts = range(0, len(items), _ARRANGED_AT_ONCE)
    pieces = [
        sorted(items[at : at + starts.step], key=key, reverse=reverse) for at in tasks.giving_way(starts)
    ]
    return list(tasks.giving_way(heapq.merge(*pieces, key=key, reverse=reverse)))


class Results(QObject):
    rearranged = Signal()  # `shown` is another list
    updated = Signal()  # some items changed in place

    def __init__(self, folders: Folders, tasks: Tasks, parent: QObject) -> None:
        super().__init__(parent)
        self._folders = folders
        self._tasks = tasks
        self._number: int | None = None
        self.all: dict[int, Item] = {}  # by number, in the Finder's order
        self.shown: list[Item] = []
        self.rows: dict[int, int] = {}  # of `shown`, by number
        self.to_check: set[int] = set()
        self.filter = "All"
        self.words = ""
        self._order: Order | None = None
        self._arrangements = 0
        self._undo: list[_Step] = []
        self._redo: list[_Step] = []
        self._folders.scanned.connect(lambda job: self.load(job) if job == self._number else None)
        self._folders.item_changed.connect(lambda job, item: self._on_event(job, [item] if item else []))
        self._folders.items_saved.connect(self._on_event)

    @property
    def job(self) -> FolderJob | None:
        return self._folders.job(self._number)

    def load(self, number: int, on_success: Callable[[], object] = lambda: None) -> None:
        job = self._folders.job(number)
        is_markdown = bool(job and job.config.kind == "markdown")

        def read(store: FolderStore) -> tuple[dict[int, Item], set[int]]:
            self._tasks.give_way()  # the page is being laid out for this job
            items = {item.number: item for item in store.items(number)}
            return items, {item.number for item in items.values() if _needs_checking(item, is_markdown)}

        def show(loaded: tuple[dict[int, Item], set[int]]) -> None:
            if number == self._number:
                self.all, self.to_check = loaded
                self._rearrange()
                on_success()

        if number != self._number:
            self._number = number
            self.all = {}
            self.to_check = set()
            self._undo = []
            self._redo = []
            self._order = None
            self.show_only("All", "")
        self._folders.read(read, show)

    def forget_fields(self) -> None:
        """Drop Undo's steps and the order, which name fields that have changed."""
        self._undo = []
        self._redo = []
        self._order = None

    @property
    def is_sorted(self) -> bool:
        return self._order is not None

    def status_of(self, item: Item) -> str:
        """Return the word that stands in for an answer that is still to come."""
        if (run := self._folders.run) and item.number in run.working:
            return "Reading…"
        return "Waiting" if self._folders.active == self._number and item.is_waiting else ""

    def show_only(self, name: str, words: str | None = None) -> None:
        self.filter = name
        self.words = self.words if words is None else words
        self._rearrange()

    def sort(self, order: Order | None) -> None:
        self._order = order
        self._rearrange()

    def _rearrange(self) -> None:
        """Filter and sort the rows, on a worker if there are many. Only the latest request is shown."""
        self._arrangements += 1
        items = list(self.all.values())
        order = self._order
        request = self._arrangements

        def arrange() -> dict[int, int]:
            shown = self._matching(items) if request == self._arrangements else []
            if order:
                keys = {item.number: order.key(item) for item in self._tasks.giving_way(shown)}
                filled = [item for item in shown if keys[item.number] is not None]
                filled = _sorted(self._tasks, filled, lambda item: keys[item.number], order.is_descending)
                shown = filled + [item for item in shown if keys[item.number] is None]
            return {item.number: row for row, item in enumerate(shown)}

        def show(rows: dict[int, int]) -> None:
            if request == self._arrangements:
                self.shown = [self.all[number] for number in rows]
                self.rows = rows
                self.rearranged.emit()

        if len(items) > _ARRANGED_AT_ONCE and (order or self.words or self.filter != "All"):
            self._tasks.run("sorting", arrange, show, owner=self)
        else:
            show(arrange())

    def _matching(self, items: Iterable[Item]) -> list[Item]:
        if self.filter == "To Check":
            matching = [item for item in items if item.number in self.to_check]
        else:
            matching = list(items if self.filter == "All" else filter(FILTERS[self.filter], items))
        for word in self.words.casefold().split():
            matching = [
                item
                for item in self._tasks.giving_way(matching)
                if word in item.text.casefold() or word in item.name.casefold()
            ]
        return matching

    def _on_event(self, job: int, items: list[Item]) -> None:
        """Take in a changed row.

        A row that no longer matches the filter stays until the next one, so that it does not go while typing.
        """
        if job != self._number:
            return
        items = [item for item in items if item.number in self.all]
        is_markdown = bool(self.job and self.job.config.kind == "markdown")
        for item in items:
            if is_markdown or item.cells is not self.all[item.number].cells:
                (self.to_check.add if _needs_checking(item, is_markdown) else self.to_check.discard)(
                    item.number
                )
            self.all[item.number] = item
            if (row := self.rows.get(item.number)) is not None:
                self.shown[row] = item
        if self._matching(item for item in items if item.number not in self.rows):
            self._rearrange()
        self.updated.emit()

    # Changes.

    def change(self, title: str, items: list[Item], *, continues: bool = False) -> None:
        """Save changed items as a step of Undo. With `continues`, as for more typing, it joins the last step."""
        if items and self._number is not None:
            last = self._undo[-1] if self._undo else _Step("", [])
            is_same = last.title == title and [i.number for i in last.items] == [i.number for i in items]
            if not (continues and is_same):
                self._remember(title, items)
            self._store(items)

    def change_texts(
        self,
        title: str,
        items: list[Item],
        rewrite: Callable[[str], str],
        on_success: Callable[[int], object],
    ) -> None:
        """Rewrite the items' texts, and give `on_success` the number that changed."""

        def rewritten() -> list[tuple[Item, Item]]:
            texts = ((item, rewrite(item.text)) for item in items if item.text)
            return [(item, item.with_text(text)) for item, text in texts if text != item.text]

        def apply(pairs: list[tuple[Item, Item]]) -> None:
            changed = [new for old, new in pairs if self.all.get(old.number) == old]
            self.change(title, changed)
            on_success(len(changed))

        self._tasks.run("walking", rewritten, apply, owner=self)

    def regenerate(self, items: list[Item]) -> None:
        if items and self._number is not None:
            self._remember("Regenerate", items)
            self._folders.regenerate(self._number, [self.all[item.number] for item in items])

    @property
    def undo_title(self) -> str:
        return self._undo[-1].title if self._undo else ""

    @property
    def redo_title(self) -> str:
        return self._redo[-1].title if self._redo else ""

    def undo(self) -> None:
        self._step(self._undo, self._redo)

    def redo(self) -> None:
        self._step(self._redo, self._undo)

    def _step(self, source: list[_Step], target: list[_Step]) -> None:
        if source:
            title, items = source.pop()
            items = [item for item in items if item.number in self.all]
            target.append(_Step(title, [self.all[item.number] for item in items]))
            self._store(items)

    def _remember(self, title: str, items: list[Item]) -> None:
        self._undo = [
            *self._undo[-_MAX_UNDO_STEPS:],
            _Step(title, [self.all[item.number] for item in items]),
        ]
        self._redo = []

    def _store(self, items: list[Item]) -> None:
        assert self._number is not None
        self._folders.save(self._number, items)
        if (job := self.job) and any(self._changes_a_date(job, item) for item in items):
            self._folders.settle_dates(job)
        self._on_event(self._number, items)

    def _changes_a_date(self, job: FolderJob, item: Item) -> bool:
        before = self.all.get(item.number, item).cells
        dates = (column.name for column in job.config.columns if column.type == "date")
        return any(item.cells.get(name) != before.get(name) for name in dates)
