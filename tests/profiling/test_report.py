"""The HTML report, in Chromium and Firefox. Opening a page is dear, so each test checks much."""

import functools
import re

import pytest
from browsers import *
from kit import Health, Position, Velocity
from profiled import every_kind, heal, move, traced

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.profiling import report

pytestmark = pytest.mark.browser
at_both_widths = pytest.mark.parametrize("width", [360, 1280])

MARKUP = '</script><img src=x onerror="console.log(1)"><!-- $title & é'
WHY = "move writes Position, which again writes"

SPOT = """name => {  // the middle of the first span shown that has this name
    const lane = timeline.lanes[0], box = timeline.canvas.getBoundingClientRect();
    const span = lane.label.findIndex((label, span) =>
        timeline.view.labels[label].name === name && lane.starts[span] >= timeline.from);
    return [box.x + timeline.x((lane.starts[span] + lane.ends[span]) / 2), box.y + AXIS + 15];
}"""
ON_ARROW = """() => {
    const { line } = graph.edges.find((edge) => edge.head.label.name === "again");
    line.scrollIntoView({ block: "center" });
    const point = line.getPointAtLength(5).matrixTransform(line.getScreenCTM());
    return [point.x, point.y];
}"""
ARROWS = """() => graph.edges.map(({ line, tail, head }) => {
    // Along each, but for its head: the share of points at which it is what a pointer would get.
    const points = Array.from({ length: 10 }, (_, n) => (n + 0.5) / 10 * (line.getTotalLength() - 22));
    const own = points.filter((length) => {
        const place = () => line.getPointAtLength(length).matrixTransform(line.getScreenCTM());
        if (place().y < 0 || place().y > innerHeight - 20) scrollBy(0, Math.round(place().y) - 100);
        return document.elementFromPoint(place().x, place().y) === line;
    });
    const boxes = graph.nodes.map((node) => node.button.getBoundingClientRect());
    const crosses = points.some((length) => {
        const { x, y } = line.getPointAtLength(length).matrixTransform(line.getScreenCTM());
        return boxes.some((box) => box.left < x && x < box.right && box.top < y && y < box.bottom);
    });
    return { ends: [tail.label.name, head.label.name], own: own.length / 10, crosses };
})"""
UNREADABLE = """() => [...document.querySelectorAll("html, main *")].filter((node) => {
    if (node.closest("svg")) return false;
    const style = getComputedStyle(node);
    const spills = node.clientWidth && node.scrollWidth > node.clientWidth + 1;
    const cut = style.overflowY !== "visible" && node.scrollHeight > node.clientHeight + 1;
    return spills || cut || parseFloat(style.fontSize) < 11;
}).map((node) => node.outerHTML.slice(0, 80))"""


def crowd():
    world = ecs.World(seed=1)
    world.spawn_batch(5000, Position, Velocity)
    world.spawn_batch(70, Health)
    return world


@functools.cache
def small():
    return traced([move, heal, ecs.system(move.function, name="again")], crowd())


@pytest.fixture
def show(visit, tmp_path):
    """Opens a trace's report, or any HTML. Given a `page`, it loads it there."""

    def show(trace, page=None, title="report", **options):
        if isinstance(trace, str):
            (tmp_path / "report.html").write_text(trace, encoding="utf-8")
        else:
            trace.save(tmp_path / "report.html", title=title)
        if not page:
            return visit((tmp_path / "report.html").as_uri(), **options)
        page.reload()
        return drawn(page)

    return show


def window(page):
    """The start and the length of what the timeline shows."""
    return drawn(page).evaluate("[timeline.from, timeline.to - timeline.from]")


def text(page, selector):
    """Once drawn, with all spaces alike. Nothing, if it is hidden."""
    script = "(query, node = document.querySelector(query)) => node.checkVisibility() ? node.innerText : ''"
    return " ".join(drawn(page).evaluate(script, selector).split())


def texts(page, selector):
    return [" ".join(each.split()) for each in page.locator(selector).all_inner_texts()]


