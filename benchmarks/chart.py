"""A grouped bar chart as SVG."""

from html import escape

_COLOURS = ("#1f6feb", "#8c959f", "#bf8700")
_WIDTH, _LABELS, _LONGEST, _BAR = 720, 130, 500, 20


def bar_chart(title, groups):
    """`groups` maps each caption to its bars, a mapping of name to value."""
    largest = max(value for bars in groups.values() for value in bars.values())
    parts = [f'<text x="16" y="28" font-size="16" font-weight="bold">{escape(title)}</text>']
    y = 36
    for caption, bars in groups.items():
        y += 24
        parts.append(f'<text x="16" y="{y}" font-weight="bold">{escape(caption)}</text>')
        y += 8
        for (name, value), colour in zip(bars.items(), _COLOURS, strict=False):
            length = round(value / largest * _LONGEST)
            parts += [
                f'<text x="{_LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABELS}" y="{y}" width="{length}" height="{_BAR - 3}" fill="{colour}"/>',
                f'<text x="{_LABELS + length + 6}" y="{y + 14}">{value:,.0f}</text>',
            ]
            y += _BAR
    size = f'width="{_WIDTH}" height="{y + 16}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
