"""Serving a sitting to the browser of the person who started it, and to nobody else."""

import io
import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from nearclass._checks import Ints, check_integer
from nearclass.core.extras import require
from nearclass.photos.answers import beside
from nearclass.photos.data import say
from nearclass.photos.reviewing.sitting import Sitting

_HOST = "127.0.0.1"
_THUMBNAIL_SIDE = 384
_MOST_CARDS = 500
_MOST_BYTES = 1 << 24
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def serve(
    start: Callable[[], Sitting], port: int, browser: bool, announce: Callable[[str], None]
) -> None:
    """Listen first, so that a port in use is reported before the features are extracted."""
    waitress, _ = (require(module, "decoders") for module in ("waitress", "flask"))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a screenful always queues
    with socket.create_server((_HOST, check_integer(port, "port", 0))) as listener:
        key, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        app = make_app(sitting := start(), key, [ticket] if browser else [])
        server = waitress.create_server(app, sockets=[listener], max_request_body_size=_MOST_BYTES)
        address = f"http://{_HOST}:{listener.getsockname()[1]}"
        announce(f"{address}/{key}/")
        table = beside(sitting.path, "answers.csv").name
        say(f"Each answer is saved at once, in {table} and the model. Ctrl-C stops")
        if browser:  # other users can read a browser's command line, so this works only once
            opening = (f"{address}/{ticket}/",)
            threading.Thread(target=webbrowser.open, args=opening, daemon=True).start()
        with closing(server):
            server.run()  # until it is interrupted


def make_app(sitting: Sitting, key: str, tickets: list[str]) -> Any:
    """Every address starts with the key. Pictures go by their rows, so no request names a file."""
    flask = require("flask", "decoders")
    app = flask.Flask(__name__, static_folder=None)
    app.config["TRUSTED_HOSTS"] = [_HOST, "localhost"]  # against DNS rebinding

    @app.before_request
    def check_key() -> Any:
        if error := flask.request.routing_exception:
            flask.abort(403 if error.code != 400 else 400)
        given = flask.request.view_args.pop("key").encode()
        if tickets and secrets.compare_digest(given, tickets[0].encode()):
            tickets.clear()
            return flask.redirect(f"/{key}/")
        return None if secrets.compare_digest(given, key.encode()) else flask.abort(403)

    @app.after_request
    def add_headers(response: Any) -> Any:
        response.headers.update(_HEADERS)
        return response

    @app.get("/<key>/")
    def page() -> str:
        return sitting.collection.page(start="audit" if sitting.audit.is_first else "next")

    @app.get("/<key>/<any(thumbnail, picture):size>/<int:row>")
    def picture(size: str, row: int) -> Any:
        side = _THUMBNAIL_SIDE if size == "thumbnail" else None
        if (image := sitting.picture(row, side)) is None:
            return flask.abort(404)
        image.save(content := io.BytesIO(), "JPEG", quality=85 if side else 95, subsampling=0)
        return flask.Response(content.getvalue(), mimetype="image/jpeg")

    @app.post("/<key>/<any(state, gallery, queue, cards, answer, edit):call>")
    def api(call: str) -> Any:
        request = flask.request.get_json()
        try:
            with sitting.turn():
                return _reply(sitting, call, dict(request))
        except (ValueError, OSError, KeyError, TypeError) as error:
            return {"error": str(error)}, 400

    return app


def _reply(sitting: Sitting, call: str, request: Any) -> dict[str, Any]:
    """The calls that change something reply with the new state."""
    galleries, in_audit, of = sitting.galleries, bool(request.get("inAudit")), request.get("of")
    match call:
        case "gallery" if request["kind"] == "audit":
            return {"groups": [sitting.audit.cards(galleries, check_integer(of or 0, "of", 0))]}
        case "gallery":
            of = _rows(sitting, [of])[0] if request["kind"] == "like" else of
            return {"groups": galleries.gallery(request["kind"], of)}
        case "queue":
            n = min(check_integer(request["n"], "n"), _MOST_CARDS)
            return {"cards": galleries.queue(n, _rows(sitting, request["asked"][-_MOST_CARDS:]))}
        case "cards":
            return {"cards": galleries.describe(_rows(sitting, request["rows"]), in_audit)}
        case "answer":
            for one in request["answers"]:
                label = None if one["label"] is None else str(one["label"])
                flags = bool(one.get("isAudit")), bool(one.get("isNew"))
                sitting.answer(_rows(sitting, one["rows"]), label, *flags)
            sitting.commit()
        case "edit":
            rename, drop, add = (request.get(edit, []) for edit in ("rename", "drop", "add"))
            sitting.edit(dict(rename), drop, add, teach=bool(request.get("teachAudit")))
            sitting.commit()
    audit = sitting.audit.summary(sitting.galleries, with_certificate=in_audit)
    return sitting.galleries.overview() | {"audit": audit}


def _rows(sitting: Sitting, rows: Any) -> Ints:
    if not all(type(row) is int and 0 <= row < len(sitting.collection.items) for row in rows):
        raise ValueError("there is no such item")
    return np.array(rows, dtype=np.int64)
