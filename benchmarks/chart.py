"""The bar chart on the performance page."""

from html import escape

LABELS, BARS, ROW, TOP = 330, 370, 26, 44


def bar_chart(title, values, highlight):
    scale = BARS / max(values.values())
    width, height = LABELS + BARS + 60, TOP + ROW * len(values) + 12
    parts = [f'<text x="12" y="26" font-weight="bold">{escape(title)}</text>']
    for row, (label, value) in enumerate(sorted(values.items(), key=lambda pair: pair[1])):
        y, length = TOP + row * ROW, round(value * scale)
        colour = "#0c4b33" if label.startswith(highlight) else "#9aa7b0"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="18" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6}" y="{y + 14}">{value:.1f}</text>',
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
        f'font-family="sans-serif" font-size="13" fill="#222"><title>{escape(title)}</title>\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
