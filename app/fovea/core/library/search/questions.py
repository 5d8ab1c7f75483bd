"""What a question asks of a document: which words to look for, which pages it names, or a summary."""

import re
import unicodedata
from typing import NamedTuple

from fovea.core.base.times import times_in
from fovea.core.readers.common.limits import MAX_PAGES
from fovea.core.storage import fulltext

_MAX_TERMS = 64
# Words that are common in a question and may be rare in a document, where they would outrank its subject.
_FILLER_WORDS = """
a about according again also am an and any anything anywhere are as at be been but by can could d describe did do
document does doing done exactly explain file find for from get give had has have he hello her here hey hi him his
how i if in into is it its just kindly know let like ll look m many me mean means mention mentioned mentions more
much my need of ok okay on or our out page pages pdf please re really s said say says she should show so some
something somewhere sure t tell text than thank thanks that the their them then there these they this those to us
ve want was we were what when where whether which who whom whose why will with wonder wondering would you your
bitte das dem den der die ein eine es ich ist kannst mir sind steht und viel wann warum welche welcher wer wie wo
ce combien comment dans de des du est il je la le les moi où pourquoi quand que quel quelle qui quoi un une
cuál cuándo cuánto cómo dice dime dónde el en favor las los por qué quién una
"""
_FILLER = frozenset(_FILLER_WORDS.split())
_UNSPACED_FILLER = re.compile(
    "请问|請問|告诉我|告訴我|为什么|為什麼|什么|什麼|怎么样|怎么|怎麼|如何|多少|哪里|哪裡|哪个|哪些|是否|一下|这个|這個"
    "|这份|文档|文件|文書|資料|提到|关于|關於|教えて|[的吗嗎呢了是谁誰何]"
)
_WORD = re.compile(r"\d+|(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0dff])+")  # with the vowel signs of Indic scripts
_YEAR_OR_SMALL = re.compile(r"\D*(19|20)\d\d\D*|\W*\d{3}\W*")
_QUESTION = re.compile(
    r"[?¿؟]|^\W*(what|when|where|which|who|whose|why|how|is|are|does|did|was|wann|warum|welche[rs]?|wer|wie|wo"
    r"|combien|comment|où|pourquoi|quand|quel(le)?s?|qui)\b(\W+\w+){2}|[吗嗎]|什么|什麼|多少|ですか|ますか"
)
_WORDS_IN_A_SENTENCE = 7
_HIRAGANA = re.compile("[\u3040-\u309f]+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af]+")

_RANGE = r"\d{1,6}(?:\s*(?:[-‐-―−~〜到至]|to|through|bis|から)\s*\d{1,6})?"
_LIST = rf"{_RANGE}(?:\s*(?:,\s*and|[,、&和と]|and|or|und|et)\s*{_RANGE})*"
_NAMED = re.compile(
    rf"(?<![a-z])(?:pages|slides|pp\.?|seiten|p[áa]ginas)\s*({_LIST})"
    rf"|(?<![a-z])(?:page|slide|pg\.?|p\.|seite|p[áa]gina)\s*(?:number\s*|no\.\s*|#)?({_RANGE}(?:\s*(?:and|&)\s*\d{{1,6}})?)"
    rf"|第\s*({_LIST})\s*[页頁]|({_LIST})\s*(?:ページ|頁|페이지)|\b(\d{{1,6}})(?:st|nd|rd|th) page"
)
# A label that is no plain number, such as iv, A-3 or 2-14.
_LABEL = re.compile(r"(?<![a-z])(?:pages?\s|pg\.|pp?\.|seite\s|p[áa]gina\s)\s*(\w+(?:[-.]\w+)*)")
_HAN_NUMBER = "[〇零一二三四五六七八九十百千]{1,7}"
_HAN_PAGE_NUMBER = re.compile(
    rf"(?<=第){_HAN_NUMBER}(?=[页頁]|[到至]{_HAN_NUMBER}[页頁])|(?<=[到至]){_HAN_NUMBER}(?=[页頁])|{_HAN_NUMBER}(?=ページ目)"
)
_FIRST = re.compile(r"\b(first|front|title|cover) page|最初のページ")
_LAST = re.compile(r"\b(last|final) page|最后一页|最後一頁|最後のページ")
_SUMMARY = re.compile(
    r"summari[sz]e|\b(a|an)( \w+){0,3} (summary|overview|outline|synopsis)|^\W*(summary|overview)\b"
    r"|\bsum (it |this )?up|tl;?dr|\bgist\b|\b(main|key) (points|ideas|takeaways|findings|themes)"
    r"|what('s|’s| is) (this|it|the)( (document|file|pdf|book|paper|report))? about"
    r"|zusammenfass|fasse .*zusammen|résume[rz]?\b|\bresum(en|ir)\b|总结|總結|概括|概述|摘要|要約|まとめて|요약"
)
_OF_ONE_TOPIC = re.compile(
    r"\b(says?|said|written) (about|on)\b|\b(section|chapter|part|clause|paragraph) (\d|on\b|about\b)|关于|關於"
)


