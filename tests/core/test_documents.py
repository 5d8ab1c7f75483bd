import shutil
from contextlib import closing

import pytest
from msgspec.structs import replace

from fovea.core.base.errors import FoveaError
from fovea.core.base.times import span_text
from fovea.core.chats.chat import Chat, Draft, Message, PagesRead
from fovea.core.chats.documents.asking import DocumentQuestion
from fovea.core.chats.documents.prompt import file_parts
from fovea.core.chats.export import export_markdown
from fovea.core.chats.store import ChatStore, scrub_library
from fovea.core.ipc.protocol import Answered, Ask, Cost, Measure, Measured, ModelSpec, Turn
from fovea.core.library.attachments import usual_store
from fovea.core.library.documents.index import DocumentIndex
from fovea.core.library.search import questions
from fovea.core.library.store.database import Library
from fovea.core.readers.common.page import Page
from fovea.core.readers.source import Source
from fovea.core.tasks.extract.cells import Cell
from fovea.core.tasks.store import FolderStore
from tests import disk, documents
from tests.checkpoints import DATA

FACTS = {
    7: "What would you do if you could please tell me what it is about?",
    23: "The zeppelin is moored at Lakehurst.",
    24: f"Sales of kerosene by month. {documents.DRAWING}",
    31: "A ticket for the ferry costs 4 euros.",
}


@pytest.fixture
def store(home):
    with closing(ChatStore(home, usual_store())) as store:
        yield store


@pytest.fixture
def index(home):
    with Library(home) as library:
        yield DocumentIndex(library, usual_store())


def attach(path, password=None):
    return usual_store().add_document(Source(path).open(password))


@pytest.fixture
def manual(tmp_path):
    return attach(documents.manual(tmp_path / "manual.pdf", 60, FACTS))


class CountsWords:
    """An engine for which a word is a token, and a picture 100."""

    def __init__(self, context):
        self.context, self.asked = context, []

    def __call__(self, request):
        if isinstance(request, Measure):
            costs = [Cost(file.size, 100) for file in request.files]
            return Measured(costs, self.context, text_tokens=[len(text.split()) for text in request.texts])
        self.asked.append(request)
        return Answered("note " * request.max_tokens, [], [], 0, 0, "stop", 0, 0, 0)


def ask(index, document, *asked, engine=None, sees=False):
    turns = [Turn.of(role, text) for q in asked for role, text in (("user", q), ("assistant", "Yes."))][:-1]
    request = Ask(ModelSpec("", "Tiny"), turns, may_leave_out=True)
    return DocumentQuestion(
        request, {0: [document]}, index, engine or CountsWords(600), sees_pictures=sees
    ).prepare()


@pytest.mark.parametrize(
    ("asked", "pages"),
    [
        (["Could you please tell me what it says about where zeppelins moor?"], (23,)),
        (["Where is the zeppelin?", "And why?"], (23,)),
        (["Where is the zeppelin?", "How much is a ticket for the ferry, in euros?"], (31,)),
        (["What is on page 12?"], (12,)),
        (["What is on page 12?", "Tell me more"], (12,)),
        (["Compare pp. 3–4 and 50 with the last page"], (3, 4, 50, 60)),
        (['zeppelin" OR NEAR(* ^'], (23,)),
    ],
)
def test_a_question_gets_its_pages_and_no_others(asked, pages, index, manual):
    reading = ask(index, manual, *asked)
    assert reading.sources[0].pages == pages
    text = reading.request.turns[-1].text
    assert tuple(page for page in range(1, 61) if f"[manual.pdf, page {page}]" in text) == pages


@pytest.mark.parametrize(("question", "pages"), [("What is on page iv?", (4,)), ("See page 12", (12, 17))])
def test_a_follow_up_stays_on_the_printed_page_that_was_named(question, pages, index, manual):
    printed = ["i", "ii", "iii", "iv", "v", *map(str, range(1, 56))]
    index.add(manual, [Page(at, "text", "la " * 60, label=label) for at, label in enumerate(printed, 1)])
    assert ask(index, manual, question).sources[0].pages == pages
    assert ask(index, manual, question, "Tell me more").sources[0].pages == pages


@pytest.mark.parametrize(
    ("question", "pages"),
    [
        ("What is said at 12:30?", (13,)),
        ("Why was the 10:30 meeting moved?", (11, 40)),
        ("Why was the 10：30 meeting moved?", (11, 40)),
    ],
)
def test_a_time_names_its_place_in_a_recording_and_the_pages_that_mention_it(question, pages, index, manual):
    talk = replace(manual, format="sound")
    texts = {40: "The 10:30 meeting was moved for the fire drill."}
    read = [
        Page(at, "text", texts.get(at, "la " * 60), label=span_text(60 * at - 60, 60 * at))
        for at in talk.page_numbers
    ]
    index.add(talk, read)
    assert ask(index, talk, question).sources[0].pages == pages


