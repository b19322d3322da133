from io import BytesIO
from typing import Any

from PIL import Image, ImageDraw

WIDTH, HEIGHT = 160, 90
# Pillow does not smooth edges, so draw at twice the final size and reduce.
SCALE = 10


def draw(shapes: list[list[Any]]) -> bytes:
    """Paint `[kind, colour, x, y, x, y, ...]` shapes, back to front, and return a PNG."""
    picture = Image.new("RGB", (WIDTH * SCALE, HEIGHT * SCALE), "#d5e9f3")
    canvas = ImageDraw.Draw(picture)
    for kind, colour, *coordinates in shapes:
        points = [coordinate * SCALE for coordinate in coordinates]
        if kind == "line":
            canvas.line(points, fill=colour, width=SCALE, joint="curve")
        else:
            getattr(canvas, kind)(points, fill=colour)
    png = BytesIO()
    picture.reduce(2).save(png, "PNG")
    return png.getvalue()
