import sqlite3

import pytest

from fovea.core.chats.ranking import Hit, merged
from fovea.core.library.search.query import Match
from fovea.core.storage import fulltext


def test_a_chat_that_is_only_related_comes_after_the_files_that_have_the_words():
    chats = [Hit("chat", "1", "Crates", ""), Hit("chat", "2", "Order", "", has_words=True)]
    invoice = Match("/files/invoice.pdf", "document", "", 0, 0, 0, has_words=True, page=1)
    assert [hit.title for hit in merged(chats, [invoice])] == ["invoice.pdf", "Order", "Crates"]
    assert [hit.title for hit in merged(chats, [])] == ["Crates", "Order"]


@pytest.mark.parametrize(
    ("typed", "found"),
    [("3d", ["a 3D print"]), ("4K.", ["4K video"]), ("kitt", ["4 kittens"]), ("51907kd", ["51907KDX"])],
)
def test_a_word_may_be_unfinished_but_not_a_numbers_letter(typed, found):
    db = sqlite3.connect(":memory:")
    db.execute(f"CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = '{fulltext.TOKENIZER}')")
    for text in ("3 dogs", "a 3D print", "4 kittens", "4K video", "51907KDX"):
        db.execute("INSERT INTO words VALUES (?)", (fulltext.searchable(text),))
    rows = db.execute("SELECT text FROM words(?)", (" ".join(fulltext.terms_of(typed)),))
    assert [fulltext.without_gaps(text) for (text,) in rows] == found
