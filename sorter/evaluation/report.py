"""An evaluation as text, and as one web page that needs no other file."""

import base64
import math
from collections.abc import Collection, Iterable
from html import escape

import cv2

from sorter.evaluation.measure import Evaluation, Trial
from sorter.records import Array

LABELS = {
    "right": "Named rightly",
    "wrong_name": "Given a wrong name",
    "turned_away": "Good ones turned away",
    "let_through": "Strangers let through",
}
MOST_IN_MATRIX = 30  # products; with more, the matrix shows only those that had a mistake

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .3rem } p { color: #556; margin: .3rem 0 .8rem }
table { border-collapse: collapse } th, td { padding: .25rem .7rem; border-bottom: 1px solid #dde; text-align: left }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(14rem, 1fr)); gap: 1rem }
.figures div { background: #f1f4f8; border-radius: .5rem; padding: .8rem 1rem }
.figures b { display: block; font-size: 1.7rem }
.matrix { overflow-x: auto } .matrix td { text-align: center; border: 1px solid #dde; padding: .25rem .5rem }
.matrix thead th { writing-mode: vertical-rl; rotate: 180deg; padding: .4rem .2rem; border: 0 }
.right { background: #cdeccf } .away { background: #ffe9b3 } .wrong { background: #f7b3ad; font-weight: bold }
.photos { display: grid; grid-template-columns: repeat(auto-fill, minmax(10.5rem, 1fr)); gap: 1rem }
figure { margin: 0; font-size: 13px; overflow-wrap: anywhere } img { max-width: 100%; display: block }
svg { max-width: 36rem; font-size: 12px }
"""


def text_report(evaluation: Evaluation) -> str:
    lines = [f"{LABELS[key]:24}{rate}" for key, rate in evaluation.headline().items()]
    lines += ["Ranges are 95% confidence intervals.", "", " right wrong  away  product"]
    for product, rates in evaluation.by_product().items():
        lines.append("".join(f"{rate.count:6}" for rate in rates.values()) + f"  {product}")
    by_angle = ", ".join(f"{angle}° {rate.count}/{rate.of}" for angle, rate in evaluation.by_angle.items())
    return "\n".join([*lines, "", f"Right by angle: {by_angle}", *evaluation.notes])


def html_report(evaluation: Evaluation, model_name: str) -> str:
    figures = "".join(
        f"<div>{LABELS[key]}<b>{rate.count} of {rate.of}</b>{str(rate).rpartition(', ')[2]}</div>"
        for key, rate in evaluation.headline().items()
    )
    products = _table(
        ["Product", *list(LABELS.values())[:3]],
        (
            [name, rates["right"], rates["wrong_name"].count, rates["turned_away"].count]
            for name, rates in evaluation.by_product().items()
        ),
    )
    angles = _table(["Angle", LABELS["right"]], ([f"{angle}°", rate] for angle, rate in evaluation.by_angle.items()))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Evaluation of {escape(model_name)}</title><style>{STYLE}</style>
<h1>Evaluation of {escape(model_name)}</h1>
<div class="figures">{figures}</div>
<p>Ranges are 95% confidence intervals. {escape(" ".join(evaluation.notes))}</p>
<h2>The worst photos</h2>
<p>Mistakes first, then the nearest misses. A magenta line goes round what differs from a good carton.</p>
<div class="photos">{"".join(_figure(trial, picture) for trial, picture in evaluation.worst)}</div>
<h2>Confusion matrix</h2><p>A row is what the photos show; a column is what they were called.</p>
<div class="matrix">{_matrix(evaluation)}</div>
<h2>The trade-off</h2>{_curve(evaluation)}
<h2>Each product</h2>{products}
<h2>By angle</h2><p>Photos turned on a grey ground, and not turned back before the network sees them.</p>{angles}
</html>"""


def _table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _kind(truth: str | None, named: str | None) -> str:
    return "right" if named == truth else "wrong" if named else "away"


def _figure(trial: Trial, picture_bgr: Array) -> str:
    jpeg = base64.b64encode(cv2.imencode(".jpg", picture_bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data).decode()
    answer = f"named {trial.named}" if trial.named else f"rejected, {trial.reason}"
    return (
        f'<figure><img alt="" src="data:image/jpeg;base64,{jpeg}"><figcaption>'
        f'<span class="{_kind(trial.truth, trial.named)}">{escape(answer)}</span><br>'
        f"{escape(trial.path.parent.name)}/{escape(trial.path.name)}{'' if trial.truth else ' (untaught)'}"
        "</figcaption></figure>"
    )


def names_in_matrix(pairs: Collection[tuple[str | None, str | None]]) -> list[str]:
    """The products that a confusion matrix of these (truth, name) pairs shows."""
    names = sorted({name for pair in pairs for name in pair if name})
    if len(names) > MOST_IN_MATRIX:
        names = sorted({name for pair in pairs if pair[0] != pair[1] for name in pair if name})
    return names


def _matrix(evaluation: Evaluation) -> str:
    counts = evaluation.confusions()
    names = names_in_matrix(counts)
    head = "".join(f"<th>{escape(name)}</th>" for name in [*names, "(rejected)"])
    rows = []
    for truth in [*names, None] if evaluation.untaught else names:
        cells = "".join(
            f'<td class="{_kind(truth, named)}">{counts[truth, named]}</td>' if counts[truth, named] else "<td></td>"
            for named in [*names, None]
        )
        rows.append(f"<tr><th>{escape(truth or '(untaught)')}</th>{cells}</tr>")
    return f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"


def _curve(evaluation: Evaluation) -> str:
    """Both rates against the threshold. The scale is a square root, which spreads out the small shares that matter."""

    def x(shift: float) -> float:
        return round(50 + (shift + 4) * 30, 1)

    def y(share: float) -> float:
        return round(250 - 230 * math.sqrt(share), 1)

    parts = [
        f'<path d="M50 {y(share)}H530" stroke="#dde"/>'
        f'<text x="44" y="{y(share) + 4}" text-anchor="end">{share:.0%}</text>'
        for share in (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1)
    ]
    parts += [f'<text x="{x(shift)}" y="268" text-anchor="middle">{shift:+}</text>' for shift in range(-4, 13, 2)]
    parts.append(f'<path d="M{x(0)} 20V250" stroke="#556" stroke-dasharray="4"/>')
    parts.append(f'<text x="{x(0)}" y="13" text-anchor="middle">this model</text>')
    parts.append(
        '<text x="290" y="288" text-anchor="middle">Threshold, against this model\'s: stricter to the right</text>'
    )
    points = evaluation.trade_off()
    lines = [(1, "turned_away", "#b26a00"), (2, "let_through", "#c62828")][: 1 + bool(evaluation.untaught)]
    for column, key, colour in lines:
        path = " ".join(f"{x(point[0])},{y(point[column])}" for point in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(f'<text x="180" y="{20 + 16 * column}" fill="{colour}" font-weight="bold">{LABELS[key]}</text>')
    return (
        "<p>A stricter threshold turns more good cartons away and lets fewer strangers through. "
        "<code>sorter train --turn-away</code> moves it.</p>"
        f'<svg viewBox="0 0 550 295" role="img" aria-label="Both rates against the threshold">{"".join(parts)}</svg>'
    )