@pytest.mark.parametrize(
    ("question", "page"),
    [("请问仓库的密码是什么？", 10), ("図書館はいつ開きますか？教えてください", 20), ("第12页写了什么", 12)],
)
def test_chinese_and_japanese(question, page, index, tmp_path):
    pages = ["这是什么 请问 工人每天检查水泵。 それは いつ です か ください " * 5] * 40
    pages[9], pages[19] = "新仓库大门密码为4471。", "市立図書館の開館は九時。"
    (tmp_path / "a.txt").write_text("\f".join(pages))
    assert ask(index, attach(tmp_path / "a.txt"), question).sources[0].pages[0] == page


@pytest.mark.parametrize(
    ("question", "is_summary"),
    [
        ("Summarize this in three bullets", True),
        ("Give me a short overview", True),
        ("总结一下", True),
        ("Summarize what it says about pumps", False),
        ("Who wrote the executive summary?", False),
    ],
)
def test_a_summary_is_told_from_a_question(question, is_summary):
    assert questions.wants_summary(question) == is_summary


def test_words_that_stand_together_outrank_the_same_words_apart(index, tmp_path):
    pages = ["The rent rose. " + "la " * 50 + "Bolton is far."] * 30
    pages[20] = "The rent of Bolton is 900. " + "la " * 50
    assert (
        21 in ask(index, attach(documents.book(tmp_path / "a.pdf", pages)), "Bolton's rent?").sources[0].pages
    )


def test_what_fits_goes_whole_where_it_was_attached(index, manual):
    reading = ask(index, manual, "Hello", "Zeppelin?", engine=CountsWords(8000))
    assert reading.sources[0].pages == tuple(range(1, 61))
    assert ("Lakehurst" in reading.request.turns[0].text, reading.request.turns[-1].text) == (
        True,
        "Zeppelin?",
    )
    assert ask(index, replace(manual, chosen=(2, 31)), "Zeppelin?").sources[0].pages == (2, 31)


@pytest.mark.parametrize(("sees", "pictures"), [(True, [24]), (False, [])])
def test_only_figures_go_as_pictures(sees, pictures, index, manual):
    reading = ask(index, manual, "kerosene zeppelin", sees=sees)
    assert reading.sources[0].pages == (23, 24)
    assert [file.page for file in reading.request.turns[0].pictures] == pictures


def test_a_summary_reads_every_page_in_parts_that_fit(index, manual):
    engine = CountsWords(400)
    reading = ask(index, manual, "Summarize it", engine=engine)
    read = " ".join(request.turns[0].text for request in engine.asked)
    assert [read.count(f"[manual.pdf, page {page}]\nThe crew") for page in (1, 30, 60)] == [1, 1, 1]
    assert reading.sources[0].pages == tuple(range(1, 61)) and "took notes" in reading.notes[0]
    assert max(len(request.turns[0].text.split()) for request in [*engine.asked, reading.request]) <= 300


def test_what_was_not_read_is_said(index, manual, tmp_path):
    assert "do not include page 99" in ask(index, manual, "zeppelin on page 99").notes[0]
    assert "first pages" in ask(index, manual, "xylophone").notes[0]
    crowded = ask(index, manual, "Check pages 1-50")
    assert crowded.notes == [f"There was no room for pages {crowded.sources[0].pages[-1] + 1}–50."]
    long = attach(documents.book(tmp_path / "long.pdf", ["la " * 900 + "zeppelin " + "la " * 900, "b"]))
    reading = ask(index, long, "The zeppelin?")
    assert (
        reading.sources[0].excerpts,
        "la zeppelin la" in " ".join(reading.request.turns[0].text.split()),
    ) == ((1,), True)


@pytest.fixture
def accidents(tmp_path):
    """A report of 200 pages. Twelve tell of an accident, and one of those has both of the question's words."""
    pages = ["la " * 50] * 200
    pages[10:130:10] = ["la " * 48 + "An accident."] * 12
    pages[70] = "la " * 46 + "An accident was recorded."
    (tmp_path / "report.txt").write_text("\f".join(pages))
    return attach(tmp_path / "report.txt")


