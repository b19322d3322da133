"""The card's diff on 100 kB, in the shapes that are hardest for it."""

import random
from statistics import median

from approvals.inbox.diff import diff
from benchmarks import work
from benchmarks.report import table, timed

SIZE = 100_000


def main():
    prose, chance = work.body(1, SIZE), random.Random(1)
    chinese = "".join(chr(chance.randrange(0x4E00, 0x5600)) for _ in range(SIZE // 3))
    shapes = {
        "One word replaced throughout": (prose, prose.replace("tomato", "pepper")),
        "Rewritten": (prose, work.body(2, SIZE)),
        "Repetitive": ("a b " * (SIZE // 4), "b b a " * (SIZE // 6)),
        "Without spaces": (chinese, chinese[::-1]),
    }
    rows = [
        [name, median(timed(diff, *pair)[1] for _ in range(5))] for name, pair in shapes.items()
    ]
    table("Diff of 100 kB", ["Shape", "ms"], rows)


main()
