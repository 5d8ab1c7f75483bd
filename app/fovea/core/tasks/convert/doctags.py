"""DocTags, the markup in which Granite Docling writes a page, as Markdown.

A small model leaves tags open, closes ones that it never opened and is cut off. So no tag needs its partner:
each one ends the text before it, and no text is dropped.
"""

import re
from dataclasses import dataclass

from fovea.core.base.words import PageBox
from fovea.core.tasks.convert import figures, markup
from fovea.core.tasks.convert.tables import Cell, Grid, pipe_table

UNREAD_TABLE = markup.comment("a table that could not be read")
_FURNITURE = {"page_header": "header", "page_footer": "footer"}
_CHECKBOXES = {"checkbox_selected": "[x]", "checkbox_unselected": "[ ]"}
_LISTS = ("ordered_list", "unordered_list")
_FIGURES = ("picture", "chart")
_CELLS = ("fcel", "ecel", "ched", "rhed", "srow", "lcel", "ucel", "xcel")  # of OTSL, DocTags' tables
_NAMES = (
    *_FURNITURE, *_CHECKBOXES, *_LISTS, *_FIGURES, *_CELLS, "nl", "otsl", "doctag", "page_break", "title",
    "section_header_level_[1-6]", "text", "paragraph", "caption", "footnote", "formula", "code", "list_item",
    "references?", "smiles", "form", "group", "inline", "document_index", "handwritten_text",
    "key_value_region", r"key_\d+", r"value_\d+",
)  # fmt: skip
_TAG = re.compile(rf"<(/?)({'|'.join(_NAMES)})>")
_PLACE = re.compile(r"<(?:loc|link|rec)_\d*>?")
_CUT_TAG = re.compile(r"</?(?:[a-z][a-z_0-9]*)?\Z")
_END_OF_CODE = re.compile(r"</code>|</doctag>|<(?!loc_)[a-z]\w*><loc_|\Z")  # code may itself hold `<title>`
_LANGUAGE = re.compile(r"\s*<_([\w#+]{1,20})_>")
_KIND_OF_FIGURE = re.compile(r"<([a-z_]+)>")
_BULLET = re.compile(r"^(?:[•·◦▪■●‣]\s*|[-–*]\s+)")
_NUMBER = re.compile(r"(\d{1,9})[.)]\s+")
_MAX_LIST_DEPTH = 8
_EMPTY_TABLE = re.compile(
    rf"<otsl>((?:<loc_\d{{1,3}}>){{4}})(?:<(?:{'|'.join(_CELLS)}|nl)>|\s)*(?=</otsl>|<caption>|<footnote>)"
)
_TABLE = re.compile(rf"<(?:{'|'.join(_CELLS)})>.*?(?=</otsl>|<caption>)", re.DOTALL)
_BOX = re.compile(r"\s*" + r"<loc_(\d{1,3})>" * 4)
_SIDE = 500  # of a page, in coordinates


def to_markdown(doctags: str) -> str:
    page = _Page()
    at = 0
    source = _CUT_TAG.sub("", markup.without_controls(doctags))
    while tag := _TAG.search(source, at):
        page.add_text(source[at : tag.start()])
        at = tag.end()
        if tag[0] == "<code>" and (end := _END_OF_CODE.search(source, at)):
            page.add_code(_PLACE.sub("", source[at : end.start()]))
            at = end.start()
        elif tag[1]:
            page.close(tag[2])
        else:
            page.open(tag[2])
    page.add_text(source[at:])
    page.close("doctag")
    return "\n\n".join(page.blocks)


def without_places(doctags: str) -> str:
    """Drop the coordinates, which alone move on in a loop. Rows end as those of other tables do."""
    return _PLACE.sub("", _CUT_TAG.sub("", doctags)).replace("<nl>", "|\n")


def empty_table(doctags: str) -> list[float] | None:
    """The left, top, right and bottom, as shares of the page, of the first table that has a place and no text."""
    found = _EMPTY_TABLE.search(doctags)
    return [int(number) / _SIDE for number in re.findall(r"\d+", found[1])] if found else None


def with_table(doctags: str, table_reply: str) -> str:
    """Fill a table from a reply about it alone. It loses its place, so it is not asked about again."""
    cells = _TABLE.search(table_reply)
    return _EMPTY_TABLE.sub(lambda _: f"<otsl>{cells[0] if cells else ''}", doctags, count=1)


@dataclass
class _List:
    is_ordered: bool
    indent: int
    number: int = 0
    marker_width: int = 0  # of its last item, under which a list inside it is indented


