"""A scorecard as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import Ints
from nearclass._extras import require
from nearclass.evaluation.scorecard import HEADLINES, Scorecard
from nearclass.io.images import read_image

_MAX_GRID_CLASSES = 31  # more than this, and the confusion matrix is a picture
_MAX_MISTAKES = 25
_THUMBNAIL_SIDE = 200
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 60rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem }
p, small { color: #556070 } .warning { background: #fdeee3; color: #8a3a00; padding: .6rem }
.tiles, .mistakes { display: grid; gap: .8rem;
                    grid-template-columns: repeat(auto-fill, minmax(11rem, 1fr)) }
.tiles div { background: #f2f5f9; border-radius: 6px; padding: .6rem .8rem }
.tiles b { display: block; font-size: 1.6rem }
.scroll { overflow: auto; max-height: 56rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .2rem .6rem; text-align: right } th { font-weight: 500 }
tbody th, thead th:first-child { text-align: left } thead th { color: #556070 }
.bar { width: min(18rem, 25vw); background: #e6ebf2 }
.bar div { height: .7rem; background: #0072b2 }
.grid td { text-align: center; min-width: 1.3rem; padding: .3rem; border: 1px solid #e6ebf2 }
.grid thead th { vertical-align: bottom; text-align: center; padding: .3rem 0 }
.grid thead span { writing-mode: vertical-rl; transform: rotate(180deg) }
.heat { width: min(100%, 40rem); image-rendering: pixelated; border: 1px solid #c5cedb }
figure { margin: 0 } figure small { display: block }
figure img { width: 100%; aspect-ratio: 1; object-fit: contain; background: #f2f5f9 }
"""


def report_page(card: Scorecard, title: str, images: Sequence[Path] | None) -> str:
    """Return the page. `images` are the files of the card's items, if they are images."""
    scores = card.scores()
    sections = [
        f"<h1>{escape(title)}</h1>",
        f"<p>{type(card.classifier).__name__}, {len(card.items):,} labelled items</p>",
        _headlines(scores),
        _adaptation(card),
        _by_class(card, scores),
        _confusion(card),
        _mistakes(card, images),
        _skipped(card),
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(sections)
        + "\n</body></html>\n"
    )


def _headlines(scores: dict[str, Any]) -> str:
    before = scores["before_adapting"]
    tiles = [
        f"<div>{title}<b>{scores[key]:.1%}</b>"
        + (f"<small>{before[key]:.1%} before</small>" if before else "")
        + "</div>"
        for key, title in HEADLINES.items()
        if key in scores
    ]
    return f'<div class="tiles">{"".join(tiles)}</div>'


def _adaptation(card: Scorecard) -> str:
    heading = "<h2>Before and after adapting</h2>"
    if card.before_adapting is None:
        return f"{heading}<p>This model has not been adapted.</p>"
    was_right = card.before_adapting.argmax(axis=1) == card.codes
    is_right = card.probabilities.argmax(axis=1) == card.codes
    check = card.classifier.check_
    style = ' class="warning"' if check.probably_hurt else ""
    return (
        f"{heading}<p>Adapting put {np.sum(is_right & ~was_right):,} of these items right and "
        f"{np.sum(was_right & ~is_right):,} wrong.</p>"
        f"<p{style}>Judged without labels, on the batch adapted to: {escape(str(check))}.</p>"
    )


def _by_class(card: Scorecard, scores: dict[str, Any]) -> str:
    before = scores["before_adapting"]
    counts = dict(zip(card.names, np.bincount(card.codes), strict=False))
    is_seen = getattr(card.classifier, "seen_", [True] * len(card.names))
    unseen = {name for name, seen in zip(card.names, is_seen, strict=True) if not seen}
    rows = [
        f"<th>{escape(name)}{' <small>unseen</small>' * (name in unseen)}</th>"
        f"<td>{counts[name]:,}</td>"
        + (f"<td>{before['per_class'][name]:.1%}</td>" if before else "")
        + f"<td>{share:.1%}</td>"
        f'<td><div class="bar"><div style="width:{share:.1%}"></div></div></td>'
        for name, share in sorted(scores["per_class"].items(), key=lambda entry: entry[1])
    ]
    header = ["Class", "Items", *(["Before", "Adapted"] if before else ["Accuracy"]), ""]
    return "<h2>Accuracy by class</h2><p>The weakest first.</p>" + _table(header, rows)


