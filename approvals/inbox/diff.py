"""The word-level difference between two values of a field."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Literal, NamedTuple

from agent_runtime.text import WORD

if TYPE_CHECKING:
    from regex import Pattern

Kind = Literal["same", "removed", "added"]
# Where a run of equal words starts before and after, and its length.
_Match = tuple[int, int, int]

# An exact alignment costs the product of the two lengths, so larger texts are split first.
_MOST_PAIRS = 3000 * 3000
_PROBES = 15
# Up to this many equal words between larger changes are taken for coincidence.
_LONGEST_COINCIDENCE = 4


class Segment(NamedTuple):
    kind: Kind
    text: str


def diff(before: str, after: str) -> list[Segment]:
    """Segments in reading order. Without the added ones they spell `before`, and vice versa."""
    if before == after or not before or not after:
        return _segments([(before, after)])
    return _segments(_pairs(before, after))


def _pairs(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Both texts, cut into pieces that correspond."""
    old, new = _split(before), _split(after)
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (old, new))
    old_end = new_end = 0
    for i, j, length in _without_coincidences(_align(*_encode(old, new), 0, 0), old_at, new_at):
        yield before[old_end : old_at[i]], after[new_end : new_at[j]]
        old_end, new_end = old_at[i + length], new_at[j + length]
        old_run, new_run = before[old_at[i] : old_end], after[new_at[j] : new_end]
        if old_run == new_run:
            yield old_run, new_run
            continue
        # The same words with other space between them.
        for old_word, new_word in zip(old[i : i + length], new[j : j + length], strict=True):
            word = old_word.lstrip() if new_word.endswith(old_word.lstrip()) else ""
            yield old_word.removesuffix(word), new_word.removesuffix(word)
            yield word, word
    yield before[old_end:], after[new_end:]


@cache
def _word_pattern() -> "Pattern[str]":
    import regex

    # Each word carries the space before it: as words of their own, spaces would match everywhere.
    return regex.compile(rf"(?V1)\s*+(?:</?[a-zA-Z][^<>]*+>|&#?\w++;|{WORD})|\s++")


def _split(text: str) -> list[str]:
    return _word_pattern().findall(text)


def _encode(old: list[str], new: list[str]) -> tuple[str, str]:
    """One character for each word, so that searching and aligning run in C."""
    numbers: dict[str, int] = {}
    codes = {
        word: chr(numbers.setdefault(word.lstrip(), len(numbers)) % 0x110000)
        for word in dict.fromkeys(chain(old, new))
    }
    return "".join(map(codes.__getitem__, old)), "".join(map(codes.__getitem__, new))


def _align(old: str, new: str, old_start: int, new_start: int) -> list[_Match]:
    from rapidfuzz.distance import LCSseq, Postfix, Prefix

    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    matches = [(old_start, new_start, head)]
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    old_start, new_start = old_start + head, new_start + head
    if len(old) * len(new) <= _MOST_PAIRS or len(old) <= _PROBES:
        blocks = LCSseq.editops(old, new).as_matching_blocks()
        matches += [(old_start + block.a, new_start + block.b, block.size) for block in blocks]
    else:
        i, j = _split_point(old, new)
        matches += _align(old[:i], new[:j], old_start, new_start)
        matches += _align(old[i:], new[j:], old_start + i, new_start + j)
    matches.append((old_start + len(old), new_start + len(new), tail))
    return matches


def _split_point(old: str, new: str) -> tuple[int, int]:
    """A place in each text where both say the same, or else their middles."""
    for length in (24, 8, 4):
        found = []
        for probe in range(1, _PROBES + 1):
            i = len(old) * probe // (_PROBES + 1)
            phrase = old[i : i + length]
            places = [j for j in (new.find(phrase, i), new.rfind(phrase, 0, i + length)) if j >= 0]
            if places:
                found.append((min((j - i for j in places), key=abs), i))
        if found:
            # The median shift, so that one moved paragraph does not drag the rest along.
            shift, i = sorted(found)[len(found) // 2]
            return i, i + shift
    return len(old) // 2, len(new) // 2


def _without_coincidences(
    matches: list[_Match], old_at: list[int], new_at: list[int]
) -> list[_Match]:
    """Drop short matches between changes that are three times as long, in characters."""
    kept = [(0, 0, 0)]
    end = (len(old_at) - 1, len(new_at) - 1, 0)
    for i, j, length in [*(match for match in matches if match[2]), end]:
        last_i, last_j, last_length = kept[-1]
        if last_i + last_length == i and last_j + last_length == j:
            kept[-1] = (last_i, last_j, last_length + length)
            continue
        while len(kept) > 1 and kept[-1][2] <= _LONGEST_COINCIDENCE:
            (first_i, first_j, first_length), (last_i, last_j, last_length) = kept[-2:]
            old_same = old_at[last_i + last_length] - old_at[last_i]
            new_same = new_at[last_j + last_length] - new_at[last_j]
            removed = old_at[i] - old_at[first_i + first_length] - old_same
            added = new_at[j] - new_at[first_j + first_length] - new_same
            if not removed or not added or max(removed, added) + 1 < 3 * old_same:
                break
            kept.pop()
        kept.append((i, j, length))
    return kept


def _segments(pairs: Iterable[tuple[str, str]]) -> list[Segment]:
    segments = []
    same = removed = added = ""
    for old, new in pairs:
        if old != new:
            removed += old
            added += new
        elif old:
            if removed != added:
                segments += _change(same, removed, added)
                same = removed = ""
            same += removed + old
            removed = added = ""
    return segments + _change(same, removed, added)


def _change(same: str, removed: str, added: str) -> list[Segment]:
    """A change and the text before it, which takes the space that both sides start with."""
    space = removed[: len(removed) - len(removed.lstrip())]
    if space and added.startswith(space):
        same, removed, added = same + space, removed[len(space) :], added[len(space) :]
    segments = []
    if same:
        segments.append(Segment("same", same))
    if removed:
        segments.append(Segment("removed", removed))
    if added:
        segments.append(Segment("added", added))
    return segments