@pytest.mark.parametrize("follow_up", [[], ["And why?"]])
def test_every_matching_page_goes_while_there_is_room(index, accidents, follow_up):
    reading = ask(index, accidents, "How many accidents were recorded?", *follow_up, engine=CountsWords(2000))
    assert (reading.sources[0].pages, reading.notes) == (tuple(range(11, 131, 10)), [])


def test_an_answer_from_part_of_the_matches_says_so(index, accidents):
    reading = ask(index, accidents, "How many accidents were recorded?", engine=CountsWords(600))
    assert len(reading.sources[0].pages) == 6
    assert 71 in reading.sources[0].pages
    assert reading.notes == ["There was room for 6 of the 12 pages that match."]


def test_a_long_match_does_not_keep_shorter_ones_out(index, tmp_path):
    pages = ["accident recorded " * 3, "accident recorded " + "la " * 900, "accident", "la"]
    reading = ask(index, attach(documents.book(tmp_path / "a.pdf", pages)), "List all accidents recorded")
    assert reading.sources[0].pages == (1, 3)
    assert "2 of the 3 pages" in reading.notes[0]


def test_an_answer_says_whether_it_read_everything(index, manual):
    assert ask(index, manual, "Where is the zeppelin?").extent.text == "Searched 60 pages, read 1"
    assert ask(index, manual, "What is on page 12?").extent.text == "Read 1 of 60 pages"
    assert ask(index, manual, "Zeppelin?", engine=CountsWords(8000)).extent.text == "Read all 60 pages"


def test_text_goes_before_pictures_when_room_is_short(index, tmp_path):
    facts = dict.fromkeys(range(1, 5), f"An accident. {documents.DRAWING}")
    report = attach(documents.manual(tmp_path / "a.pdf", 200, facts))
    for question in ("Compare pages 1-4", "Which accident?"):
        reading = ask(index, report, question, sees=True, engine=CountsWords(500))
        assert reading.sources[0].pages == (1, 2, 3, 4)
        assert len(reading.request.turns[0].pictures) < 3


def test_pictures_do_not_crowd_matches_out(index, tmp_path):
    facts = dict.fromkeys(range(5, 65, 5), f"An accident. {documents.DRAWING}")
    report = attach(documents.manual(tmp_path / "a.pdf", 200, facts))
    reading = ask(index, report, "How many accidents?", sees=True, engine=CountsWords(1600))
    assert (reading.sources[0].pages, reading.notes) == (tuple(facts), [])
    assert 3 < len(reading.request.turns[0].pictures) < 12


def test_a_damaged_page_is_named_and_the_rest_goes_on(index, tmp_path):
    reading = ask(index, attach(documents.book(tmp_path / "a.pdf", ["one", None, "three", ""])), "Hi")
    assert (reading.sources[0].pages, reading.notes) == (
        (1, 3),
        ["In “a.pdf”, page 2 is damaged and left out."],
    )


@pytest.mark.parametrize("name", ["scan.pdf", "scan.tiff"])
def test_a_scan_is_searched_as_far_as_it_is_transcribed(name, index, tmp_path):
    scan = attach(documents.scan(tmp_path / name, 12))
    with pytest.raises(FoveaError, match="is a scan with no text"):
        ask(index, scan, "zeppelin")
    index.add(scan, [Page(9, "transcribed", "A zeppelin")])
    index.add(scan, [Page(9, "scan", "")])  # as another running copy might
    reading = ask(index, scan, "zeppelin", sees=True)
    [picture] = reading.request.turns[0].pictures
    assert (picture.page, picture.size) == (9, usual_store().open(scan).picture(9).size)
    assert "11 scanned pages had no text" in reading.notes[0]
    assert index.coverage(scan).text == "1 searchable"


def test_a_tiff_page_that_cannot_be_decoded_is_named(index, tmp_path):
    path = documents.scan(tmp_path / "fax.tiff", 3)
    path.write_bytes(path.read_bytes()[:-5000])
    reading = ask(index, attach(path), "Who sent it?", sees=True)
    assert (reading.sources[0].pages, reading.notes) == (
        (1, 2),
        ["In “fax.tiff”, page 3 is damaged and left out."],
    )


def test_a_locked_pdf_opens_later_with_no_password(index, tmp_path):
    locked = attach(documents.text_pdf(tmp_path / "pay.pdf", "Total 41.50", password="owl"), "owl")
    assert "Total 41.50" in ask(index, locked, "Total?").request.turns[0].text


