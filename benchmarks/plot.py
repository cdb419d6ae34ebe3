"""Draw docs/quality.svg from the table in docs/benchmarks.md: python -m benchmarks.plot"""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent / "docs"
_ROW = re.compile(r"(?m)^\|([^|]*)\| ([^|]+) \| [\d.]+ ± [\d.]+ \| ([\d.]+) ± ([\d.]+) \|")


def data_sets():
    found = {}
    for name, system, share, error in _ROW.findall((DOCS / "benchmarks.md").read_text("utf-8")):
        rows = found.setdefault(name.strip() or next(reversed(found)), [])
        rows.append((system.replace("`", ""), float(share), float(error)))
    return found


def draw(found):
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lanemem"})
    figure, panels = pyplot.subplots(1, len(found), figsize=(9, 2.6), sharey=True, layout="constrained")
    for panel, (name, rows) in zip(panels, found.items(), strict=True):
        systems, shares, errors = zip(*reversed(rows), strict=True)
        colours = ["#3b5bdb" if system.startswith("lanemem") else "#adb5bd" for system in systems]
        panel.barh(systems, shares, xerr=errors, color=colours)
        panel.set(title=name, xlim=(0, 1), xlabel="Share of the evidence in the top 15")
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "quality.svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


if __name__ == "__main__":
    draw(data_sets())
