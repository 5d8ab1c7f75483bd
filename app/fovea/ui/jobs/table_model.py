"""The table's lines and cells, as Qt's views and VoiceOver ask for them."""

from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt

from fovea.core.storage.column import Column
from fovea.core.tasks.store import Item
from fovea.ui.jobs.grid import Index
from fovea.ui.jobs.results import Results, note_of
from fovea.ui.jobs.sheet_layout import (
    ANSWER,
    Field,
    ItemField,
    Lines,
    Slot,
    cell_of,
    column_of,
    items_column_in,
    slots_for,
    title_of,
)
from fovea.ui.jobs.summary import Summary
from fovea.ui.widgets.basic import tip_of

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROOT = QModelIndex()
_NO_SLOT = Slot(None)
_FIXED = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_EDITABLE = _FIXED | Qt.ItemFlag.ItemIsEditable
_ROLES = Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleDescriptionRole


class Verdict(NamedTuple):
    """How a whole row stands."""

    icon: str = ""
    colour: str = "quiet"
    sentence: str = ""


def alignment_of(column: Column) -> Qt.AlignmentFlag:
    return RIGHT if column.type in ("number", "integer") else LEFT


class TableModel(QAbstractTableModel):
    """The first column names the file. With fields, the last one has each row's verdict."""

    def __init__(self, results: Results, summary: Summary, parent: QObject) -> None:
        super().__init__(parent)
        self._results = results
        self._summary = summary
        self.items: list[Item] = []
        self.lines = Lines()
        self.columns: tuple[Column, ...] = ()
        self.slots: tuple[Slot, ...] = ()
        self.items_column: Column | None = None

    @property
    def has_fields(self) -> bool:
        return bool(self.columns) and self.columns[0] is not ANSWER

    def show_rows(self, items: list[Item], columns: tuple[Column, ...], lines: Lines) -> None:
        self.beginResetModel()
        self.items = items
        self.lines = lines
        self.columns = columns
        self.slots = slots_for(columns)
        self.items_column = items_column_in(columns)
        self.endResetModel()

    def item_at(self, index: Index) -> Item:
        return self.items[self.lines.at(index.row())[0]]

    def position_at(self, index: Index) -> int | None:
        """Return which of its row's line items a line is, or None for the row itself."""
        return self.lines.at(index.row())[1]

    def slot_at(self, section: int) -> Slot:
        return self.slots[section - 1] if 0 < section <= len(self.slots) else _NO_SLOT

    def field_at(self, index: Index) -> Field | None:
        slot = self.slot_at(index.column())
        if (position := self.position_at(index)) is None:
            return slot.field
        return (
            ItemField(self.items_column, position, slot.item_field)
            if self.items_column and slot.item_field
            else None
        )

    def index_of(self, row: int, field: Field) -> QModelIndex:
        """Return a field's cell. For a line item, its row must be open."""
        is_item = isinstance(field, ItemField)
        columns = [slot.item_field if is_item else slot.field for slot in self.slots]
        section = columns.index(column_of(field)) + 1 if column_of(field) in columns else 0
        below = field.position + 1 if isinstance(field, ItemField) else 0
        return self.index(self.lines.line_of(row) + below, section)

    def verdict_on(self, item: Item) -> Verdict:
        if note_of(item) or item.needs_checking:
            return Verdict("warning", "warning", note_of(item) or "A value is marked to check.")
        if original := self.original_of(item):
            return Verdict("copy", "warning", f"This looks like the same document as “{original.title}”.")
        statuses = {cell.status for cell in item.cells.values() if cell.value is not None}
        if item.is_waiting:
            return Verdict()
        if item.state == "edited" and statuses:
            return Verdict("check-circle", "good", "Nothing is left to check.")
        if "confirmed" in statuses and "" not in statuses:
            return Verdict("check-circle", "good", "The page bears out the printed values.")
        return Verdict()

    def original_of(self, item: Item) -> Item | None:
        return self._results.all.get(self._summary.figures.originals.get(item.number, 0))

    def rowCount(self, parent: Index = _ROOT) -> int:
        return self.lines.count

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 1 + len(self.slots) + self.has_fields

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _EDITABLE if index.isValid() and self.field_at(index) else _FIXED

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        slot = self.slot_at(section)
        column = slot.field or slot.item_field or Column("" if section else "file")
        if role == Qt.ItemDataRole.DisplayRole:
            return title_of(column)
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return title_of(column) or "Status"
        return alignment_of(column) if role == Qt.ItemDataRole.TextAlignmentRole else None

    def data(self, index: Index, role: int = 0) -> Any:
        if role not in _ROLES:
            return None
        item = self.item_at(index)
        position = self.position_at(index)
        text = ""
        remark = ""
        if field := self.field_at(index):
            cell = cell_of(item, field)
            text = cell.text
            remark = item.note if item.state == "failed" else cell.explanation
        elif position is not None:
            text = "" if index.column() else f"Item {position + 1}"
        elif not index.column():
            text = item.title
            remark = note_of(item) or (cell_of(item, self.items_column).text if self.items_column else "")
        elif index.column() > len(self.slots):
            remark = self.verdict_on(item).sentence
        if role == Qt.ItemDataRole.DisplayRole:
            return text
        return tip_of(remark) if role == Qt.ItemDataRole.ToolTipRole else remark
