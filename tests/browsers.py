"""Opens pages in headless Chromium and Firefox.

A test module takes the fixtures with `from browsers import *`, and sets `pytestmark = pytest.mark.browser`.
A test that asks for `visit` then runs once in each browser. It fails if its page logs a warning or an error,
raises, or makes a request beyond its own origin.

Firefox is a stock one, driven over WebDriver BiDi. That needs `playwright<1.65`: later releases open a page
with `emulation.setMediaFeaturesOverride`, which Firefox 157 lacks. `emulate_media` works in Chromium only.
"""

import shutil
import time
from urllib.parse import urlsplit

import pytest

__all__ = ["Fingers", "browser", "drawn", "until", "visit"]

_PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox", "firefox-esr")}
_QUIET_CHROMIUM = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
_QUIET_FIREFOX = {  # what Playwright's own profile leaves on
    "network.dns.disabled": True,  # so only an address, such as 127.0.0.1, can be reached
    "network.captive-portal-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "dom.ipc.processPrelaunch.enabled": False,
    "general.smoothScroll": False,
    "browser.sessionhistory.max_total_viewers": 0,  # `go_back` waits for a load, so keep no page alive
}
_OPTIONS = {
    "chromium": {"args": _QUIET_CHROMIUM.split()},
    "firefox": {"channel": "moz-firefox", "firefox_user_prefs": _QUIET_FIREFOX},
}


@pytest.fixture(scope="module", params=_PROGRAMS)
def browser(request):
    """Only for a module: while Playwright runs, its event loop would be in the way of other tests."""
    playwright = pytest.importorskip("playwright.sync_api", reason="browser tests need playwright")
    if not (path := next(filter(None, map(shutil.which, _PROGRAMS[request.param])), None)):
        pytest.skip(f"browser tests need {request.param} on PATH")
    with playwright.sync_playwright() as driver:
        launched = getattr(driver, request.param).launch(executable_path=path, **_OPTIONS[request.param])
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """`visit(url, width=1280, touch=False)` gives a new page, with no history or storage.

    A test that expects a message takes it out of the list `visit.problems`.
    """
    contexts = []

    def visit(url, width=1280, touch=False, height=800):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, has_touch=touch))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)

        def check(address):
            if not address.startswith(("data:", "blob:", "about:")) and _origin(address) != _origin(url):
                problems.append(f"a request for {address}")

        page.on("console", lambda said: said.type in ("error", "warning") and problems.append(said.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: check(request.url))
        page.on("websocket", lambda socket: check(socket.url))
        page.goto(url)
        return drawn(page)

    problems = visit.problems = []
    yield visit
    for context in contexts:
        context.close()
    assert not problems


def _origin(url):
    """A host and port; a file is an origin of its own."""
    parts = urlsplit(url)
    return parts.netloc or parts.path


def drawn(page):
    """The page, once it has drawn what it was about to."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def until(page, condition):
    """Waits for a JavaScript expression. `wait_for_function` needs `eval`, which the pages forbid."""
    page.evaluate(f"""async () => {{
        for (const end = Date.now() + 30_000; !({condition}); await new Promise(requestAnimationFrame)) {{
            if (Date.now() > end) throw Error("it never came true");
        }}
    }}""")


class Fingers:
    """Touches a page that was opened with `touch=True`. Points are (x, y) in the viewport.

    Chromium gets real touches, so it scrolls and zooms as on a phone. Playwright cannot touch a stock Firefox
    (its `tap` does nothing), so there a script sends the pointer events and the click that a touch causes.
    """

    _SEND = """([type, points]) => points.forEach(([clientX, clientY], finger) => {
        Element.prototype.setPointerCapture = () => {};  // it refuses a made-up pointer
        window.touched ??= [];
        if (type === "pointerdown") touched[finger] = document.elementFromPoint(clientX, clientY);
        if (type === "click") touched[finger].closest("a, button, input, select, [tabindex]")?.focus();
        touched[finger].dispatchEvent(new PointerEvent(type, {
            clientX, clientY, pointerId: 2 + finger, pointerType: "touch", isPrimary: !finger,
            buttons: +["pointerdown", "pointermove"].includes(type),
            bubbles: type !== "pointerleave", cancelable: true,
        }));
    })"""

    def __init__(self, page):
        self.page, self.real = page, page.context.browser.browser_type.name == "chromium"
        self._session = page.context.new_cdp_session(page) if self.real else None

    def tap(self, target):
        """A point, or the middle of a locator."""
        if not isinstance(target, tuple):
            target.scroll_into_view_if_needed()
            box = target.bounding_box()
            target = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        if self.real:
            self.page.touchscreen.tap(*target)
        else:
            self._pretend([target], "pointerdown", "pointerup", "pointerleave", "click")
        drawn(self.page)

    def drag(self, *strokes, steps=4):
        """Each stroke is one finger's start and end. Two that part or meet make a pinch."""
        for step in range(steps + 1):
            points = [
                [a + (b - a) * step / steps for a, b in zip(*stroke, strict=True)] for stroke in strokes
            ]
            self._touch(points, *(("touchMove", "pointermove") if step else ("touchStart", "pointerdown")))
        self._touch([] if self.real else points, "touchEnd", "pointerup", "pointerleave")
        drawn(self.page)

    def _touch(self, points, kind, *events):
        if self.real:
            fingers = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
            # They seem to rest before they lift. Otherwise they fling, and the next tap only stops that.
            when = time.time() - 0.2 * (kind != "touchEnd")
            self._session.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers, "timestamp": when}
            )
        else:
            self._pretend(points, *events)

    def _pretend(self, points, *events):
        for event in events:
            self.page.evaluate(self._SEND, [event, [list(point) for point in points]])
