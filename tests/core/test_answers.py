"""What happens to an answer's text: Markdown, CSV and loop detection."""

import csv
import html
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fovea.core.markdown.blocks import Code, Prose, Table, text_in
from fovea.core.markdown.highlighting import highlighted
from fovea.core.markdown.rendering import blocks_of
from mlx_models.specs.repetition import is_looping


def test_blocks_and_code_inside_a_list():
    first, code, second = blocks_of("Steps:\n\n1. Run\n   ```python\n   def f():  # <b>\n\n   ```\n2. Done")
    assert [type(block) for block in (first, code, second)] == [Prose, Code, Prose]
    assert code.text == "def f():  # <b>\n"
    assert code.lines == (
        (("def", "keyword"), (" ", ""), ("f", "name"), ("():  ", ""), ("# <b>", "comment")),
        (),
    )
    assert second.html == '<ol style="list-style-type: none"><li>2. Done</li></ol>'


def test_a_table_copies_as_csv_that_no_spreadsheet_runs():
    (table,) = blocks_of('|a|b|\n|-|-:|\n|**x**, "y"|=SUM(A1)|\n|-3.20|@cmd|\n|-|-2+A1|')
    assert isinstance(table, Table)
    assert table.alignments == ("left", "right")
    rows = list(csv.reader(io.StringIO(table.as_csv())))
    assert rows == [["a", "b"], ['x, "y"', "'=SUM(A1)"], ["-3.20", "'@cmd"], ["-", "'-2+A1"]]


@pytest.mark.parametrize(
    "unit", ["The page says hello. ", "a", "Item\n\nPrice\n\n", "Well, it is so.\n", "| 1 | 2 |\n"]
)
def test_a_loop_is_caught(unit):
    assert is_looping("It begins well. " + unit * (2500 // len(unit)))


def test_a_loop_of_paragraphs_is_caught_early_though_it_holds_a_table():
    unit = "The table has these rows, with a header above them:\n\n"
    unit += "| Item | Price |\n|---|---|\n| Espresso | 3.20 |\n| Croissant | 2.80 |\n\n"
    assert is_looping(unit * 7)


@pytest.mark.parametrize(
    "text",
    [
        "| Item | Price |\n|---|---|\n" + "| Espresso, single | 3.20 |\n" * 60,
        "Item,Price\n" + "Espresso single shot,3.20\n" * 60,
        "Widget, 0, 0, 0.00\n" * 60,
        "Espresso single    3.20\n" * 60,
        "Widget;none;none\n" * 60,
        "Contents " + "." * 200,
        "".join(
            f"Line {number} says the same thing as all of the others on this page.\n" for number in range(200)
        ),
        "Happy birthday to you, happy birthday to you.\n" * 4,
        "",
    ],
)
def test_honest_repetition_is_left_alone(text):
    assert not any(is_looping(text[:end]) for end in range(0, len(text) + 1, 3))


def test_numbers_cells_and_figures_stay_as_written():
    assert text_in(blocks_of("1. a\n3. b\n04) c")[0].html).split() == ["1.", "a", "3.", "b", "04)", "c"]
    (table,) = blocks_of("| a |\n|---|\n| -5 °C | +44 20 7946 | -1.5e3 |")
    assert table.as_csv() == "a,,\n-5 °C,+44 20 7946,-1.5e3\n"
    assert blocks_of("```\n|a|\n|-|\n|1|2|\n```")[0].text == "|a|\n|-|\n|1|2|"


def text_of(blocks):
    parts = []
    for block in blocks:
        if isinstance(block, Prose):
            parts.append(html.unescape(re.sub("<[^>]*>", " ", block.html)))
        else:
            parts.append(block.language + block.text if isinstance(block, Code) else str(block.cells))
    return " ".join(parts)


ODD = {
    "a deep list": "".join("  " * depth + "- word\n" for depth in range(60)),
    "a deep quote": "> " * 3000 + "word",
    "a deep list on one line": "- " * 3000 + "word",
    "deep emphasis": "*word " * 1200 + "word* " * 1200,
    "one long row": "|word|\n|-|\n" + "|word" * 500 + "|\n" + "|word|\n" * 250,
    "a wide header": "|word" * 90 + "|\n" + "|-" * 90 + "|\n" + "word\n" * 900,
    "cells beyond the header, in a quote": "> word | word\n> --|--\n> word | word | word",
    "a quote that is rescanned": ">#\nword\n" * 1500,
    "one paragraph of many lines": "word\n" * 6000,
    "a thousand blocks": "```\nword\n```\n" * 1100,
    "a lexer that rewrites its text": "```raw\nword\n```",
}


@pytest.mark.parametrize("case", ODD)
def test_odd_markdown_loses_no_word_and_does_not_grow(case):
    blocks = blocks_of(ODD[case] + "\n\nThe total is 42.")
    text = text_of(blocks)
    assert text.count("word") == ODD[case].count("word")
    assert text.rstrip().endswith("The total is 42.")
    assert len(text) < 3 * len(ODD[case]) + 100
    assert len(blocks) < 100


def test_a_list_ten_deep_is_still_a_list():
    (prose,) = blocks_of("".join("  " * depth + "- a\n" for depth in range(10)))
    assert prose.html.count("<li>a") == 10


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*"*_`|>-#~\\ \n\n\tz", "- ", "1. ", "```", "|-|\n", "> " * 15]), max_size=40)
)
def test_any_markdown_keeps_its_letters(pieces):
    markdown = "".join(pieces)
    assert text_of(blocks_of(markdown)).count("z") == markdown.count("z")


def test_code_is_plain_once_highlighting_has_had_its_time():
    assert highlighted("python", "def f():\n  pass", deadline=0) == ((("def f():", ""),), (("  pass", ""),))


@pytest.mark.parametrize(
    "text",
    [
        "A **word**.\n\n" * 200,
        "| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 200,
        "```python\n" + "x = 1\n" * 200,
    ],
    ids=["paragraphs", "table", "code"],
)
def test_a_long_answer_pauses_for_the_window_all_the_way_through(text):
    pauses = []
    assert blocks_of(text, lambda: pauses.append(None)) == blocks_of(text)
    assert len(pauses) >= 200
