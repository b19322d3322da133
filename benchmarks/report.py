import time


def table(heading, header, rows):
    """Print a Markdown table."""
    print(f"\n### {heading}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


def cell(value):
    return f"{value:,.1f}" if isinstance(value, float) else str(value)


def timed(work, *arguments, **options):
    """The result of the call, and its milliseconds on the clock."""
    started = time.perf_counter()
    result = work(*arguments, **options)
    return result, (time.perf_counter() - started) * 1000
