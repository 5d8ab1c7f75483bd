"""What a query finds in documents, and what it says of each hit."""

import os
from contextlib import closing
from datetime import date
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fovea.core.chats.chat import Chat, Message
from fovea.core.chats.store import ChatStore
from fovea.core.ipc.protocol import Failed, ModelSpec, Rerank, Reranked
from fovea.core.library.attachments import usual_store
from fovea.core.library.embedding import passages_of
from fovea.core.library.search import words
from fovea.core.library.search.query import Query, Scope, SearchModels, fuse
from fovea.core.library.search.searcher import Searcher
from fovea.core.readers.document import open_document
from tests import documents
from tests.picture_library import MODEL, IndexedFolder, photo
from tests.typesetting import typeset

# As it is in a text, and as it is typed.
SPELLINGS = [
    ("The ﬁbula", "fibula"),
    ("The fibre", "ﬁbre"),
    ("A sile\xadlon", "silelon"),
    ("Model ＬＡ３８８", "la388"),
    ("Model LB389", "ＬＢ３８９"),
    ("From İzmir", "izmir"),
    ("From Isparta", "ıSPARTA"),
    ("Hauptstraße", "hauptstrasse"),
    ("A cafe\u0301", "café"),
    ("Order 51907-KD", "51907"),
    ("Invoice INV62018", "62018"),
    ("Part 7731 XA", "7731-xa"),
    ("The Wombat™ brand", "wombat"),
    ("⽕山在东区", "火山"),
    ("الْكِتَاب", "الكتاب"),
    ("किताब यहाँ है", "किताब"),
]


def write(folder, **texts):
    for name, text in texts.items():
        (path := folder.folder / f"{name}.txt").parent.mkdir(exist_ok=True)
        path.write_text(text)
    folder.index()


def pages(folder, *arguments, **options):
    return [(match.name, match.page) for match in folder.search(*arguments, **options).matches]


def test_a_word_is_found_however_it_is_spelled_in_files_and_in_chats(folder, home):
    write(folder, a="\f".join(text for text, _ in SPELLINGS))
    with closing(ChatStore(home, usual_store())) as store:
        for text, _ in SPELLINGS:
            (chat := Chat("?")).add(Message("user", text))
            store.save(chat)
        for page, (text, typed) in enumerate(SPELLINGS, 1):
            [match] = folder.search(typed).matches
            assert (match.page, bool(match.highlights)) == (page, True), typed
            assert [found.snippet for found in store.search(typed)] == [text], typed


def test_a_page_that_a_question_names_comes_first(folder):
    write(folder, lease="The lease\fRent is 900.\fSigned in Leeds.", **{"cars/van": "A van\fIt is blue."})
    assert pages(folder, "What is on page 3 of the lease?") == [("lease.txt", 3), ("lease.txt", 1)]
    assert pages(folder, "What is on the last page of the lease?")[0] == ("lease.txt", 3)
    assert pages(folder, "What is on page 9 of the lease?") == [("lease.txt", 1)]
    assert pages(folder, "What is on page 2?") == []
    assert pages(folder, "What is on page 2?", Scope(folder.folder / "cars")) == [("van.txt", 2)]


def test_a_named_page_is_looked_for_by_its_printed_number_first(folder):
    texts = (f"BT /F 12 Tf 72 700 Td (The {word} comes here.) Tj ET" for word in ("cover", "rent", "term"))
    labels = "/PageLabels<</Nums[0<</S/r>>1<</S/D>>]>>"
    (folder.folder / "a.pdf").write_bytes(typeset(*texts, catalogue=labels))
    folder.index()
    assert pages(folder, "What is on page 2?") == [("a.pdf", 3), ("a.pdf", 2)]


def test_a_number_or_a_quoted_phrase_matches_exactly(folder):
    write(
        folder,
        a="Order 519070\fOrder 51907-KD\fKD paid 51907\f10³ litres\fThe running costs\fRun cost: costs running",
    )
    assert pages(folder, "5190") == pages(folder, "103") == []
    assert sorted(pages(folder, "51907")) == [("a.txt", 2), ("a.txt", 3)]
    assert pages(folder, "51907-KD") == pages(folder, "What became of order 51907-KD?") == [("a.txt", 2)]
    assert pages(folder, '"running costs"') == pages(folder, "“running costs”") == [("a.txt", 5)]
    assert len(pages(folder, "running costs")) == 2


def test_a_code_never_finds_a_picture_by_its_looks(folder, monkeypatch):
    photo(folder.folder / "order 51907.png", 1)
    photo(folder.folder / "other.png", 2)
    monkeypatch.setattr("fovea.core.library.search.searcher._MIN_LOG_ODDS", -1e9)  # so that all look right
    with closing(IndexedFolder(folder.folder, folder.engine, [MODEL])) as pictures:
        pictures.index()
        assert (pictures.names("order 51907"), len(pictures.names("order 2019"))) == (["order 51907.png"], 2)


