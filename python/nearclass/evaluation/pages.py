"""HTML pages from templates, and the pictures on them."""

import base64
import io
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from tqdm.auto import tqdm

from nearclass.core.parallel import parallel_map
from nearclass.features.scale import Scale, on_scale
from nearclass.io.images import UnusableImageError, read_file, read_image

_LARGEST_SIDE, _LEAST_SIDE = 256, 64
_THUMBNAIL_PIXELS = 20_000 * 112**2  # in all, which makes a page of about 40 MB


def render(template: str, package: str = __package__, /, **values: Any) -> str:
    """Fill in one of a package's templates. Every value is escaped, so none becomes markup."""
    templates = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["percent"] = lambda share, digits=1: f"{share:.{digits}%}"
    templates.filters["thousands"] = "{:,}".format
    return templates.get_template(template).render(values)


def picture_of(source: Path | bytes, scale: Scale | None, side: int | None) -> Any:
    """Return an image as a viewer shows it, within any `side`, or None if it is unusable."""
    try:
        image = read_image(on_scale(source, scale), min_side=side)
    except UnusableImageError:
        return None
    if side:
        image.thumbnail((side, side))
    return image


def thumbnail_urls(
    paths: Sequence[Path], scale: Scale | None, progress: bool = False
) -> list[str | None]:
    """Return small pictures, the smaller the more there are. An unusable image has None."""
    side = max(min(math.isqrt(_THUMBNAIL_PIXELS // max(len(paths), 1)), _LARGEST_SIDE), _LEAST_SIDE)
    # Workers are sent the files' bytes, so they need not share a disk with this process.
    contents = map(_content, paths)
    urls = parallel_map(_thumbnail_url, (side, scale), contents)
    return list(tqdm(urls, "thumbnails", len(paths), disable=not progress))


def _content(path: Path) -> bytes:
    with suppress(UnusableImageError):
        return read_file(path)
    return b""


def _thumbnail_url(form: tuple[int, Scale | None], content: bytes) -> str | None:
    side, scale = form
    image = picture_of(content, scale, side)
    return image and data_url(image, "WEBP", quality=65, method=2)


def data_url(image: Any, kind: str, **options: Any) -> str:
    content = io.BytesIO()
    image.save(content, kind, **options)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
