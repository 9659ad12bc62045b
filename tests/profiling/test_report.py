"""The HTML report, in headless Chromium. Any console message, or request beyond the file, fails a test."""

import shutil

import pytest
from kit import Health, Position, Velocity
from profiled import heal, move
from schedules import SYSTEMS, random_world

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.profiling import report

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
MARKUP = '</script><img src=x onerror="console.log(1)"><!-- $title & é'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="the report's tests need playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the report's tests need chromium on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=FLAGS.split())
        yield launched
        launched.close()


@pytest.fixture
def show(browser, tmp_path):
    page, problems, path = (
        browser.new_page(viewport={"width": 1280, "height": 900}),
        [],
        tmp_path / "report.html",
    )
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def show(trace, **options):
        if isinstance(trace, str):
            path.write_text(trace, encoding="utf-8")
        else:
            trace.save(path, **options)
        page.goto(path.as_uri())
        return drawn(page)

    yield show
    page.close()
    assert not problems


@pytest.fixture
def crowd(world):
    world.spawn_batch(5000, Position, Velocity)
    world.spawn_batch(70, Health)
    return world


def traced(items, world, spans_per_worker=250_000, **options):
    with ecs.record(spans_per_worker) as trace:
        ecs.Schedule(items).run(world, **{"frames": 20, "workers": 1, "fuse": False, **options})
    return trace


def drawn(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def window(page):
    return drawn(page).evaluate("[timeline.from, timeline.to]")


def point_at(page, x, y=38):
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + x, box["y"] + y)


def test_zoom_pan_and_hover(show, crowd):
    page = show(trace := traced([move, heal], crowd))
    page.click("#all")
    assert "frames 0 to 19" in drawn(page).inner_text("#shown")
    (start, end), picture = window(page), page.locator("#timeline").screenshot()
    point_at(page, 600)
    page.mouse.wheel(0, -600)
    zoomed = window(page)
    assert start < zoomed[0] < zoomed[1] < end and page.locator("#timeline").screenshot() != picture
    page.mouse.down()
    point_at(page, 500)
    page.mouse.up()
    panned = window(page)
    assert panned[0] > zoomed[0] and panned[1] - panned[0] == pytest.approx(zoomed[1] - zoomed[0])
    page.keyboard.press("ArrowLeft")
    assert window(page)[0] < panned[0]

    strip = page.locator("#strip")
    strip.click(position={"x": strip.bounding_box()["width"] - 10, "y": 50})
    assert drawn(page).inner_text("#shown").endswith("of frame 19")
    page.evaluate("timeline.show(timeline.lanes[0].starts.at(-3), timeline.lanes[0].ends.at(-3))")
    point_at(drawn(page), 600)
    tooltip = page.inner_text("#tooltip")
    assert tooltip.startswith("move") and "worker 0, in frame 19" in tooltip and "5,000 entities" in tooltip
    span = trace.spans[-3]
    assert page.evaluate("timeline.lanes[0].length.at(-3)") == span.end_ns - span.start_ns
    page.hover("h1")
    assert page.is_hidden("#tooltip")


def test_sorting(show, crowd):
    page = show(traced([move, heal], crowd))
    for heading, expected in (
        ("Entities", "move heal"),
        ("Entities", "heal move"),
        ("System", "heal move"),
        ("System", "move heal"),
    ):
        page.click(f"#systems th button:text-is('{heading}')")
        assert page.locator("#systems td:first-child").all_inner_texts() == expected.split()


def test_light_and_dark(show, crowd):
    page = show(traced([move], crowd))

    def brightness():
        behind = drawn(page).evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        gap = page.evaluate("colours.well.match(/\\d+/)[0]")
        return {int(behind) > 128, int(gap) > 128}

    assert brightness() == {True}
    page.emulate_media(color_scheme="dark")
    assert brightness() == {False}
    page.click("#theme")
    assert brightness() == {True}


def test_names_stay_text(show, crowd):
    page = show(traced([ecs.system(move.function, name=MARKUP), ecs.sync, heal], crowd), title=MARKUP)
    assert MARKUP in page.locator("#systems td:first-child").all_inner_texts()
    assert all(MARKUP in text for text in (page.title(), page.inner_text("h1"), page.inner_text("#advice")))
    page.locator("#graph .box").first.hover()
    assert page.inner_text("#tooltip").startswith(MARKUP)
    assert page.locator("img").count() == 0


def test_every_kind_of_system_has_a_box_of_its_own(show):
    trace = traced(SYSTEMS, random_world(0), frames=3, workers=3, fuse=True)
    page = show(trace)
    places = page.evaluate(
        "[...document.querySelectorAll('#graph .box')].map(box => box.parentNode.getAttribute('transform'))"
    )
    assert len(set(places)) == len(SYSTEMS)
    (profile,) = trace.summary().profiles
    critical = {
        name
        for row in profile.systems
        if row.critical and row.name == " + ".join(row.systems)
        for name in row.systems
    }
    assert page.locator("#graph .box.critical").count() == len(critical) > 0
    assert page.locator("#graph .barrier").count() == len(profile.syncs)
    assert page.locator("#advice li").count() == len(profile.advice)


def test_drawing_costs_by_the_pixel_and_not_by_the_span(show, world):
    world.spawn(Position, Velocity, Health)
    trace = traced([move, heal], world, frames=34_000)
    page = show(trace)
    assert page.evaluate("timeline.lanes[0].starts.length") == len(trace.spans) > 100_000
    page.evaluate("""() => {
        const fill = CanvasRenderingContext2D.prototype.fillRect;
        window.fills = 0;
        CanvasRenderingContext2D.prototype.fillRect = function (...box) { fills++; fill.apply(this, box); };
    }""")
    page.click("#all")
    assert 500 < drawn(page).evaluate("fills") < 4 * 1280
    assert page.locator("body *").count() < 300

    assert "the first 1,000 of 34,000" in show(report.page(trace._analysis(), "", 3_001)).inner_text(
        "#strip-note"
    )


def test_profiles_overflow_and_nothing(show, crowd):
    with ecs.record() as trace:
        for workers in (1, 3):
            ecs.Schedule(move).run(crowd, workers=workers)
        ecs.Schedule().run(crowd)
    page = show(trace)
    for label, tile in (
        ("1 worker, 1 frame: move", "of 1 worker"),
        ("3 workers, 1 frame: move", "of 3 workers"),
    ):
        page.select_option("#profile", label=label)
        assert tile in drawn(page).inner_text("#tiles")
    page.select_option("#profile", index=[len(p.systems) for p in trace.summary().profiles].index(0))
    assert drawn(page).locator("#systems td").count() == 0

    assert "50 spans lost" in show(traced([move], crowd, spans_per_worker=10)).inner_text("#warnings")
    assert "No frame was recorded" in show(traced([move], crowd, frames=0)).inner_text("#warnings")


def test_a_notebook_shows_the_report_in_a_frame(show, crowd):
    page = show(traced([ecs.system(move.function, name=MARKUP)], crowd)._repr_html_())
    assert page.frame_locator("iframe").locator("#systems td").first.inner_text() == MARKUP