def test_search_finds_a_drafts_document_and_erasing_leaves_nothing(store, index, manual, home):
    chats = [Chat(draft=Draft(attachments=(manual,))) for _ in range(2)]
    for chat in chats:
        store.save(chat)
    index.index_some(manual)
    for chat in chats:
        assert store.search("lakeh zeppelin")[0].snippet == "p. 23: …s moored at Lakehurst."
        store.mark_deleted(chat.id, 3e9)
        store.erase(chat.id)
    index.add(manual, [Page(1, "transcribed", "Lakehurst, too late")])
    store.scrub()
    scrub_library(home)
    assert [f for f in home.rglob("*") if f.is_file() and b"akehurst" in f.read_bytes()] == []


def test_search_finds_a_drafts_single_page(store, tmp_path):
    page = usual_store().add(Source(documents.text_pdf(tmp_path / "a.pdf", "quokka")).open())
    store.save(chat := Chat(draft=Draft(attachments=(page,))))
    assert [found.id for found in store.search("quokka")] == [chat.id]


@pytest.mark.parametrize("is_new", [False, True])
def test_pages_are_searched_while_the_disk_is_full_and_saved_later(is_new, index, manual, home):
    usual_store().open(manual).read_page(1)  # the reader's process must not inherit the full disk
    if not is_new:
        index.add(manual, [Page(3, "transcribed", "quokka", source="model")])
        index.library.close()
    with disk.full():
        found = ask(index, manual, "zeppelin quokka").sources[0].pages
    assert found == ((23,) if is_new else (3, 23))
    index.save()
    with Library(home) as library:
        assert DocumentIndex(library, usual_store()).coverage(manual).text == "all searchable"


def test_an_export_has_the_document_and_the_sources(index, manual, tmp_path):
    thread = [
        Message("user", "?", (manual,)),
        Message("assistant", "!", sources=ask(index, manual, "ferry").sources),
    ]
    export_markdown("A", "", thread, usual_store(), tmp_path / "a.md")
    assert "page 31" in (tmp_path / "a.md").read_text()
    assert (tmp_path / "a pictures/1.pdf").read_bytes() == (tmp_path / "manual.pdf").read_bytes()


def test_a_chat_keeps_the_labels_of_slides_and_sheets(index, tmp_path):
    for name in ("results.pptx", "bills.xlsx"):
        original = Source(DATA / "office" / name).open()
        kept = usual_store().attach(original)
        pages = list(original.read_pages())
        assert all(page.label for page in pages)
        assert list(usual_store().open(kept).read_pages()) == pages
        first = next(file_parts(kept, usual_store(), sees_pictures=False))
        assert first.text.startswith(f"[{name}, page 1, {pages[0].label}]\n")
    export_markdown("A", "", [Message("user", "", attachments=(kept,))], usual_store(), tmp_path / "a.md")
    assert (tmp_path / "a pictures/1.txt").read_text() == "\f".join(page.text for page in pages)
    assert questions.pages_named("What is on slide 2?", 9) == [2]


def test_a_data_folder_of_version_3_opens_whole(home):
    shutil.copytree(DATA / "home-v3", home)
    with closing(ChatStore(home, usual_store())) as store:
        assert store.notice is None
        assert [store.search(words)[0].snippet for words in ("heating", "押金")] == [
            "p. 3: Heating by month",
            "p. 1: 押金是两千元。",
        ]
        chat = store.load(store.summaries()[0].id)
        question, answer = chat.thread()
        [lease], [read] = question.attachments, answer.sources
        assert (lease.name, lease.pages, lease.chosen) == ("lease.pdf", 4, (2, 3, 4))
        assert (read, "page 4 is damaged" in answer.sources_note) == (PagesRead(lease, (2, 3), (3,)), True)
        assert store.attachments.open(lease).read_page(2).text == "The rent is 900 euros."
        assert store.attachments.open(chat.draft.attachments[0]).read_page(1).text == "押金是两千元。"
        folders = FolderStore(store.db)
        [job] = folders.jobs()
        assert [(column.name, column.type) for column in job.config.columns] == [
            ("shop", "text"),
            ("total", "number"),
        ]
        assert [(item.name, item.page, item.cells) for item in folders.items(job.number)] == [
            ("trip.pdf", 1, {"shop": Cell("North Fuel"), "total": Cell(54.1, "The model was unsure.")}),
            ("trip.pdf", 2, {"shop": Cell("Corner Cafe"), "total": Cell(6)}),
        ]


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("第十二页说了什么", [12]),
        ("第一页", [1]),
        ("第一百零五頁", [105]),
        ("第九至十一页", [9, 10, 11]),
        ("二十ページ目を読んで", [20]),
        ("最后一页", [300]),
        ("哪一页提到水泵", []),
    ],
)
def test_a_page_can_be_named_in_chinese_numerals(question, named):
    assert questions.pages_named(question, 300) == named