def _confusion(card: Scorecard) -> str:
    counts = card.confusion()
    used = np.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
    counts, names = counts[np.ix_(used, used)], [escape(card.names[code]) for code in used]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    hues = np.where(np.eye(len(used), dtype=bool)[..., None], (0, 114, 178), (213, 94, 0))
    colours = (255 + (hues - 255) * np.sqrt(shares)[..., None]).astype(np.uint8)
    heading = "<h2>Confusion matrix</h2><p>Rows are true classes, and columns predictions.</p>"
    if len(used) > _MAX_GRID_CLASSES:
        picture = _data_url(require("PIL.Image", "plot").fromarray(colours), "PNG")
        image = f'<img class="heat" alt="Confusion matrix" src="{picture}">'
        return heading + image + _commonest_confusions(counts, names)
    rows = [
        f"<th>{name}</th>"
        + "".join(
            f'<td style="background:#{bytes(colour).hex()};'
            f'color:{"#fff" if share > 0.6 else "#000"}">{count or ""}</td>'
            for count, share, colour in zip(*cells, strict=True)
        )
        for name, *cells in zip(names, counts, shares, colours, strict=True)
    ]
    return heading + _table(["", *(f"<span>{name}</span>" for name in names)], rows, "grid")


def _commonest_confusions(counts: Ints, names: list[str]) -> str:
    wrong = counts - np.diag(counts.diagonal())
    order = np.argsort(-wrong, axis=None, kind="stable")[: min(10, np.count_nonzero(wrong))]
    rows = [
        f"<th>{names[true]}</th><td>{names[predicted]}</td><td>{wrong[true, predicted]}</td>"
        for true, predicted in zip(*np.unravel_index(order, wrong.shape), strict=True)
    ]
    return _table(["True class", "Most often taken for", "Items"], rows)


def _mistakes(card: Scorecard, images: Sequence[Path] | None) -> str:
    wrong = card.worst_mistakes()
    figures = []
    for position in wrong[:_MAX_MISTAKES]:
        probabilities = card.probabilities[position]
        figures.append(
            f"<figure>{_thumbnail(images[position]) if images else ''}<figcaption>"
            f"{escape(card.names[card.codes[position]])}, taken for "
            f"<b>{escape(card.names[probabilities.argmax()])}</b> ({probabilities.max():.0%})"
            f"<small>{escape(card.items[position])}</small></figcaption></figure>"
        )
    note = f"{len(figures)} of {len(wrong):,}, the most confident first." if figures else "None."
    return f'<h2>Worst mistakes</h2><p>{note}</p><div class="mistakes">{"".join(figures)}</div>'


def _skipped(card: Scorecard) -> str:
    rows = [f"<th>{escape(item)}</th><td>{escape(why)}</td>" for item, why in card.skipped.items()]
    return "<h2>Not scored</h2>" + _table(["Image", "Reason"], rows) if rows else ""


def _table(header: Iterable[str], rows: Iterable[str], style: str = "") -> str:
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(f"<tr>{row}</tr>\n" for row in rows)
    return (
        f'<div class="scroll"><table class="{style}"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _thumbnail(path: Path) -> str:
    image = read_image(path, min_side=_THUMBNAIL_SIDE)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return f'<img alt="" src="{_data_url(image, "JPEG")}">'


def _data_url(image: Any, kind: str) -> str:
    content = io.BytesIO()
    image.save(content, kind)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
