"""Lines up two readings of a page, whose paragraphs and cells may come in different orders."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from fovea.core.base.wording import runs_of
from fovea.core.library.terms import Term

_MIN_BLOCK = 3  # terms in a row; fewer match by chance
_MAX_PASSES = 12  # each finds blocks that stand in another order than those before
_SIMILAR = 0.6


class Difference(NamedTuple):
    """Terms of the transcription, and the printed terms in their place. Either range may be empty."""

    written: range
    printed: range
    is_swap: bool = False  # both readings have both figures, in different places


class Alignment(NamedTuple):
    differences: list[Difference]
    written_at: dict[int, int]  # for each printed term that was transcribed


def joined(terms: Sequence[Term], indices: range) -> str:
    return "".join(terms[at].key for at in indices)


def are_similar(first: str, second: str) -> bool:
    return SequenceMatcher(None, first[:500], second[:500], autojunk=False).ratio() >= _SIMILAR


def align(written: list[Term], printed: list[Term], is_harmless: Callable[[Difference], bool]) -> Alignment:
    """Line up the written terms with the printed ones, and return where they differ.

    `is_harmless` accepts another spelling of the same text, such as a word that a line's end breaks.
    """
    written_at = _matching_blocks(written, printed)
    differences = []
    swaps = []
    for gap in _gaps(written, printed, written_at):
        if swapped := _swapped_figures(gap, written, printed):
            swaps += swapped
            continue
        for is_equal, part in _parts(gap, written, printed):
            if is_equal:
                written_at.update(zip(part.printed, part.written, strict=True))
            elif part.written and part.printed and is_harmless(part):
                written_at.update(dict.fromkeys(part.printed, part.written[-1]))
            else:
                differences.append(part)
    unmoved = list(_without_moved_terms(differences, written, printed))
    return Alignment([*_without_respaced_words(unmoved, written, printed), *swaps], written_at)


def _matching_blocks(written: list[Term], printed: list[Term]) -> dict[int, int]:
    written_at: dict[int, int] = {}
    # A matched term is replaced by a number that matches nothing.
    left: list[str | int] = [term.key for term in written]
    right: list[str | int] = [term.key for term in printed]
    for _ in range(_MAX_PASSES):
        blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
        blocks = [block for block in blocks if block.size >= _MIN_BLOCK]
        if not blocks:
            break
        for first, second, size in blocks:
            written_at.update(zip(range(second, second + size), range(first, first + size), strict=True))
            left[first : first + size] = range(first, first + size)
            right[second : second + size] = range(-1 - second, -1 - second - size, -1)
    return written_at


def _gaps(written: list[Term], printed: list[Term], written_at: dict[int, int]) -> Iterator[Difference]:
    """Yield the stretches between matched blocks, paired where they lie between the same or similar neighbours."""
    printed_at = {-1: -1, len(written): len(printed)} | {index: at for at, index in written_at.items()}
    bounds = [-1, *sorted(written_at), len(printed)]
    unpaired = {start: range(start + 1, stop) for start, stop in pairwise(bounds)}
    for first, last in runs_of([at for at in range(len(written)) if at not in printed_at]):
        gap = range(first, last + 1)
        after_previous = printed_at[first - 1]
        before_next = bounds[bisect_right(bounds, printed_at[last + 1] - 1) - 1]
        for start in (after_previous, before_next):
            candidate = unpaired.get(start)
            is_between_the_same = after_previous == before_next
            if candidate and (is_between_the_same or _are_counterparts(gap, candidate, written, printed)):
                yield Difference(gap, unpaired.pop(start))
                break
        else:
            yield Difference(gap, range(0))
    yield from (Difference(range(0), gap) for gap in unpaired.values() if gap)


def _are_counterparts(gap: range, candidate: range, written: list[Term], printed: list[Term]) -> bool:
    return are_similar(joined(written, gap), joined(printed, candidate))


def _swapped_figures(gap: Difference, written: list[Term], printed: list[Term]) -> list[Difference]:
    """Return the figures that have changed places, as in “from 15 to 12”, if nothing else differs."""
    if sorted(written[at].key for at in gap.written) != sorted(printed[at].key for at in gap.printed):
        return []
    pairs = zip(gap.written, gap.printed, strict=True)
    changed = [(left, right) for left, right in pairs if written[left].key != printed[right].key]
    if any(written[left].kind != "figure" for left, _ in changed):
        return []
    return [Difference(range(left, left + 1), range(right, right + 1), True) for left, right in changed]


def _parts(gap: Difference, written: list[Term], printed: list[Term]) -> Iterator[tuple[bool, Difference]]:
    left = [written[at].key for at in gap.written]
    right = [printed[at].key for at in gap.printed]
    for action, *edges in SequenceMatcher(None, left, right, autojunk=False).get_opcodes():
        yield (
            action == "equal",
            Difference(gap.written[edges[0] : edges[1]], gap.printed[edges[2] : edges[3]]),
        )


def _counted(runs: set[range], terms: list[Term]) -> Counter[str]:
    return Counter(terms[at].key for run in runs for at in run)


def _without_moved_terms(
    differences: list[Difference], written: list[Term], printed: list[Term]
) -> Iterator[Difference]:
    """A term that is missing in one place and added in another has only moved, as in a wrapped cell."""
    added = {run for run, _, _ in differences if run}
    missing = {run for _, run, _ in differences if run}
    # A stretch that shares only a few common words with the other side has not moved.
    moved_in = _counted(added, written) & _counted(missing, printed)
    added = {run for run in added if 3 * (_counted({run}, written) & moved_in).total() >= len(run)}
    missing = {run for run in missing if 3 * (_counted({run}, printed) & moved_in).total() >= len(run)}
    moved_in = _counted(added, written) & _counted(missing, printed)
    moved_out = moved_in.copy()

    def remaining(indices: range, terms: list[Term], moved: Counter[str]) -> list[range]:
        kept = []
        for at in indices:
            if moved[terms[at].key] > 0:
                moved[terms[at].key] -= 1
            else:
                kept.append(at)
        return [range(first, last + 1) for first, last in runs_of(kept)]

    for difference in sorted(differences, key=lambda difference: len(difference.printed)):
        left = remaining(difference.written, written, moved_in if difference.written in added else Counter())
        right = remaining(
            difference.printed, printed, moved_out if difference.printed in missing else Counter()
        )
        if len(left) == len(right) == 1:
            yield Difference(left[0], right[0])
        else:
            yield from (Difference(run, range(0)) for run in left)
            yield from (Difference(range(0), run) for run in right)


def _without_respaced_words(
    differences: list[Difference], written: list[Term], printed: list[Term]
) -> Iterator[Difference]:
    """Words that have moved may also be spaced otherwise, as “python constraint” and “pythonconstraint”."""
    added = "".join(
        joined(written, difference.written) for difference in differences if not difference.printed
    )
    missing = "".join(
        joined(printed, difference.printed) for difference in differences if not difference.written
    )

    def is_among(letters: str, others: str) -> bool:
        return letters.isalpha() and len(letters) > _MIN_BLOCK and letters in others

    for difference in differences:
        left = joined(written, difference.written)
        right = joined(printed, difference.printed)
        if left and right:
            is_respaced = left == right and left.isalpha()
        else:
            is_respaced = is_among(left, missing) or is_among(right, added)
        if not is_respaced:
            yield difference
