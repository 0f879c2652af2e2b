"""Draws times as an SVG bar chart. Each model has its own scale, and a bar too long for it is cut."""

COLOURS = ["#0b6e4f", "#6cc3a0", "#e07b39", "#7a8699", "#b3bac5"]
LEFT, WIDTH, ROW = 270, 420, 17
# The scale reaches this many times a model's fastest time.
REACH = 12


def draw(times: dict[str, dict[str, float]], runners: list[str]) -> str:
    shapes, top = ['<text x="10" y="20" font-weight="bold">Milliseconds, host input to host output</text>'], 36
    for model, row in times.items():
        shapes.append(f'<text x="10" y="{top + 12}" font-weight="bold">{model}</text>')
        for runner, time in row.items():
            length = WIDTH * time / (REACH * min(row.values()))
            end, colour = LEFT + min(length, WIDTH), COLOURS[runners.index(runner)]
            shapes += [
                f'<text x="{LEFT - 6}" y="{top + 12}" text-anchor="end">{runner}</text>',
                f'<rect x="{LEFT}" y="{top}" width="{end - LEFT:.0f}" height="{ROW - 3}" fill="{colour}"/>',
                f'<text x="{end + 5:.0f}" y="{top + 12}">{"&#8230; " * (length > WIDTH)}{time:.3g}</text>',
            ]
            top += ROW
        top += 12
    size = f'width="{LEFT + WIDTH + 70}" height="{top}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
