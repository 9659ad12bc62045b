"""The page in each browser, by mouse, by keyboard alone and by touch. One load makes many checks."""

import numpy as np
import pytest
from browsers import *
from explored import *

import ecsjobs as ecs

pytestmark = pytest.mark.browser


class Mouse:
    _MIDDLE = """selector => {
        const target = document.querySelector(selector);
        target.scrollIntoView({ block: "nearest" });
        const { x, y, width, height } = target.getBoundingClientRect();
        return [x + width / 2, y + height / 2];
    }"""

    def __init__(self, page):
        self.page = page

    def press(self, selector):
        self.page.mouse.click(*self.middle(selector))

    def tab(self, name):
        self.press(f"#{name}-tab")

    def choose(self, selector, label):
        """A native list is no part of the page."""
        self.page.select_option(selector, label=label, force=True)

    def type(self, selector, text):
        self.press(selector)
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.type(text)
        self.page.keyboard.press("Enter")

    def middle(self, selector="#map", across=0, down=0):
        """Of an element, scrolled into sight. Playwright's own way to click costs several frames."""
        x, y = self.page.evaluate(self._MIDDLE, selector)
        return x + across, y + down

    def pick(self):
        self.page.mouse.click(*self.middle())

    def pan_east(self):
        self.page.mouse.move(*self.middle())
        self.page.mouse.down()
        self.page.mouse.move(*self.middle(across=-40))
        self.page.mouse.up()

    def zoom_in(self):
        self.page.mouse.move(*self.middle())
        self.page.mouse.wheel(0, -200)

    def select_span(self):
        self.press("#strip")


class Touch(Mouse):
    def __init__(self, page):
        self.page, self.fingers = page, Fingers(page)

    def press(self, selector):
        self.fingers.tap(self.middle(selector))

    def pick(self):
        self.fingers.tap(self.middle())

    def pan_east(self):
        self.fingers.drag((self.middle(), self.middle(across=-40)), steps=2)

    def zoom_in(self):
        self.fingers.drag(
            *((self.middle(across=20 * side), self.middle(across=60 * side)) for side in (-1, 1))
        )


class Keyboard(Mouse):
    """It gets everywhere by Tab."""

    _WHERE = """selector => {
        const [here, target] = [document.activeElement, document.querySelector(selector)];
        return here === target ? "" : here.compareDocumentPosition(target) & 4 ? "Tab" : "Shift+Tab";
    }"""

    def reach(self, selector):
        for _ in range(60):
            if not (key := self.page.evaluate(self._WHERE, selector)):
                return
            self.page.keyboard.press(key)
        pytest.fail(f"Tab never reaches {selector}")

    def press(self, selector, key="Space"):
        self.reach(selector)
        self.page.keyboard.press(key)

    def tab(self, name):
        self.reach("[role=tab][aria-selected=true]")
        for _ in range(5):
            if self.page.get_attribute(f"#{name}-tab", "aria-selected") == "false":
                self.page.keyboard.press("ArrowRight")

    def choose(self, selector, label):
        self.press(selector, "Home")
        labels = self.page.locator(f"{selector} option").all_text_contents()
        for _ in range(labels.index(label)):
            self.page.keyboard.press("ArrowDown")

    def type(self, selector, text):
        self.press(selector, "ControlOrMeta+a")
        self.page.keyboard.type(text)
        self.page.keyboard.press("Enter")

    def pick(self):
        self.press("#map", "Enter")

    def pan_east(self):
        self.press("#map", "ArrowRight")

    def zoom_in(self):
        self.press("#map", "+")

    def select_span(self):
        self.press("#timeline", "ArrowRight")


def field(name):
    return f'[aria-label="{name}"]'


