"""Splits pasted text into entries. It is a list of ids, or rows copied from a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

_SEPARATORS = r"\s,;，；、\ufeff\u200b-\u200f\u202a-\u202e\u2060"
QUOTES = "\"'`“”„‘’«»"
_OPENING, _CLOSING = "([{<", ")]}>"
_STOPS = ".。"
_PUNCTUATION = re.escape(QUOTES + _OPENING + _CLOSING + _STOPS)
_ENTRY = re.compile(rf"[{_PUNCTUATION}]{{0,4}}[^{_SEPARATORS}{_PUNCTUATION}][^{_SEPARATORS}]*")
_LAST_WORD = re.compile(rf"[{_SEPARATORS}][^{_SEPARATORS}]*\Z")
_FIRST_WORD = re.compile(r"(\S+)[^\r\n]*")
_NUMBERED_LINE = re.compile(r"^ {0,8}(\d{1,5})[.)][ \t]{1,8}(?=\S)", re.MULTILINE)

_ID_HEADINGS = {"id", "pk"}
_SAMPLED_ROWS = 20
_SAMPLED_CHARACTERS = 100_000

IsId = Callable[[str], bool]
# The filled cells of a row, by column.
_Cells = dict[int, str]


def bare(entry: str) -> str:
    """The entry without the brackets, quotes and full stop around it."""
    return entry.strip().lstrip(QUOTES + _OPENING).rstrip(QUOTES + _CLOSING + _STOPS)


def shorten(text: str, length: int, longest_id: int) -> str:
    """Never inside an id, since its start would be another record's id."""
    if len(text) <= length:
        return text
    last_word = _LAST_WORD.search(text, max(length - longest_id, 0), length + 1)
    return text[: last_word.start() if last_word else length]


def split(text: str, is_id: IsId) -> tuple[Iterator[str], int | None]:
    """The entries, and the number of their column if the text is a table."""
    text = _without_numbering(text.lstrip("\ufeff"), is_id)
    for delimiter in "\t;,":
        if table := _Table.detect(text, delimiter, is_id):
            return table.entries(), table.column + 1
    if _are_spaced_rows(text, is_id):
        return (line[1] for line in _FIRST_WORD.finditer(text)), 1
    return _words(text), None


def _words(text: str) -> Iterator[str]:
    return (match[0] for match in _ENTRY.finditer(text))


def _without_numbering(text: str, is_id: IsId) -> str:
    """In "1. 22" and "2. 23", the ids are 22 and 23."""
    lines = list(islice(_NUMBERED_LINE.finditer(text), _SAMPLED_ROWS))
    is_numbered = len(lines) > 1 and all(
        int(line[1]) == number and (word := _ENTRY.match(text, line.end())) and is_id(word[0])
        for number, line in enumerate(lines, 1)
    )
    return _NUMBERED_LINE.sub("", text) if is_numbered else text


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The rows that are not empty. A quoted cell can hold several lines."""
    lines = io.StringIO(text, newline=None)
    while (start := lines.tell()) < len(text) and (line := lines.readline()):
        cells = line.split(delimiter)
        if '"' in line:
            lines.seek(start)
            try:
                cells = next(csv.reader(lines, delimiter=delimiter, strict=True))
            except csv.Error:  # The quote is part of the text, and must swallow no row.
                lines.seek(start + len(line))
        if any(cells := [cell.strip() for cell in cells]):
            yield cells


@dataclass(frozen=True, slots=True)
class _Table:
    text: str
    delimiter: str
    column: int

    @classmethod
    def detect(cls, text: str, delimiter: str, is_id: IsId) -> Self | None:
        rows = islice(_rows(text[:_SAMPLED_CHARACTERS], delimiter), _SAMPLED_ROWS)
        cells = ({n: cell for n, cell in enumerate(row) if _ENTRY.search(cell)} for row in rows)
        filled = list(filter(None, cells))
        wide = [row for row in filled if len(row) > 1]
        if len(wide) > 1:
            headings = (n for row in wide for n, cell in row.items() if _is_heading(cell))
            if (column := next(headings, None)) is not None:
                return cls(text, delimiter, column)

        is_table = _are_tabbed_rows if delimiter == "\t" else _are_csv_rows
        if not (wide and is_table(filled, wide, is_id)):
            return None
        # Empty columns on the left do not count.
        return cls(text, delimiter, min(map(min, wide)))

    def entries(self) -> Iterator[str]:
        for row in _rows(self.text, self.delimiter):
            # A row without an id is given whole, so that it can be named.
            yield "".join(row[self.column : self.column + 1]) or f"… {' '.join(filter(None, row))}"


def _is_heading(cell: str) -> bool:
    return bare(cell).lower() in _ID_HEADINGS


def _are_tabbed_rows(rows: list[_Cells], wide: list[_Cells], is_id: IsId) -> bool:
    """Nobody types tabs, so most lines having them is enough. One line of ids is still a list."""
    if len(rows) == 1:
        cells = list(rows[0].values())
        return is_id(cells[0]) and not all(map(is_id, _words(" ".join(cells))))
    return len(wide) * 2 > len(rows)


def _are_spaced_rows(text: str, is_id: IsId) -> bool:
    """Lines such as "22 Top 10 tips". Lines of nothing but ids are a list."""
    lines = list(islice(_FIRST_WORD.finditer(text[:_SAMPLED_CHARACTERS]), _SAMPLED_ROWS))
    if len(lines) < 2 or not all(is_id(line[1]) or _is_heading(line[1]) for line in lines):
        return False
    wide = [words for line in lines if len(words := list(_words(line[0]))) > 1]
    with_text = sum(not all(map(is_id, words[1:])) for words in wide)
    return with_text > 0 and with_text * 2 >= len(wide)


def _are_csv_rows(rows: list[_Cells], wide: list[_Cells], is_id: IsId) -> bool:
    """Lists have commas too. What marks a table is text beside most ids."""

    def starts_with_id(cell: str) -> bool:
        return is_id(next(_words(cell), ""))

    led_by_id = sum(starts_with_id(row[min(row)]) for row in rows)
    records = [row for row in wide if is_id(row[min(row)])]
    with_text = sum(not all(map(starts_with_id, row.values())) for row in records)
    return with_text > 1 and with_text * 2 > led_by_id