def box(page, name):
    return page.locator(f"#graph .box:has(span:text-is('{name}'))")


def tab_to(page, selector):
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab never reaches {selector}")


@at_both_widths
def test_by_mouse(show, width):
    page = show(small(), width=width)
    page.click("#all")
    assert "frames 0 to 19" in text(page, "#shown")
    _, whole = window(page)
    _, y = page.evaluate(SPOT, "move")
    page.mouse.move(width * 0.7, y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    until(page, "timeline.from > 0")
    start, length = window(page)
    assert length < whole
    page.mouse.down()
    page.mouse.move(width * 0.7 + 30, y)
    page.mouse.up()
    panned = window(page)
    assert panned[0] < start and panned[1] == pytest.approx(length)
    assert text(page, "#span-details").startswith("Select")  # a drag is no click

    page.click("#strip", position={"x": page.locator("#strip").bounding_box()["width"] - 3, "y": 50})
    assert text(page, "#shown").endswith("of frame 19")
    assert "5,070 entities at its end" in text(page, "#span-details")
    x, y = page.evaluate(SPOT, "move")
    page.mouse.click(x, y)
    details, span = text(page, "#span-details"), small().spans[-4]
    assert details.startswith("move") and "worker 0, in frame 19 5,000 entities" in details
    assert page.evaluate("timeline.lanes[0].length[timeline.selected.span]") == span.end_ns - span.start_ns
    page.mouse.move(x, y + 1)
    assert text(page, "#tooltip") == details
    page.keyboard.press("Shift+ArrowLeft")
    assert text(page, "#tooltip") == ""

    x, y = page.evaluate(ON_ARROW)
    drawn(page).mouse.move(x, y)
    assert text(page, "#tooltip") == f"move → again {WHY}"
    page.mouse.click(x, y)
    assert WHY in text(page, "#job-details")
    box(page, "again").click()
    assert f"Waits for move: {WHY} Holds up sync 1" in text(page, "#job-details")
    for heading, first in ("Entities", "again move"), ("Entities", "heal"), ("System", "again"):
        page.click(f"#systems th button:text-is('{heading}')")
        assert text(page, "#systems td") in first.split()

    page.hover("#timeline")
    before, top = window(page), page.evaluate("scrollY")
    page.mouse.wheel(0, 100)
    until(page, f"scrollY > {top}")
    assert window(page) == before


@at_both_widths
def test_by_keyboard_alone(show, width):
    page = show(small(), width=width)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return text(page, "#span-details")

    tab_to(page, "#strip")
    assert press("End", "ArrowLeft").startswith("frame 18")
    assert page.get_attribute("#strip", "aria-valuetext").startswith("frame 18")
    tab_to(page, "#timeline")
    assert re.fullmatch(r"move .* on worker 0, in frame 18 5,000 entities, .* each", press("ArrowRight"))
    assert "70 entities" in press("ArrowRight")
    assert "in frame 19 5,000 entities" in press("ArrowRight", "ArrowRight", "ArrowRight")
    assert text(page, "#shown").endswith("19")  # the view follows
    press("Enter")
    span, (start, length) = small().spans[-4], window(page)
    assert length == span.end_ns - span.start_ns
    press("Shift+ArrowLeft")
    assert window(page)[0] < start
    press("-", "-", "+")
    assert window(page)[1] == pytest.approx(1.6 * length)
    assert press("Escape").startswith("Select")

    tab_to(page, "#graph .row:nth-child(2) .box")
    press("Enter")
    assert f"Waits for move: {WHY}" in text(page, "#job-details")
    page.set_viewport_size({"width": width + 40, "height": 800})  # the box keeps the focus
    drawn(page)
    press("Escape")
    assert text(page, "#job-details").startswith("Critical path")
    tab_to(page, "#systems th button")
    press("Space", "Space")
    assert texts(page, "#systems td:first-child") == ["move", "heal", "again"]


@at_both_widths
def test_by_touch(show, width):
    page = show(small(), width=width, touch=True)
    fingers, strip = Fingers(page), page.locator("#strip").bounding_box()
    fingers.tap((strip["x"] + strip["width"] - 3, strip["y"] + 40))
    assert text(page, "#span-details").startswith("frame 19")
    fingers.tap(tuple(spot := page.evaluate(SPOT, "move")))
    assert "in frame 19 5,000 entities" in text(page, "#span-details") and text(page, "#tooltip") == ""

    (_, frame), x, y = window(page), width * 0.65, spot[1]
    fingers.drag(((x - 20, y), (x - 60, y)), ((x + 20, y), (x + 60, y)))
    start, length = window(page)
    assert length == pytest.approx(frame / 3, rel=0.01)
    fingers.drag(((x, y), (x + 60, y)))
    assert window(page)[0] < start
    fingers.tap(page.locator("#zoom-out"))
    assert window(page)[1] == pytest.approx(1.6 * length)
    fingers.tap(page.locator("#zoom-in"))
    assert window(page)[1] == pytest.approx(length)

    fingers.tap(tuple(page.evaluate(ON_ARROW)))
    assert text(page, "#job-details").endswith(f"move → again {WHY}")
    fingers.tap(box(page, "again"))
    assert f"Waits for move: {WHY}" in text(page, "#job-details")
    assert 0 <= page.locator("#job-details h3").first.bounding_box()["y"] < 780
    fingers.tap(page.locator("#job-details .close"))
    assert text(page, "#job-details").startswith("Critical path")
    if fingers.real:
        page.evaluate("scrollTo(0, 0)")
        fingers.drag(((x, y), (x, y - 150)))
        until(page, "scrollY > 0")


def test_every_kind_of_job_can_be_read_at_any_width(show):
    page, (profile,) = show(every_kind()), every_kind().summary().profiles
    for width in 360, 390, 900, 1280:
        page.set_viewport_size({"width": width, "height": 800})
        assert drawn(page).evaluate(UNREADABLE) == []
        for arrow in page.evaluate(ARROWS) if width in (360, 1280) else ():
            assert arrow["own"] >= 0.7 and not arrow["crosses"], arrow  # the rest is where arrows cross

    assert sorted(texts(page, "#graph .box span")) == sorted(row.name for row in profile.systems)
    assert texts(page, "#graph .critical span, #graph .barrier") == [
        next((f"{name} {s.reason}".replace("`", "") for s in profile.syncs if s.name == name), name)
        for name in profile.critical_path
    ]
    edges = report.page_data(every_kind()._analysis())["views"][0]["graph"]["edges"]
    assert page.locator("#graph .edge.critical").count() == sum(edge["critical"] for edge in edges)
    box(page, "swarm").click()
    assert re.search(r"Waits for swarm \(grid\): .* circle: circle writes Orbit", text(page, "#job-details"))

    ratios = [f"{ratio:.2f}" for ratio in profile.predicted_speed_up.values()]
    assert [cell[:-1] for cell in texts(page, "#prediction td:nth-child(3)")] == ratios
    efforts = ["a redesign" if advice.redesign else "a small edit" for advice in profile.advice]
    assert texts(page, "#advice .effort") == efforts
    colours = page.evaluate("[...document.querySelectorAll('.swatch')].map((i) => i.style.background)")
    assert len(set(colours)) == len({row.systems[0] for row in profile.systems}) > 10

    page.click("#all")
    page.focus("#timeline")
    busy, reached = {span.worker for span in every_kind().spans}, set()
    for key in "ArrowRight", "ArrowUp", "ArrowUp", "ArrowDown", "ArrowDown":
        page.keyboard.press(key)
        reached.add(int(re.search(r"on worker (\d)", text(page, "#span-details"))[1]))
    assert reached == busy


def test_profiles_and_the_theme_outlast_the_page(show):
    with ecs.record() as trace:
        for items, workers in (move, 1), (move, 3), (heal, 3), (ecs.system(heal.function), 3), ([], 1):
            ecs.Schedule(items).run(crowd(), workers=workers)
    page, profiles = show(trace), trace.summary().profiles
    assert len(set(texts(page, "option"))) == 5
    page.select_option("#profile", index=[len(each.systems) for each in profiles].index(0))
    assert drawn(page).locator("#systems td").count() == 0

    def light():
        colours = "[getComputedStyle(document.body).backgroundColor, colours.well]"
        return {int(re.search(r"\d+", colour)[0]) > 128 for colour in drawn(page).evaluate(colours)}

    assert light() == {True}
    if page.context.browser.browser_type.name == "chromium":
        page.emulate_media(color_scheme="dark")
        assert light() == {False}
        page.emulate_media(color_scheme="light")
    page.click("#theme")
    chosen = next(place for place, each in enumerate(profiles) if place and each.workers == 3)
    page.select_option("#profile", index=chosen)
    page.goto("about:blank")
    for come_back in page.go_back, page.reload:
        come_back()
        assert light() == {False}
        assert page.evaluate("[byId('profile').selectedIndex, timeline.lanes.length]") == [chosen, 3]
        assert profiles[chosen].systems[0].name in text(page, "#systems")


def test_names_stay_text_and_apart(show):
    names = [MARKUP, *(f"update_the_positions_of_all_the_things_in_group_{end}" for end in "ab")]
    first, *others = (ecs.system(move.function, name=name) for name in names)
    trace = traced([first, ecs.sync, *others], crowd())
    page = show(trace, title=MARKUP, width=360)
    assert sorted(texts(page, "#systems td:first-child")) == sorted(texts(page, "#graph .box span")) == names
    assert all(MARKUP in each for each in (page.title(), text(page, "h1"), text(page, "#advice")))
    page.locator("#graph .box").first.click()
    assert MARKUP in text(page, "#job-details") and page.locator("img").count() == 0
    page.click("#job-details .close")
    assert page.evaluate(UNREADABLE) == []
    written = page.evaluate("""() => {
        const [written, context] = [[], timeline.canvas.getContext("2d")];
        context.fillText = (text) => written.push(text);
        for (const span of [2, 3]) {
            timeline.show(...timeline.extent({ worker: 0, span }));
            timeline.draw(colours);
        }
        return written;
    }""")
    assert {name[-7:] for name in written if name.startswith("update")} == {"group_a", "group_b"}
    assert "worker 0" in written and "caller" not in written

    notebook = show(trace._repr_html_(), page).frame_locator("iframe")  # sandboxed, so it has no storage
    notebook.locator("#theme").click()
    assert "dark" in notebook.locator("html").get_attribute("style")
    assert MARKUP in notebook.locator("#systems td:first-child").all_inner_texts()


@functools.cache
def long():
    world = ecs.World()
    world.spawn(Position, Velocity, Health)
    return traced([move, heal], world, frames=34_000)


def test_long_overflowing_and_empty_traces(show):
    page = show(long())
    assert page.evaluate("timeline.lanes[0].starts.length") == 102_000
    page.evaluate("""() => {
        const fill = CanvasRenderingContext2D.prototype.fillRect;
        window.fills = 0;
        CanvasRenderingContext2D.prototype.fillRect = function (...box) { fills++; fill.apply(this, box); };
    }""")
    page.click("#all")
    assert 100 < drawn(page).evaluate("fills") < 4 * 1280  # by the pixel, and not by the span
    assert page.locator("body *").count() < 300

    show(report.page(long()._analysis(), "", 3_001), page).click("#slowest")
    assert re.match(
        r"1,000 of 34,000: the first 9\d\d, and of the rest the slowest", text(page, "#strip-note")
    )
    slowest = re.search(r"max (\S+ \S+)", text(page, "#tiles"))[1]
    assert f" {slowest} " in text(page, "#span-details")

    assert "50 spans lost" in text(show(traced([move], crowd(), spans_per_worker=10), page), "#warnings")
    assert "No frame was recorded" in text(show(traced([move], crowd(), frames=0), page), "#warnings")
