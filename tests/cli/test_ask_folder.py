import json

import pytest

from fovea.core.base import caches
from fovea.core.chats.chat import Collection
from fovea.core.chats.documents import sources
from fovea.core.chats.documents.folders import CollectionReader, find_again
from fovea.core.jobs.job import Job
from fovea.core.library.indexing.folders import Folders
from fovea.core.library.search.query import Query, SearchModels
from fovea.core.library.store.database import Library
from fovea.core.storage.settings import change_settings, load_settings
from tests import documents, scripted_model

ANSWER = ["You put down 4,750 euros as a deposit.", " The fee is 99 euros."]


@pytest.fixture
def contracts(tmp_path):
    folder = tmp_path / "Contracts"
    (folder / "old").mkdir(parents=True)
    documents.manual(folder / "forklift.pdf", 30, {12: "The hirer pays a deposit of 4,750 euros."})
    (folder / "old" / "van.txt").write_text("The van is blue.")
    (folder / ".hidden.txt").write_text("A deposit.")
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    change_settings(lambda settings: setattr(settings, "context", 1024))
    scripted_model.write(tmp_path / "model", [ANSWER])
    return folder


def test_a_folder_is_asked_without_being_added(fovea, contracts, home, monkeypatch):
    asked = "ask", "What is the deposit?", "-m", contracts.parent / "model", "-i", contracts
    done = fovea(*asked, "--json")
    answer = json.loads(done.out)
    [citation] = answer["citations"]
    assert (citation["file"], citation["page"], citation["quote"]) == (
        "forklift.pdf",
        12,
        "deposit of 4,750 euros",
    )
    assert all(0 <= side <= 1 for side in citation["boxes"][0])
    assert (answer["unsupported"], answer["pages"], answer["read_all"]) == (["99"], 31, False)
    assert "“broken.pdf” could not be read." in done.err
    assert (load_settings().picture_folders, (home / "library.sqlite").exists()) == ([], False)

    monkeypatch.setattr(sources, "_MAX_PAGES_UNNARROWED", 5)
    (contracts / "forklift.pdf").rename(contracts / "old" / "lift.pdf")
    done = fovea(*asked)
    assert done.out == "".join(ANSWER) + "\n"
    assert "[1] old/lift.pdf, p. 12: “deposit of 4,750 euros”" in done.err
    assert "Searched 31 pages, read 1." in done.err

    fovea("cache", "--clear")
    assert caches.size() == 0


def test_what_cannot_be_asked_is_refused(fovea, contracts, tmp_path):
    (tmp_path / "empty").mkdir()
    model = "-m", tmp_path / "model"
    assert "no text to ask about in “empty”" in fovea("ask", "Why?", *model, "-i", tmp_path / "empty").err
    assert "Say what to ask" in fovea("ask", *model, "-i", contracts).err
    assert "one folder at a time" in fovea("ask", "Why?", *model, "-i", contracts, "-i", tmp_path).err
    assert "needs a document" in fovea("ask", "How many?", *model, "--read-all").err


@pytest.mark.parametrize(
    "asked", [["What is on page 3 of the lease?"], ["What is on page 3 of the lease?", "Why?"]]
)
def test_a_large_collection_is_narrowed_with_the_page_that_is_named(fovea, contracts, home, asked):
    (contracts / "lease.txt").write_text("The lease\fRent is due.\fSigned in Leeds.")
    fovea("index", contracts, "--words-only")
    with Library(home) as library:
        listing = CollectionReader(library, Folders.of(load_settings()), None, None).read(Collection(), Job())
        found = listing.best_for(Query(asked[-1], earlier=tuple(asked[:-1])), None, SearchModels(), Job())
    assert {document.name: document.chosen for document in found}["lease.txt"] == (1, 3)


def test_the_library_and_a_selection_are_listed_with_what_they_lack(fovea, contracts, home):
    assert fovea("index", contracts, "--words-only").code == 0
    with Library(home) as library:
        reader = CollectionReader(library, Folders.of(load_settings()), None, apart=None)
        whole = reader.read(Collection(), Job())
        assert (whole.text, whole.unreadable) == ("2 documents · 31 pages", ["broken.pdf"])
        assert reader.describe(Collection.of_folder(contracts / "old")) == "1 document · 1 page"
        chosen = reader.read(Collection.of_files([contracts / "forklift.pdf", contracts / "gone.pdf"]), Job())
        assert (chosen.text, chosen.unreadable) == ("1 document · 30 pages", ["gone.pdf"])

        [forklift] = chosen.documents.values()
        (contracts / "forklift.pdf").rename(moved := contracts / "old" / "lift.pdf")
        done = fovea("ask", "What is the deposit?", "-m", contracts.parent / "model", "-i", contracts / "old")
        assert "[1] lift.pdf, p. 12" in done.err
        assert find_again(forklift, library, None).path == bytes(moved)


def test_a_scan_is_cited_with_its_boxes(fovea, tmp_path):
    shop, _, _, total = documents.RECEIPTS[0]
    documents.receipt(*documents.RECEIPTS[0]).save(tmp_path / f"{shop}.png")
    scripted_model.write(tmp_path / "model", [[f"The total was {total}."]])
    done = fovea("ask", "How much?", "-m", tmp_path / "model", "-i", tmp_path / f"{shop}.png", "--json")
    [citation] = json.loads(done.out)["citations"]
    assert str(total) in citation["quote"]
    assert citation["boxes"]