def says(page, selector, text):
    """Waits for the text without polling, which would keep the browser painting."""
    page.evaluate(
        """([selector, text]) => new Promise((done, fail) => {
            const seen = () => document.querySelector(selector)?.textContent;
            const check = () => seen()?.includes(text) && done(observer.disconnect());
            const observer = new MutationObserver(check);
            observer.observe(document.body, { subtree: true, childList: true, characterData: true });
            setTimeout(() => fail(Error(`${selector} says "${seen()}", not "${text}"`)), 30_000);
            check();
        })""",
        [selector, text],
    )


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def use_the_map(page, user):
    says(page, "#legend", "CALM(13)CROSS(12)")
    says(page, "#legend", "Meadow.grass01,680")
    scale = page.evaluate("worldMap.scale")
    user.pick()
    says(page, "#inspector h2", "Entity #12")
    assert fits(page)
    user.pan_east()
    until(page, f"Math.abs(worldMap.centre[0] - 20.5 - 40 / {scale}) < 0.1")
    user.zoom_in()
    until(page, f"worldMap.scale > 1.1 * {scale}")
    user.press("#map-fit")
    until(page, f"worldMap.scale === {scale}")
    user.choose("#colour", "by table")
    says(page, "#legend", MARKUP)


def use_the_inspector(page, user, world, ids):
    assert page.input_value(field("Label.text")) == MARKUP
    user.type(field("Animal.legs"), "300")
    says(page, f".field:has({field('Animal.legs')})", "FieldError: Animal.legs is u8 and cannot hold 300.")
    assert page.input_value(field("Animal.legs")) == "300"
    user.type(field("Animal.legs"), "3")
    until(page, "!document.querySelector('.problem')")
    assert world.get(ids[12], Animal).legs == 3
    user.press(".field .link")
    says(page, "#inspector h2", "Entity #3")
    user.press("[data-click=goBack]")
    says(page, "#inspector", "#7 gap=2.5")


def step_and_look_back(page, user):
    user.press("#step-system")
    says(page, "#status", "Paused after east")
    says(page, f".field:has({field('Position.x')})", "eastframe 0")
    user.press("#step-frame")
    says(page, "#figures", "Frame 1 ")
    assert page.input_value(field("Position.y")) == "20.25"
    user.press("#back")
    says(page, "#figures", "Looking back at frame 0 ")
    says(page, "#inspector", "y20.0")
    user.press("#present")
    says(page, "#figures", "Frame 1 ")
    user.press("[data-key=close]")


def use_the_other_views(page, user):
    user.tab("tables")
    says(page, "#tables-panel", "AnimalPosition24")
    assert fits(page)
    user.press("#tables-panel tbody tr:first-child button")
    says(page, "#range", "1 to 15 of 25")
    user.press(field("Next page"))
    says(page, "#entities-panel table", MARKUP)
    assert fits(page)
    user.press(".filter:nth-child(4)")
    says(page, ".filter:nth-child(4)", "with Fever")
    says(page, "#range", "1 to 1 of 1")
    user.tab("chart")
    says(page, "#reading", "25 at frame 1")
    user.tab("timing")
    user.press("#step-frame")
    says(page, "#graph", "north")
    user.select_span()
    says(page, "#span-details", "frame 1")
    assert fits(page)


