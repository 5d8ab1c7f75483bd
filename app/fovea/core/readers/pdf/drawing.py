"""What a PDF page draws besides its text: rules, shaded areas, curves and pictures."""

import ctypes
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from fovea.core.readers.layout.tokens import Rule, Rules
from fovea.core.readers.pdf.frames import Frames

_MAX_OBJECTS = 30_000
_MAX_SEGMENTS = 100_000  # looked at on a page
_MAX_FILLS = 2000
_MAX_DEPTH = 12
_THIN = 3.0  # points: a filled rectangle that is no thicker is a rule
_CORNER = 12.0  # points between the control points of a rounded corner
_BOX_SEGMENTS = 24
_WHITE = 0xFFFFFF
Corners = tuple[float, float, float, float]


class Drawing:
    """What a page draws, as arrays of boxes in its unturned frame."""

    def __init__(self, page: pdfium.PdfPage, frames: Frames) -> None:
        self._frames = frames
        self._found: dict[str, list[Corners]] = {
            kind: [] for kind in ("line", "white line", "fill", "curve", "picture")
        }
        self._colours: list[int] = []
        self._segments = 0
        self.outline_segments = 0  # in filled curves, of which letters without a font are made
        self._numbers = [ctypes.c_float() for _ in range(4)]
        objects = _objects(raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, page.raw, pdfium.PdfMatrix(), 0)
        for item, kind, matrix in islice(objects, _MAX_OBJECTS):
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._keep_unsized_text(item)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_path(item, matrix)
            else:
                name = "picture" if kind == raw.FPDF_PAGEOBJ_IMAGE else "curve"
                self._found[name].append(matrix.on_rect(*self._bounds(item)))
        self.lines = self._boxes("line")
        self.fills = self._boxes("fill")
        self.curves = self._boxes("curve")
        self.pictures = self._boxes("picture")
        self.colours = np.array(self._colours, int)

    def _boxes(self, kind: str) -> np.ndarray:
        boxes = self._frames.from_pdf(np.array(self._found[kind], float).reshape(-1, 4))
        return np.nan_to_num(boxes).clip(0, (self._frames.width, self._frames.height) * 2)

    def _bounds(self, item: Any) -> Corners:
        left, bottom, right, top = self._numbers
        raw.FPDFPageObj_GetBounds(item, left, bottom, right, top)
        return left.value, bottom.value, right.value, top.value

    def _keep_unsized_text(self, item: Any) -> None:
        """PDFium drops text that has no width, as it has when its font is missing. An outline gives it one."""
        left, _, right, _ = self._bounds(item)
        if right - left < 0.01 and raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_FILL:
            raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_STROKE)
            raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 0, 0)  # which measures it again
            raw.FPDFTextObj_SetTextRenderMode(item, raw.FPDF_TEXTRENDERMODE_FILL)

    def _add_path(self, item: Any, outer: pdfium.PdfMatrix) -> None:
        fill_mode = ctypes.c_int()
        is_stroked = ctypes.c_int()
        raw.FPDFPath_GetDrawMode(item, fill_mode, is_stroked)
        fill = _colour(raw.FPDFPageObj_GetFillColor, item) if fill_mode.value else None
        stroke = _colour(raw.FPDFPageObj_GetStrokeColor, item) if is_stroked.value else None
        if fill is None and stroke is None:
            return
        count = raw.FPDFPath_CountSegments(item)
        outlines = self._straight_outlines(item, count, outer) if self._segments < _MAX_SEGMENTS else None
        if outlines is None:
            self._found["curve"].append(outer.on_rect(*self._bounds(item)))
            self.outline_segments += count if fill is not None else 0
            return
        for points in outlines:
            if stroke is not None:
                self._found["white line" if stroke == _WHITE else "line"] += [
                    (*start, *end) for start, end in pairwise(points) if _is_straight(start, end)
                ]
            if fill is not None:
                xs, ys = zip(*points, strict=True)
                box = (min(xs), min(ys), max(xs), max(ys))
                if min(box[2] - box[0], box[3] - box[1]) <= _THIN:
                    self._found["white line" if fill == _WHITE else "line"].append(box)
                elif fill != _WHITE and len(self._colours) < _MAX_FILLS:
                    self._found["fill"].append(box)
                    self._colours.append(fill)

    def _straight_outlines(
        self, item: Any, count: int, outer: pdfium.PdfMatrix
    ) -> list[list[tuple[float, float]]] | None:
        """Return the points of each part of a path, or None if it has a slope, or a curve that is no corner."""
        a, b, c, d, e, f = _matrix(item).multiply(outer).get()
        x, y = self._numbers[:2]
        outlines: list[list[tuple[float, float]]] = []
        straight = 0.0
        curved = 0.0
        for index in range(count):
            self._segments += 1
            segment = raw.FPDFPath_GetPathSegment(item, index)
            kind = raw.FPDFPathSegment_GetType(segment)
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            point = (a * x.value + c * y.value + e, b * x.value + d * y.value + f)
            if kind == raw.FPDF_SEGMENT_MOVETO or not outlines:
                outlines.append([point])
                continue
            last = outlines[-1][-1]
            if kind == raw.FPDF_SEGMENT_BEZIERTO:
                curved += math.dist(last, point)
                if count > _BOX_SEGMENTS or math.dist(last, point) > _CORNER:
                    return None
            elif _is_straight(last, point):
                straight += math.dist(last, point)
            else:
                return None
            outlines[-1].append(point)
        return outlines if straight >= 2 * curved else None

    def rules(self, turn: int) -> Rules:
        """Return the lines that can be seen, and the edges of shaded areas, in the frame of this turn."""
        white = self._boxes("white line")
        white = white[_inside((white[:, :2] + white[:, 2:]) / 2, self.fills, margin=_THIN).any(axis=1)]
        boxes = self._frames.turned(np.vstack([self.lines, white, self._edges_of_fills()]), 0, turn)
        horizontal = []
        vertical = []
        for left, top, right, bottom in boxes.tolist():
            if right - left > bottom - top:
                horizontal.append(Rule((top + bottom) / 2, left, right))
            else:
                vertical.append(Rule((left + right) / 2, top, bottom))
        return Rules(horizontal, vertical)

    def _edges_of_fills(self) -> np.ndarray:
        return np.vstack([self._edge(side)[self._is_open[side]] for side in range(4)])

    def _edge(self, side: int) -> np.ndarray:
        edge = self.fills.copy()
        edge[:, (side + 2) % 4] = edge[:, side]
        return edge

    @cached_property
    def _is_open(self) -> list[np.ndarray]:
        """Return which sides of the fills can be seen. The same colour lies beyond those of a cell's padding."""
        is_same = self.colours[:, None] == self.colours
        sides = []
        for side in range(4):
            edge = self._edge(side)
            beyond = (edge[:, :2] + edge[:, 2:]) / 2
            beyond[:, side % 2] += 0.3 if side > 1 else -0.3
            sides.append(~(_inside(beyond, self.fills) & is_same).any(axis=1))
        return sides

    def bars(self) -> np.ndarray:
        """Return the filled rectangles that are a chart's bars: they share a base, and their lengths differ."""
        is_bar = np.zeros(len(self.fills), bool)
        boxes = self.fills.round()
        alone = np.flatnonzero(np.all(self._is_open, axis=0)).tolist()
        for base, end in ((0, 2), (2, 0), (3, 1), (1, 3)):
            across = 1 - base % 2
            groups: dict[tuple[float, float], list[int]] = {}
            for at in alone:
                thickness = round((self.fills[at, across + 2] - self.fills[at, across]) / 2)
                groups.setdefault((boxes[at, base], thickness), []).append(at)
            for group in groups.values():
                lengths = len(set(boxes[group, end].tolist()))
                if lengths >= max(3, 0.6 * len(group)) and len(set(boxes[group, across].tolist())) >= 3:
                    # What is stacked on a bar has the same sides.
                    is_bar |= (boxes[:, None, across::2] == boxes[group, across::2]).all(axis=2).any(axis=1)
        return self.fills[is_bar]


