"""What counts as a word, in scripts with and without spaces."""

_UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u30fc\uff70"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"

# For the `regex` package in version 1 mode: a run of letters and digits, or else one character
# as a reader sees it, with its accents, skin tone or joined emoji. Flags are paired up front,
# since \X would count back through a whole row of them each time.
WORD = rf"{_LETTER}[{_LETTER}\p{{M}}]*+|[\U0001f1e6-\U0001f1ff]{{1,2}}|\X"
