import pytest
from hypothesis import given
from hypothesis import strategies as st

from fovea.core.library.evidence import EvidenceFinder
from fovea.core.readers.common.page import Page
from tests.print_samples import page_of

REPORT = """The harbour board met twice in the spring.
Container traffic at the northern ter-
minal increased by 12.5% during 2024, and the
new crane cost €1,250,000 to install.
Port      Ships     Tonnes
Bergen    41        9200
Leith     17        3650"""


def finders(text):
    return EvidenceFinder([page_of(text)]), EvidenceFinder([Page(1, "plain", text)])


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("The ﬁnal oﬀer", "FINAL OFFER"),
        ("an exam-\nple of it", "example"),
        ("soft\xadware", "software"),
        ("Zürich Straße", "zurich strasse"),
        ("net profit rose", "**net** _profit_ [rose](https://example.org/1)"),
        ("TAXINVOICE", "Tax Invoice"),
        ("ＡＢ－１２３", "ab-123"),
        ("发票总金额为300元", "总金额 为 300 元"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("Order 51907-KD", "51907"),
        ("Total $1,250.00", "1250.00"),
        ("Summe 1.250,00", "1,250.00"),
        ("12 500 kr", "12500"),
        ("DE89 3704 0044 0532", "DE89370400440532"),
        ("on 04.06.2016", "04/06/2016"),
        ("−12.5", "-12.5"),
        ("-$12", "$-12"),
        ("10⁶", "10<sup>6</sup>"),
        ("٤٢", "42"),
        ("pages 10-20", "20"),
    ],
)
def test_another_spelling_is_found(printed, value):
    assert all(finder.find_value(value) for finder in finders(printed))


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("12.50", "12.58"),
        ("12.50", "1250"),
        ("12.50", "50"),
        ("112.50", "12.50"),
        ("1.250", "1,250"),
        ("0,125", "125"),
        (".5 mg", "5 mg"),
        ("-12", "12"),
        ("12", "-12"),
        ("491 62", "49162"),
        ("491        620", "491620"),
        ("1/11/2018", "11/1/2018"),
        ("10⁶", "106"),
        ("1½", "11"),
        ("€12", "$12"),
        ("50 µg", "50 g"),
        ("category", "cat"),
        ("カイト", "ガイド"),
        ("anything", " … "),
    ],
)
def test_another_value_is_not(printed, value):
    assert not any(finder.find_value(value) for finder in finders(printed))


def test_a_match_has_its_words_and_a_box_for_each_line():
    page = page_of(REPORT, number=3)
    found = EvidenceFinder([page_of("Nothing here"), page]).find_value("northern terminal increased")
    assert (found.page, found.quote) == (3, "northern ter- minal increased")
    assert [word.text for word in found.words] == ["northern", "ter-", "minal", "increased"]
    assert [box[0] for box in found.boxes] == [found.words[0].box[0], found.words[2].box[0]]


def test_find_takes_parts_of_words_and_of_chinese_lines():
    finder, of_text = finders("Harbour harbours\n发票总金额为三百元整")
    assert [found.quote for found in finder.find_all("arbo", whole_words=False)] == ["arbo", "arbo"]
    assert [found.span for found in of_text.find_all("arbo", whole_words=False)] == [(1, 5), (9, 13)]
    found = finder.find_value("三百元")
    left, _, right, _ = found.words[0].box
    assert found.boxes[0][::2] == pytest.approx((left + 0.6 * (right - left), left + 0.9 * (right - left)))


@pytest.mark.parametrize(
    ("sentence", "quoted"),
    [
        (
            "In **2024**, container traffic at the northern terminal saw an increase of 12.5%.",
            "12.5% during 2024",
        ),
        ("Installing the new crane cost €1250000.", "crane cost €1,250,000"),
        ("Bergen had 41 ships.", "Bergen 41"),
        ("Bergen had 17 ships.", None),
        ("Container traffic at the northern terminal increased by 12.6% during 2024.", None),
        ("The weather in the mountains was mild in the autumn.", None),
    ],
)
def test_a_sentence_needs_its_figures_and_most_of_its_words(sentence, quoted):
    for finder in finders(REPORT):
        found = finder.find_sentence(sentence)
        assert quoted in found.quote if quoted else found is None


def test_a_chinese_paraphrase_is_found():
    finder, _ = finders("港口委员会春季开会两次。\n北部码头的集装箱运量增长了12%。")
    assert finder.find_sentence("北部码头集装箱运量增长12%").quote == "北部码头的集装箱运量增长了12%"
    assert finder.find_sentence("北部码头集装箱运量增长13%") is None


def test_a_wrapped_cell_gets_the_boxes_of_its_words():
    words = page_of("Dredging the     4100\nmain channel").words
    found = EvidenceFinder([Page(1, "text", "| Dredging the main channel | 4100 |", words)])
    assert len(found.find_value("Dredging the main channel").boxes) == 2


@given(st.text(st.sampled_from("ab ﬁß1.,-−$\\²½发ﾞ\u0301\n<>"), max_size=30), st.text(max_size=12))
def test_any_text_is_found_on_its_own_page(text, other):
    for finder in finders(f"start\nx {text}"):
        assert finder.find_value(f"start\nx {text}")
        for query in (other, text[1:4]):
            list(finder.find_all(query, whole_words=False))
            finder.find_sentence(query)