class _Page:
    def __init__(self) -> None:
        self.blocks: list[str] = []
        self._element = ""  # whose text comes next
        self._lists: list[_List] = []
        self._items: list[str] = []  # the lines of the list that is being written
        self._grid: Grid | None = None
        self._after_table: list[str] = []  # its caption and footnotes, which come inside it

    def open(self, name: str) -> None:
        if name in _CELLS:
            self._add_cell(name)
        elif name == "nl":
            if self._grid is not None:
                self._grid.append([])
        elif name not in ("caption", "footnote"):
            self._end_table()
        if name == "otsl":
            self._end_list()
            self._grid = [[]]
        elif name in _LISTS and len(self._lists) < _MAX_LIST_DEPTH:
            indent = self._lists[-1].indent + self._lists[-1].marker_width if self._lists else 0
            self._lists.append(_List(name == "ordered_list", indent))
        is_part_of_item = self._element == "list_item" and name in ("text", "paragraph", "inline")
        if not is_part_of_item:
            self._element = name

    def close(self, name: str) -> None:
        self._element = ""
        if name in ("otsl", "doctag", *_FIGURES):
            self._end_table()
        if name in _LISTS and self._lists:
            self._lists.pop()
        if name == "doctag" or (name in _LISTS and not self._lists):
            self._end_list()

    def add_code(self, code: str) -> None:
        self._end_table()
        language = _LANGUAGE.match(code)
        name = language[1].lower() if language and language[1] != "unknown" else ""
        if (body := code[language.end() if language else 0 :]).strip():
            self._add(markup.code_block(body.strip("\n").rstrip(), name))

    def add_text(self, raw: str) -> None:
        element = self._element
        text = " ".join(_PLACE.sub("", raw).split())
        if element in _FIGURES:
            kinds = " ".join(_KIND_OF_FIGURE.findall(text)).replace("_", " ")
            title = f"{element}: {kinds}" if kinds not in ("", "other") else element
            self._add(figures.comment(title, _box_of(raw)))
            text = _KIND_OF_FIGURE.sub("", text).strip()
        if element in _CHECKBOXES:
            self._add_item(text, _CHECKBOXES[element])
        elif not text:
            return
        elif element in _CELLS and self._grid:
            cell = self._grid[-1][-1]
            cell.text = f"{cell.text} {markup.inline(text)}".strip()
        elif element == "list_item":
            self._add_item(text)
        else:
            self._add(_block_of(element, text))

    def _add(self, block: str) -> None:
        if self._grid is None:
            self._end_list()
            self.blocks.append(block)
        else:
            self._after_table.append(block)

    def _add_item(self, text: str, box: str = "") -> None:
        """A number that is printed on the page is kept, since a list may go on from the page before."""
        level = self._lists[-1] if self._lists else _List(False, 0)
        printed = _NUMBER.match(text)
        level.number = int(printed[1]) if printed else level.number + 1
        marker = f"{level.number}. " if printed or level.is_ordered else "- "
        text = text[printed.end() :] if printed else _BULLET.sub("", text)
        level.marker_width = len(marker)
        indent = " " * level.indent if self._items else ""
        self._items.append(f"{indent}{marker}{f'{box} {markup.paragraph(text)}'.strip()}")

    def _end_list(self) -> None:
        if self._items:
            self.blocks.append("\n".join(self._items))
            self._items = []
            for level in self._lists:  # what follows is no longer inside an item
                level.indent = 0
                level.marker_width = 0

    def _add_cell(self, name: str) -> None:
        if self._grid is None:  # a chart's values come with no `<otsl>`
            self._end_list()
            self._grid = [[]]
        row = self._grid[-1]
        above = self._grid[-2] if len(self._grid) > 1 else []
        if name in ("ucel", "xcel") and len(row) < len(above):
            row.append(above[len(row)])
        elif name in ("lcel", "xcel") and row:
            row.append(row[-1])
        else:
            row.append(Cell(is_heading=name == "ched"))

    def _end_table(self) -> None:
        if self._grid is not None:
            self.blocks += [pipe_table(self._grid) or UNREAD_TABLE, *self._after_table]
            self._grid = None
            self._after_table = []


def _box_of(text: str) -> PageBox | None:
    """Return the place with which an element's text begins, as fractions of the page."""
    if not (found := _BOX.match(text)):
        return None
    left, top, right, bottom = (min(int(number) / _SIDE, 1) for number in found.groups())
    return (left, top, right, bottom) if left < right and top < bottom else None


def _block_of(element: str, text: str) -> str:
    if element in _FURNITURE:
        return markup.comment(f"{_FURNITURE[element]}: {text}")
    if element == "title":
        return f"# {markup.inline(text)}"
    if element.startswith("section_header"):
        return f"{'#' * min(int(element[-1]) + 1, 6)} {markup.inline(text)}"
    return markup.formula(text) if element == "formula" else markup.paragraph(text)
