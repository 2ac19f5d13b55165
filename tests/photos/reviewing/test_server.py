"""The command itself, and whom and what its server refuses."""

import io
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import nearclass as nc
from review_page import app_of, command, until
from toy_reviews import Job, table


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A review that has opened a browser, which only notes the address."""
    pytest.importorskip("waitress")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("running"))
        Job()
    (browser := folder / "browser").write_text('#!/bin/sh\necho "$1" > part; mv part opened\n')
    browser.chmod(0o700)
    (folder / "secret.png").write_bytes((folder / "photos/0000.png").read_bytes())
    with command(
        "model.npz", "photos.npz", cwd=folder, env=os.environ | {"BROWSER": str(browser)}
    ) as server:
        server.folder, server.parts = folder, urlsplit(server.address)
        yield server
        server.process.terminate()
        assert server.process.wait(30) == 0


def ask(server, path, method="GET", body=None, **headers):
    connection = HTTPConnection(server.parts.netloc)
    try:
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


def test_the_server_refuses_all_but_its_own_page(running):
    key, answer = running.parts.path, '{"answers": [{"rows": [0], "label": "wood"}]}'
    assert (running.parts.hostname, len(key) > 30) == ("127.0.0.1", True)
    status, page, headers = ask(running, key)
    assert (status, headers["Referrer-Policy"], b"Review of" in page) == (200, "no-referrer", True)

    for wrong in ("/", "//", key[:-2] + "/", f"/{key[1:-1]}x/", "/%C3%A9/"):
        for path in ("", "thumbnail/0", "picture/0"):
            assert ask(running, wrong + path)[0] == 403
        assert ask(running, wrong + "answer", "POST", answer)[0] == 403

    port = running.parts.port
    assert ask(running, key, Host=f"localhost:{port}")[0] == 200
    for host in ("other.invalid", f"other.invalid:{port}", f"localhost.other.invalid:{port}"):
        assert ask(running, key, Host=host)[0] == ask(running, "/", Host=host)[0] == 400
        assert ask(running, key + "answer", "POST", answer, Host=host)[0] == 400
    assert not (running.folder / "model.answers.csv").exists()

    assert ask(running, key + "picture/149")[0] == 200
    outside = ("../secret.png", "..%2Fsecret.png", running.folder / "secret.png", "../model.npz")
    for path in (*outside, "0000.png", "-1", "150"):
        for start in ("", "picture/", "thumbnail/", "static/"):
            assert ask(running, f"{key}{start}{path}")[0] in (403, 404)

    # The browser's command line, which others can read, is of use only once.
    until((opened := running.folder / "opened").exists)
    ticket = urlsplit(opened.read_text().strip()).path
    status, _, headers = ask(running, ticket)
    assert (ticket != key, status, headers["Location"]) == (True, 302, key)
    assert ask(running, ticket)[0] == 403


def test_it_listens_on_loopback_alone_and_says_if_the_port_is_taken(job, cli, monkeypatch):
    waitress, addresses = pytest.importorskip("waitress.server"), []
    monkeypatch.setattr(
        waitress.BaseWSGIServer, "run", lambda server: addresses.append(server.socket.getsockname())
    )
    printed = cli("review model.npz photos.npz --no-browser").out
    assert printed.startswith("http://{}:{}/".format(*addresses[0]))
    assert addresses[0][0] == "127.0.0.1"
    assert urlsplit(cli("review model.npz photos.npz --no-browser").out).path not in printed
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in cli(f"review model.npz photos.npz --port {port}", code=1).err


def test_pictures_are_whole_or_small_and_never_the_file_itself(job):
    pillow, client = (
        pytest.importorskip("PIL.Image"),
        app_of("model.npz", "photos.npz").test_client(),
    )
    for size, expected in (("picture", (600, 400)), ("thumbnail", (384, 256))):
        assert pillow.open(io.BytesIO(client.get(f"/key/{size}/0").data)).size == expected
    Path("photos/0001.png").write_text("a secret")
    Path("photos/0002.png").write_bytes(Path("photos/0000.png").read_bytes())
    assert [client.get(f"/key/picture/{row}").status_code for row in (1, 2)] == [404, 404]


@pytest.mark.parametrize(
    "answer",
    [{"rows": [-1]}, {"rows": [150]}, {"rows": [0.5]}, {"rows": 0}, {"label": "no such class"}],
)
def test_a_bad_answer_takes_its_companions_along(job, answer):
    page, good = job.sit(), {"rows": [1], "label": "wood"}
    with pytest.raises(ValueError, match=r"no such|not iterable"):
        page.call("answer", answers=[good, good | answer])
    page.answer(2, "glass")
    assert job.taught() == {2: "glass"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_amid_two_tabs_and_an_update_loses_nothing_that_was_done(job):
    pytest.importorskip("waitress")
    done = {}
    Path("few.csv").write_text("item,label\n0149.png,glass\n")
    update = "-m nearclass update model.npz photos.npz --labels few.csv -o model.npz"

    def tab(rows):
        with pytest.raises((OSError, HTTPException)):  # noqa: PT012 (the kill)
            for n in range(100_000):
                row, label = rows[n % len(rows)], job.y[25 * (n % 6)]
                done.pop(row, None)
                server.answer(row, label)
                done[row] = label

    with (
        subprocess.Popen([sys.executable, *update.split()]) as beside,
        command("model.npz", "photos.npz", "--no-browser") as server,
        ThreadPoolExecutor() as tabs,
    ):
        both = [tabs.submit(tab, range(start, start + 13)) for start in (0, 70)]
        until(lambda: beside.poll() == 0 and len(done) >= 20)
        server.process.kill()
        for one in both:
            one.result()
    done[149] = "glass"
    assert job.taught().items() >= done.items()
    assert all(table()[job.items[row]] == (label, "no") for row, label in done.items())
    page = job.sit()
    assert {row: page.card(row)["answer"] for row in done} == done
    assert nc.load("model.npz").predict(job.X[[*done]]).tolist() == [*done.values()]


def test_an_audit_keeps_the_record_of_a_sample_that_was_drawn_meanwhile(job, cli):
    page = job.sit(5)
    drawn = cli("suggest model.npz photos.npz -n 70 --random").column("item")
    job.audit(5, page)
    skipping = {item: job.y[job.items.index(item)] for item in drawn[::2]}
    with pytest.raises(ValueError, match="skipping items"):
        nc.photos.count("model.npz", "photos.npz", labels=skipping)
