"""Which files go whole into a prompt, and which are left to the search."""

import pytest
from msgspec.structs import replace

from fovea.core.chats.documents.prompt import RetrievedContext, build_prompt
from fovea.core.ipc.protocol import Ask, Cost, Measured, ModelSpec, Turn
from fovea.core.library.attachments import Attachment, usual_store
from fovea.core.library.documents import retrieval
from fovea.core.library.documents.index import PageId
from fovea.core.library.store.pages import PageInfo
from fovea.core.readers.document import open_document
from tests import documents

PICTURE_TOKENS = 100


@pytest.fixture
def book(tmp_path):
    def attach(pages):
        path = documents.book(tmp_path / "a.pdf", [f"Hall {number}" for number in range(1, pages + 1)])
        return usual_store().attach(open_document(path))

    return attach


def built(attached, context=100_000, max_pictures=None):
    """Return each turn's pictured pages, and the documents that were searched."""
    searched = []

    def measure(request):
        return Measured([Cost(file.size, PICTURE_TOKENS) for file in request.files], context, max_pictures)

    def search(request, long):
        searched.extend(file for files in long.values() for file in files)
        return RetrievedContext(request, (), [])

    request = Ask(ModelSpec("", ""), [Turn.of("user", "Where?")] * (max(attached) + 1))
    prompt = build_prompt(request, attached, usual_store(), measure, sees_pictures=True, search=search)
    return [[file.page for file in turn.pictures] for turn in prompt.request.turns], searched


def test_ten_pages_go_as_pictures_and_more_only_if_they_were_chosen(book):
    assert built({0: [book(10)]}) == ([[*range(1, 11)]], [])
    long = book(12)
    assert built({0: [long]}) == ([[]], [long])
    assert built({0: [replace(long, chosen=tuple(range(2, 13)))]}) == ([[*range(2, 13)]], [])


def test_pages_that_the_model_has_no_room_for_are_searched(book):
    short = book(3)
    assert built({0: [short]}, context=3 * PICTURE_TOKENS) == ([[]], [short])
    assert built({0: [short]}, max_pictures=1) == ([[]], [short])


def test_a_document_that_is_attached_again_goes_once_with_its_latest_pages(book):
    short = book(3)
    assert built({0: [short], 1: [replace(short, chosen=(2,))]}) == ([[2], []], [])


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("What is on page 2?", [4, 2]),
        ("Read page II.", [2]),
        ("See p. A-3", [6]),
        ("pages 101-102", [7, 8]),
        ("Which page is about tea?", []),
    ],
)
def test_a_question_may_name_a_printed_number(question, named):
    book = Attachment("a", "a.pdf", (0, 0), pages=8)
    printed = ["i", "ii", "1", "2", "", "A-3", "101", "102"]
    infos = {PageId(book, at): PageInfo("text", 9, label) for at, label in enumerate(printed, 1)}
    assert [place.page for place in retrieval.named_in(question, infos)] == named
