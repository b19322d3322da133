"""The job that every contestant does. It imports nothing, so the peers' environment can read it."""

import random

MODEL = "bench"
INSTRUCTION = "Write a meta description for the page."
DESCRIPTION = (
    "How to sow, water and harvest vegetables on a balcony, with advice on soil, pots and "
    "the varieties that do well in little space."
)
CLOSING_REPLY = "The description has been saved."
BATCH = 20

_VOCABULARY = (
    "the a of to and in with for on water soil seed pot balcony morning shade harvest tomato "
    "leaves roots spring autumn grow keep plant every week small warm light compost frost early"
)


def body(number, size=2048):
    """Prose of `size` bytes, different for each record and the same in each run."""
    chance, words = random.Random(number), _VOCABULARY.split()
    sentences = (" ".join(chance.choices(words, k=12)) for _ in range(size // 40 + 1))
    return " ".join(f"{sentence.capitalize()}." for sentence in sentences)[:size]


def title(number):
    return f"Balcony gardening, part {number}"