def _plain(question: str) -> str:
    return _HAN_PAGE_NUMBER.sub(_in_digits, fulltext.normalized(question).lower())


def _in_digits(numeral: re.Match[str]) -> str:
    """Write a Chinese numeral in digits. Both 一百二十 and 一二〇 are 120."""
    total = 0
    digits = 0
    for value in (int(unicodedata.numeric(mark)) for mark in numeral[0]):
        total, digits = (total + (digits or 1) * value, 0) if value >= 10 else (total, 10 * digits + value)
    return str(total + digits)


def terms_of(question: str) -> list[str]:
    """Return its words without the filler. A script without spaces gives each pair of neighbouring characters."""
    text = _NAMED.sub(" ", _plain(question))
    terms = [word for word in _WORD.findall(_UNSPACED.sub(" ", text)) if word not in _FILLER]
    text = _UNSPACED_FILLER.sub(" ", text)
    # Hiragana is mostly grammar, so it counts only where there is nothing else.
    runs = _UNSPACED.findall(_HIRAGANA.sub(" ", text)) or ([] if terms else _UNSPACED.findall(text))
    terms += [run[at : at + 2] for run in runs for at in range(max(len(run) - 1, 1))]
    return list(dict.fromkeys(terms))[:_MAX_TERMS]


class ParsedQuery(NamedTuple):
    terms: list[str]
    numbers: list[str]  # the words that have a digit, as typed
    phrases: list[str]  # in quotes
    is_question: bool  # a sentence, whose words need not all be on a page

    @classmethod
    def of(cls, typed: str) -> "ParsedQuery":
        text = _plain(typed)
        phrases = [phrase for phrase in re.findall(fulltext.QUOTED, text) if _WORD.search(phrase)]
        words = _UNSPACED.sub(" ", _NAMED.sub(" ", text)).split()
        numbers = [word for word in words if re.search(r"\d", word)][:_MAX_TERMS]
        unquoted = re.sub(fulltext.QUOTED, " ", text)
        is_question = bool(_QUESTION.search(unquoted)) or len(unquoted.split()) >= _WORDS_IN_A_SENTENCE
        terms = terms_of(typed) or ([] if is_question and not phrases else _WORD.findall(text)[:_MAX_TERMS])
        return cls(terms, numbers, phrases, is_question)

    @property
    def codes(self) -> list[str]:
        """The numbers that identify something, such as an order. A year or a small number only describes it."""
        long = (word for word in self.numbers if sum(map(str.isdigit, word)) >= 3)
        return [word for word in long if not _YEAR_OR_SMALL.fullmatch(word)]

    @property
    def any_word(self) -> str:
        """The FTS5 query for the words to highlight."""
        quoted = {term for phrase in self.phrases for term in _WORD.findall(phrase)}
        return " OR ".join(map(fulltext.phrase, [*self.phrases, *(t for t in self.terms if t not in quoted)]))


def pages_named(question: str, last: int) -> list[int]:
    """Return the pages that a question names, in its order. One past the `last` counts, unless it ends a range."""
    text = _plain(question)
    pages = [page for page, pattern in ((1, _FIRST), (last, _LAST)) if pattern.search(text)]
    for match in _NAMED.finditer(text):
        for span in re.findall(_RANGE, "".join(filter(None, match.groups()))):
            ends = sorted(map(int, re.findall(r"\d+", span)))
            pages += range(ends[0], max(min(ends[-1], last), ends[0]) + 1)
        pages = list(dict.fromkeys(pages))[:MAX_PAGES]
    return list(dict.fromkeys(pages))


def labels_named(question: str) -> dict[str, int]:
    """Return the printed page numbers that a question may name, in lower case, each with its place among them."""
    text = unicodedata.normalize("NFKC", question).lower()
    labels = [*_LABEL.findall(text), *map(str, pages_named(question, MAX_PAGES))]
    return {label: at for at, label in enumerate(dict.fromkeys(labels))}


def times_named(question: str) -> list[int]:
    """Return the times that a question names, in seconds."""
    return times_in(unicodedata.normalize("NFKC", question))


def wants_summary(question: str) -> bool:
    """Return whether a question asks for a summary of the whole, or of the pages that it names."""
    text = _plain(question)
    return bool(_SUMMARY.search(text)) and not _OF_ONE_TOPIC.search(text)
