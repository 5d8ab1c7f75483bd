"""How text and queries become words, and the index of chats and captions.

In that index a row's id is a message's number, minus a chat's number, or a caption's number past CAPTIONS.
"""

import hashlib
import re
import sqlite3
import unicodedata

from fovea.core.base.wording import valid_text

CAPTIONS = 2**40
TOKENIZER = "unicode61 remove_diacritics 2"
# The patterns are strings, because they are too slow to compile at start-up.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts without spaces between words
QUOTED = '["“„«]([^"“”„«»]+)["”“»]'
_RAISED = "[²³¹⁰-₉¼-¾⅐-⅞™]+"  # which must not join the word before them
# Soft hyphens, joiners, marks of direction, and the vowel points of Arabic and Hebrew.
_IGNORED = "\xad\n?|[\u200c-\u200f\u202a-\u202e\u2060\ufeff\u0640\u064b-\u0652\u05b0-\u05bd]"
_GAP = "\u200b"
_MAX_WORDS = 32


def normalized(text: str) -> str:
    """Return a text with plain letters for ligatures and full-width ones, and without invisible marks."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", re.sub(_RAISED, _set_apart, re.sub(_IGNORED, "", text)))
    return text.replace("ß", "ss").replace("İ", "I").replace("ı", "i")


def searchable(text: str) -> str:
    """Return a text or a query in the one form in which both reach the tokenizer.

    A number is a word of its own, even inside a code, and so is each character of a script without spaces.
    """
    return re.sub(rf"\d+|[{UNSPACED}]", _set_apart, normalized(text))


def _set_apart(match: re.Match[str]) -> str:
    return f"{_GAP}{match[0]}{_GAP}"


def without_gaps(text: str) -> str:
    return text.replace(_GAP, "")


def phrase(words: str) -> str:
    """Return the FTS5 query for these words in this order. Nothing in them is an operator."""
    return '"{}"'.format(searchable(words).replace('"', '""').replace("\0", " "))


def terms_of(typed: str) -> list[str]:
    """Return an FTS5 query for each word, which may be unfinished. Numbers and quoted phrases are exact."""
    terms = [phrase(quoted) for quoted in re.findall(QUOTED, typed) if re.search(r"\w", quoted)]
    for word in re.sub(QUOTED, " ", typed).replace("\0", " ").split():
        if re.search(r"\w", word):
            is_exact = re.search(r"\d\w?\W*$", word)  # with its letter unfinished, "3D" would find "3 dogs"
            terms.append(phrase(word) if is_exact else f"{phrase(word)}*")
    return terms[:_MAX_WORDS]


def digest_of(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def index(db: sqlite3.Connection, row: int, text: str) -> None:
    stored = searchable(text)
    original = None if without_gaps(stored) == text else text
    db.execute(
        "INSERT OR REPLACE INTO words (rowid, text, original) VALUES (?, ?, ?)", (row, stored, original)
    )
    db.execute("DELETE FROM entries WHERE row = ?", (row,))
    if row > 0 and text.strip():
        db.execute("INSERT INTO entries VALUES (?, ?)", (row, digest_of(text)))


def index_caption(db: sqlite3.Connection, number: int, file_name: str, text: str) -> None:
    """Index a folder job's result, with its file's name as the last line."""
    if text:
        index(db, CAPTIONS + number, f"{text}\n{' '.join(valid_text(file_name).split())}")
    else:
        unindex(db, [CAPTIONS + number])


def unindex(db: sqlite3.Connection, rows: list[int]) -> None:
    for statement in ("DELETE FROM words WHERE rowid = ?", "DELETE FROM entries WHERE row = ?"):
        db.executemany(statement, [(row,) for row in rows])


def text_of(db: sqlite3.Connection, row: int) -> str:
    query = "SELECT CAST(coalesce(original, text) AS TEXT) FROM words WHERE rowid = ?"
    found = db.execute(query, (row,)).fetchone()
    return without_gaps(found[0]) if found and found[0] else ""


def digests_in(db: sqlite3.Connection) -> set[int]:
    """Return the hashes of all messages and captions, under which the library keeps their vectors."""
    return {digest for (digest,) in db.execute("SELECT digest FROM entries")}


def snippet_of(text: str, words: str, length: int = 80) -> str:
    text = " ".join(text.split())
    start = max(text.lower().find((words.split() or [""])[0].lower().strip('"“”')) - 12, 0)
    return ("…" if start else "") + text[start : start + length]