@pytest.mark.parametrize("hands", [Mouse, Keyboard, Touch])
def test_a_tour(browser, visit, hands):
    """It changes width half way, and the two browsers begin with different ones."""
    widths = (360, 1280) if browser.browser_type.name == "chromium" else (1280, 360)
    world, ids = pasture()
    with Program(lambda: schedule.run(world, 5)) as program:
        page = visit(program.url, widths[0], touch=hands is Touch)
        user = hands(page)
        says(page, "#status", "Paused before east")
        use_the_map(page, user)
        use_the_inspector(page, user, world, ids)
        page.set_viewport_size({"width": widths[1], "height": 800})
        step_and_look_back(drawn(page), user)
        use_the_other_views(page, user)
        user.press("#play")
        says(page, "#figures", "Frame 5 ")
    says(page, "#status", "The program has left with explore().")
    assert page.evaluate("!window.ran && !document.querySelector('img')")


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_worlds_states_themes_and_a_failure(visit):
    world, many = pasture()[0], ecs.Worlds(pasture()[0], range(3))
    many.set_resource(Meadow(np.zeros((2, 2)), [10, 20, 30]))
    world.spawn_batch(130_000, Position(5, 5))

    def body():
        schedule.run(world)
        schedule.run(many, 2)
        raise ValueError(MARKUP)

    def pixel(page):
        return page.evaluate("""() => {
            const { data } = worldMap.image, start = data.findIndex((_, at) => at % 4 === 3 && data[at]) - 3;
            return [...data.slice(start, start + 3)];
        }""")

    with Program(body) as program:
        page = visit(program.url)
        says(page, "#map-note", "Thinned: 65,013 of 130,025 entities are drawn.")
        light = pixel(drawn(page))
        page.click("#theme")
        assert sum(pixel(drawn(page))) > sum(light)
        page.select_option("#pace", label="240 / s")
        page.click("#step-frame")
        says(page, "#status", "in world 2")
        page.select_option("#world", label="Worlds 2 (3 in all)")
        page.fill("#member", "2")
        says(page, "#resources", "eaten=30")
        page.click(".resource:has-text('Weather')")
        page.select_option(field("Weather.asked"), "WET")
        says(page, "#resources", "DRY, next WET")
        page.click("#play")
        says(page, "#ending", f"ValueError: {MARKUP}")
        says(page, "#figures", "Frame 2 ")
        program.join()
        program.error = None
    assert [each.state(Weather) for each in many] == [Weather.DRY, Weather.DRY, Weather.WET]
    assert page.evaluate("!window.ran && !document.querySelector('img')")


def select(page, entity):
    """As when an answer brings another entity, it leaves the focus where it is."""
    page.evaluate(f"selectAfresh('e{entity}')")
    until(page, f"latest.inspected?.selected === 'e{entity}'")


def begin_typing(page, name, text):
    page.focus(field(name))
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def test_only_enter_or_leaving_sends_what_is_typed(visit):
    world, ids = pasture()

    def body():
        schedule.run(world)
        world.add(ids[0], Fever(38))
        schedule.run(world)
        world.remove(ids[0], Fever)
        schedule.run(world, 2)

    with Program(body) as program:
        page = visit(program.url)
        select(page, ids[0])
        begin_typing(page, "Position.x", "7")
        for has_fever in ("true", "false"):  # its section comes and goes above the input
            program.page.step()
            until(page, f"byId('inspector').textContent.includes('Fever') === {has_fever}")
            page.keyboard.type("7")
        assert world.get(ids[0], Position).x == 0.25
        page.keyboard.press("Tab")
        says(page, f".field:has({field('Position.x')})", "this page")
        assert world.get(ids[0], Position).x == 777

        begin_typing(page, "Position.y", "9")
        select(page, ids[1])
        begin_typing(page, "Position.x", "10.25")  # what it shows, and by then no longer holds
        program.page.step()
        page.keyboard.press("Enter")
        says(page, f".field:has({field('Position.x')})", "this page")
        assert [world.get(each, Position).y for each in ids[:2]] == [0.75, 0.75]
        assert world.get(ids[1], Position).x == 10.25


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_refused_text_and_its_reason_stay_and_go_together(visit):
    world, ids = pasture()
    with Program(lambda: schedule.run(world, 2)) as program:
        program.page.step()
        page = visit(program.url)
        user = Mouse(page)
        select(page, ids[12])
        user.type(field("Gear.reach.x"), "far")
        says(page, ".problem", "'far'")
        user.type(field("Gear.reach.y"), "5")
        until(page, "!document.querySelector('.problem')")
        assert page.input_value(field("Gear.reach.x")) == "1.0"

        user.type(field("Animal.legs"), "300")
        says(page, ".problem", "300")
        user.press("#back")
        says(page, "#figures", "Looking back")
        assert not page.query_selector(".problem")
        user.press("#present")
        says(page, "#figures", "Frame 1 ")
    says(page, "#status", "This is the last view.")
    user.type(field("Animal.legs"), "3")
    says(page, ".problem", "The explorer has closed.")