def test_what_is_merely_related_stands_apart(folder):
    write(folder, a="The ferry ticket\fThe ferry leaves\fNothing here")
    assert pages(folder, "ferry ticket") == [("a.txt", 1)]
    found = folder.search("ferry ticket", weaker=True)
    assert ([(match.page, match.is_weak) for match in found.matches], found.found) == (
        [(1, False), (2, True)],
        1,
    )
    assert pages(folder, "How much does a ticket for the ferry cost?")[0] == ("a.txt", 1)
    assert pages(folder, "Where do xylophones grow?", weaker=True) == pages(folder, "ferry xylophone") == []


def test_a_hit_has_its_snippet_and_its_boxes(folder):
    documents.book(
        folder.folder / "a.pdf", ["One", "la " * 200 + "The zeppelins are moored here. " + "la " * 200]
    )
    folder.index()
    [match] = folder.search("zeppelin mooring").matches
    assert (match.kind, match.page, match.text[0], len(match.text) < 220) == ("document", 2, "…", True)
    assert [match.text[start:end] for start, end in match.highlights] == ["zeppelins", "moored"]
    printed = open_document(folder.folder / "a.pdf").read_page(2)
    expected = [word.box for word in printed.words if word.text in ("zeppelins", "moored")]
    assert [pytest.approx(box, abs=1e-4) for box in expected] == list(match.boxes)


def test_kinds_folders_dates_and_files_narrow_a_search(folder):
    (folder.folder / "old").mkdir()
    (old := folder.folder / "old/a.txt").write_text("An owl of old")
    os.utime(old, (1e9, 1e9))
    photo(folder.folder / "owl.png", 1)
    write(folder, b="An owl", copy="An owl")
    assert folder.names("owl", Scope(kind="picture")) == ["owl.png"]
    assert len(folder.names("owl", Scope(kind="document"))) == 2  # a page is listed once
    with folder.store.writing() as db:
        db.execute("UPDATE files SET name = 'a.b.MP3' WHERE role = 'document'")
    assert [len(folder.names("owl", Scope(kind=kind))) for kind in ("document", "recording")] == [0, 2]
    for scope in (Scope(old.parent), Scope(until=date(2002, 1, 1)), Scope(files=(str(old),))):
        assert folder.names("owl", scope) == ["a.txt"]
    assert (folder.names("copy"), folder.search("copy").matches[0].page) == (["copy.txt"], 0)


def test_a_large_library_is_ranked_by_one_query_with_the_same_best_page(folder, monkeypatch):
    write(
        folder, a="\f".join(["The ferry"] * 9 + ["The ferry ticket"]), **{"b/c": "A ferry ticket, a ticket"}
    )
    monkeypatch.setattr(words, "_MAX_PAGES_SCORED_BY_TERM", 0)
    scope = Scope(files=(str(folder.folder / "a.txt"),))
    assert pages(folder, "Where is my ferry ticket?", scope)[0] == ("a.txt", 10)


class Reranker:
    """An engine that finds a passage relevant if it has a certain word."""

    def __init__(self, word):
        self.word = word

    def run(self, request, on_stop):
        assert isinstance(request, Rerank)
        scores = [float(self.word in passage) for passage in request.passages] if self.word else None
        yield Reranked(scores) if scores else Failed("It is damaged.", "model_error")


def test_the_reranker_decides_the_order_and_its_failure_costs_no_result(folder):
    write(folder, a="Ferry ticket price\f" + "la " * 400 + "The ferry is four euros")
    models = SearchModels(reranker=ModelSpec("", "reranker"))
    question = Query("What is the price of a ferry ticket?")
    reranked, failed = (
        Searcher(folder.store, Reranker(word), models).search(question) for word in ("euros", "")
    )
    assert ([match.page for match in reranked.matches], reranked.notes) == ([2, 1], ())
    assert ([match.page for match in failed.matches], "damaged" in failed.notes[0]) == ([1], True)


def test_one_exact_match_is_not_pushed_out_by_middling_ones():
    assert fuse(["exact", *range(50)], range(49, -1, -1))[:2] == [49, "exact"]


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "語", " ", "\n", "word "]), st.integers(1, 900)),
        min_size=1,
        max_size=6,
    )
)
def test_passages_cover_a_text_and_fit_a_small_model(runs):
    text = "".join(part * count for part, count in runs)
    spans = passages_of(text)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(after[0] <= before[1] for before, after in pairwise(spans))
    assert max(stop - start for start, stop in spans) <= 951


def test_nothing_that_is_typed_is_an_operator(folder):
    write(folder, a="An owl NEAR the barn")
    for typed in (
        '"',
        '""',
        "owl OR",
        "NEAR(owl",
        "owl*",
        "-",
        "\0",
        "a:b",
        "^owl",
        '"owl" "',
        "\1\2",
        "?",
        "'",
    ):
        assert len(folder.search(typed, weaker=True).matches) <= 1


def test_matches_past_the_limit_are_counted_and_a_preview_takes_the_newest(folder, monkeypatch):
    monkeypatch.setattr(words, "_MAX_PAGES_SCORED_BY_TERM", 0)
    write(folder, a="\f".join(["Gull gull", *["A gull on the quay"] * 700, "The quay"]))
    full = folder.search("gull", limit=5)
    preview = folder.search("gull", limit=5, is_preview=True)
    assert (full.found, full.matches[0].page, len(preview.matches)) == (701, 1, 5)
    assert all(600 < match.page <= 701 for match in preview.matches)