def _is_straight(start: tuple[float, float], end: tuple[float, float]) -> bool:
    """Return whether a segment is level or upright, or as short as the mitred end of a border."""
    return min(abs(end[0] - start[0]), abs(end[1] - start[1])) <= _THIN / 2


def _inside(points: np.ndarray, boxes: np.ndarray, margin: float = 0) -> np.ndarray:
    """Return, for each point and each box, whether the point lies in the box."""
    x, y = points.T[:, :, None]
    left, top, right, bottom = boxes.T
    return (left - margin < x) & (x < right + margin) & (top - margin < y) & (y < bottom + margin)


def _objects(
    count: Callable[..., int], get: Callable[..., Any], parent: Any, matrix: pdfium.PdfMatrix, depth: int
) -> Iterator[tuple[Any, int, pdfium.PdfMatrix]]:
    """Yield each object, its type, and the matrix from its form's units to the page's."""
    for index in range(count(parent)):
        item = get(parent, index)
        kind = raw.FPDFPageObj_GetType(item)
        if kind != raw.FPDF_PAGEOBJ_FORM:
            yield item, kind, matrix
        elif depth < _MAX_DEPTH:
            inner = _matrix(item).multiply(matrix)
            yield from _objects(
                raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, item, inner, depth + 1
            )


def _matrix(item: Any) -> pdfium.PdfMatrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return pdfium.PdfMatrix.from_raw(matrix)


def _colour(getter: Callable[..., int], item: Any) -> int | None:
    """Return a colour as 0xRRGGBB, or None if it is transparent."""
    red, green, blue, alpha = parts = [ctypes.c_uint() for _ in range(4)]
    if not getter(item, *parts):
        return 0
    return red.value << 16 | green.value << 8 | blue.value if alpha.value else None
