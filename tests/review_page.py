"""A live review in its own process, and its page as a person works it."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

ENTER, SHIFT, ESCAPE, SPACE, DELETE = "\ue007", "\ue008", "\ue00c", " ", "\ue017"
PAGE_DOWN, LEFT, RIGHT, DOWN = "\ue00f", "\ue012", "\ue014", "\ue015"

fetch = build_opener(ProxyHandler({})).open


def until(condition, seconds=60):
    for _ in range(seconds * 50):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("waited in vain")


class Calls:
    """The calls that the page makes."""

    def __init__(self, call):
        self.call = call

    def answer(self, rows, label, **flags):
        rows = rows if isinstance(rows, list) else [rows]
        return self.call("answer", answers=[{"rows": rows, "label": label, **flags}])

    def rows(self, kind, of=None):
        groups = self.call("gallery", kind=kind, of=of)["groups"]
        return [row for group in groups for card in group for row in card]

    def card(self, row, **request):
        return self.call("cards", rows=[row], **request)["cards"][0]


class Server(Calls):
    def __init__(self, address, process=None):
        self.address, self.process = address, process

    def call(self, name, **request):
        body, headers = json.dumps(request).encode(), {"Content-Type": "application/json"}
        with fetch(Request(self.address + name, body, headers)) as response:
            return json.load(response)


@contextmanager
def command(*arguments, **options):
    """Run `nearclass review` as a user would."""
    line = [sys.executable, "-m", "nearclass", "review", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield Server(process.stdout.readline().strip(), process)
        finally:
            process.kill()


@contextmanager
def served(model, images, audit=None):
    """The same server in a thread, which saves starting Python."""
    from werkzeug.serving import WSGIRequestHandler, make_server

    quiet = type("Quiet", (WSGIRequestHandler,), {"log": lambda *_: None})
    app = app_of(model, images, audit)
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=quiet)
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    try:
        yield Server(f"http://127.0.0.1:{server.port}/key/")
    finally:
        server.shutdown()
        server.server_close()


def app_of(model, images, audit=None):
    from nearclass.photos.data import open_data
    from nearclass.photos.reviewing.server import make_app
    from nearclass.photos.reviewing.sitting import Sitting

    return make_app(Sitting(Path(model), open_data(images), audit, False), "key", [])


class Page:
    def __init__(self, browser, address):
        self.browser, self.keystrokes = browser, 0
        browser.execute_script("window.isLeft = true")
        browser.get(address.as_uri() if isinstance(address, Path) else address)
        self.settle()

    def settle(self):
        """Wait until the page has nothing on its way."""
        script = "return !window.isLeft && document.body?.ariaBusy === 'false'"
        until(lambda: self.browser.execute_script(script))

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def click(self, selector, position=0):
        self.all(selector)[position].click()
        self.settle()

    def open(self, title):
        self.click("nav button", self.texts("nav button span").index(title))

    def press(self, keys, shift=False):
        from selenium.webdriver import ActionChains

        for key in keys:
            actions = ActionChains(self.browser, duration=0)
            actions = actions.key_down(SHIFT) if shift else actions
            actions = actions.send_keys(key)
            (actions.key_up(SHIFT) if shift else actions).perform()
            self.keystrokes += 1 + shift
            self.settle()

    def give(self, label):
        """Type a class's digits."""
        self.press(self.texts("#labels kbd")[self.texts("#labels span").index(label)])

    def agree(self, selector):
        self.all(selector)[0].click()
        self.browser.switch_to.alert.accept()
        self.settle()
