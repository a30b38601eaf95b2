"""The bar chart of the dedup suite, as SVG."""

from html import escape

from tools.benchmark.results import Results

_WIDTH, _LEFT, _LONGEST_BAR, _LINE = 640, 100, 400, 26


def svg(results: Results, cases: list[str]) -> str:
    marks, y = [], 0
    for case in cases:
        rows = (row for key, row in results.rows.items() if key[0] == case and "seconds" in row["figures"])
        bars = sorted((row["figures"]["seconds"], row["contender"], row["figures"]["input MB"]) for row in rows)
        if not bars:
            continue
        y += _LINE + 4
        title = f"Seconds to dedup {escape(case)} ({bars[0][2]:,.0f} MB), file to file; shorter is better"
        marks.append(f'<text x="14" y="{y}" font-weight="bold">{title}</text>')
        for seconds, contender, _ in bars:
            y += _LINE
            length = _LONGEST_BAR * seconds / bars[-1][0]
            colour, answers = ("#0969da", "exact") if contender == "lshdb" else ("#8c959f", "estimated")
            marks += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{contender}</text>',
                f'<rect x="{_LEFT}" y="{y - 14}" width="{length:.1f}" height="18" rx="2" fill="{colour}"/>',
                f'<text x="{_LEFT + length + 6:.1f}" y="{y}">{seconds:.1f} s, {answers}</text>',
            ]
    size = f'width="{_WIDTH}" height="{y + 18}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([start, f'<rect {size} rx="6" fill="#fff"/>', *marks, "</svg>\n"])