def test_the_focus_stays_in_the_inspector(visit):
    world, ids = pasture()

    def body():
        schedule.run(world)
        world.despawn(ids[3])
        schedule.run(world)

    with Program(body) as program:
        page = visit(program.url)
        select(page, ids[12])
        page.press(".field .link", "Enter")
        says(page, "#inspector h2", "Entity #3")
        assert page.evaluate("document.activeElement.id") == "inspector"
        page.focus(field("Position.x"))
        program.page.step()
        says(page, "#inspector", "not alive")
        assert page.evaluate("document.activeElement.id") == "inspector"
        page.press("[data-key=close]", "Enter")
        says(page, "#inspector h2", "Inspector")
        assert page.evaluate("document.activeElement.id") == "inspector"


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_another_world_keeps_a_selected_resource_and_no_entity(visit):
    (first, ids), second = pasture(), pasture(1)[0]
    with Program(lambda: (schedule.run(first), schedule.run(second, 2)), paused=False) as program:
        program.finish()
        page = visit(program.url)
        select(page, ids[12])
        page.click(".field .link")
        says(page, "#inspector h2", "Entity #3")
        page.select_option("#world", "2")
        says(page, "#figures", "Frame 2 ")
        assert page.evaluate("[view.selected, trail]") == ["", []]
        page.click(".resource:has-text('Meadow')")
        says(page, "#inspector h2", "Meadow")
        until(page, "looking.wait")
        page.select_option("#world", "1")
        says(page, "#figures", "Frame 1 ")
        assert page.evaluate("view.selected").startswith("r")
        assert page.input_value(field("Meadow.eaten")) == "25"


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_an_infinity_is_not_coloured_as_the_greatest_number(visit):
    world, _ = pasture()
    world.resource(Meadow).grass[0, 1:4] = np.inf, -np.inf, np.nan
    with Program(lambda: schedule.run(world)) as program:
        page = visit(program.url)
        says(page, "#legend", "Meadow.grass01,680infinite(2)no value(1)")
        row = page.evaluate("[...worldMap.paint.cells.getContext('2d').getImageData(0, 0, 4, 1).data]")
        assert row[:4] != row[4:8] == row[8:12] == row[12:]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_filter_holds_in_a_frame_before_its_component(visit):
    world = ecs.World()
    entity = world.spawn(Position(1, 2))
    with Program(lambda: (schedule.run(world), world.add(entity, Fever(38)))) as program:
        program.finish()
        page = visit(program.url)
        page.click("#entities-tab")
        page.click(".filter:has-text('Fever')")
        says(page, "#entities-panel", "with Fever")
        page.press("#moment", "Home")
        says(page, "#figures", "Looking back at frame 0 ")
        assert page.text_content("#range") == "No entity matches"
        page.click(".filter:has-text('with Fever')")
        says(page, "#range", "1 to 1 of 1")


def test_a_long_traceback_opens_at_its_error(visit):
    def body():
        schedule.run(pasture()[0])
        raise ValueError("a line\n" * 50)

    with Program(body) as program:
        page = visit(program.url)
        says(page, "#status", "Paused")
        assert page.is_hidden("#ending")
        page.click("#play")
        says(page, "#ending", "ValueError")
        program.join()
        program.error = None
    box, text = (page.locator(each).bounding_box() for each in ("#ending", "#ending pre"))
    assert text["y"] < box["y"] < text["y"] + text["height"] <= box["y"] + box["height"]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_integers_that_the_page_rounds_are_not_counted_as_categories(visit):
    @ecs.component
    class Serial:
        number: ecs.i64

    world = ecs.World()
    world.spawn_batch(4, Position(np.arange(4), 0), Serial(2**53 + np.arange(4)))
    with Program(lambda: schedule.run(world)) as program:
        page = visit(program.url)
        says(page, "#legend", "Serial.number")
        assert page.locator("#legend .ramp").count() == 1
        assert page.locator("#legend .swatch").count() == 0
