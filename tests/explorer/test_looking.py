"""What the server shows and edits, against what the world's own calls give."""

import numpy as np
from explored import *

import ecsjobs as ecs
from ecsjobs.explorer.running import past, samples


def test_the_map_lists_and_chart_agree_with_the_world():
    world, ids = pasture()
    with Program(lambda: schedule.run(world, 9)) as program:
        page = program.page
        for _ in range(3):
            drawn = page.step(panel="map")["map"]
        points = drawn["points"]
        assert sorted(points["ids"]) == ids.tolist()
        assert points["names"] == {"0": "CALM", "1": "CROSS"}
        for entity, *values in zip(points["ids"], points["x"], points["y"], points["values"], strict=True):
            at = world.get(entity, Position)
            assert values == [at.x, at.y, world.get(entity, Animal).mood]

        colour, heat = key_of(drawn["colours"], "Fever.degrees"), key_of(drawn["arrays"], "Meadow.grass")
        drawn = page.look(colour=colour, heat=heat)["map"]
        fevers = dict(zip(drawn["points"]["ids"], drawn["points"]["values"], strict=True))
        assert {entity: value for entity, value in fevers.items() if value == value} == {ids[12]: 39.5}
        assert np.array_equal(drawn["heat"]["cells"].reshape(41, 41), world.resource(Meadow).grass)
        assert [name for _, name in drawn["positions"]] == ["Position", "Gear.reach"]
        points = page.look(position=key_of(drawn["positions"], "Gear.reach"))["map"]["points"]
        assert [list(points[part]) for part in ("ids", "x", "y")] == [[ids[12]], [1], [2]]

        tables = page.look(panel="tables")["tables"]
        assert [(row["count"], row["note"]) for row in tables["rows"]] == [(24, ""), (1, ""), (1, "sparse")]
        assert "Herd(number=7)" in tables["rows"][1]["components"]

        def listed(**fields):
            return [int(row["selected"][1:]) for row in page.look(**fields)["entities"]["rows"]]

        assert listed(panel="entities") + listed(page=1) == world.query(Position).entities().tolist()
        choices = page.look()["entities"]["choices"]
        for name in ("Fever", "Gear"):
            assert listed(having=[key_of(choices, name)], lacking=[]) == [ids[12]]
            rest = listed(having=[], lacking=[key_of(choices, name)], page=0) + listed(page=1)
            assert sorted(rest) == np.delete(ids, 12).tolist()

        choices = page.look(panel="chart")["chart"]["choices"]
        chart = page.look(series=key_of(choices, "Meadow.eaten"))["chart"]
        assert (list(chart["frames"]), list(chart["values"])) == ([0, 1, 2, 3], [0, 25, 50, 75])
        mean = page.look(series=key_of(choices, "Meadow.grass, mean"))["chart"]["values"]
        assert list(mean) == [world.resource(Meadow).grass.mean()]
        (profile,) = page.send("timing")["figures"]["profiles"]
        assert (profile["frames"], profile["entities"]) == (3, 25)


def test_edits_are_checked_and_reach_the_world():
    world, ids = pasture()
    leader = ids[12]
    with Program(lambda: schedule.run(world, 9)) as program:
        page = program.page
        page.held(selected=f"e{leader}")
        before = world.digest()
        for owner, name, text, problem in (
            ("Animal", "legs", "300", "FieldError: Animal.legs is u8 and cannot hold 300. It holds 0 to 255"),
            ("Animal", "legs", "1+1", "Give it a number"),
            ("Animal", "legs", "2.5", "Round it"),
            ("Animal", "mood", "GLAD", "cannot hold 'GLAD'"),
            ("Animal", "friend", "Bob", "Give it #12"),
            ("Animal", "__class__", "1", "has no field"),
            ("Position", "x", "1e39", "use a wider type"),
            ("Position", "x", "1e999", "cannot hold"),
            ("Position", "x", "9" * 5000, "cannot hold"),
            ("Position", "x", "\ud800", "cannot hold"),
            ("Gear", "slots", "1, 2", "holds 3 items"),
            ("Gear", "loot", "1, x", "Give it a number"),
            ("Gear", "reach", "", "Give it a number"),
            ("Herd", "number", "8", "is shared"),
            ("Label", "size", "big", "is float"),
            ("Label", "size", "9" * 400, "is float"),
            ("Label", "notes", "[]", "cannot be edited"),
        ):
            assert problem in page.edit(owner, name, text), (name, text)
        assert world.digest() == before

        for edit in (
            ("Animal", "legs", " 3 "),
            ("Animal", "mood", "CROSS"),
            ("Animal", "friend", "#5"),
            ("Gear", "reach", "-0.5", 1),
            ("Gear", "turn", "0.5", 2),
            ("Gear", "slots", "[4, 5 6]"),
            ("Gear", "loot", "1.5, 2"),
            ("Fever", "degrees", "37"),
            ("Awake", "", "False"),
            ("Label", "text", "Daisy"),
            ("Label", "size", "2"),
        ):
            assert page.edit(*edit) == ""
        answer = page.look()
        page.look(selected=resource(answer, "Meadow"))
        assert page.edit("Meadow", "eaten", f"{2**60 + 1}.0") == ""
        page.look(selected=resource(answer, "Weather"))
        assert "member of Weather" in page.edit("Weather", "asked", "7")
        assert page.edit("Weather", "asked", "WET") == ""
        assert {"WET", "DRY"} == {
            shown(page.look(), "Weather", name)["parts"][0] for name in ("present", "asked")
        }

        twin = pasture()[0]
        twin.add(
            leader,
            Animal(Mood.CROSS, 3, ids[5]),
            Gear(Vec2(1, -0.5), [4, 5, 6], [1.5, 2], Quat(0, 0, 0.5)),
            Fever(37),
        )
        twin.add(leader, Label("Daisy", 2.0))
        twin.disable(leader, Awake)
        twin.resource(Meadow).eaten = 2**60 + 1
        twin.set_state(Weather.WET)
        assert world.digest() == twin.digest()
        assert shown(page.step(), "Weather", "present")["changed"] == {
            "by": ["the frame's start"],
            "frames": [0, 0],
        }


def test_it_names_who_last_changed_a_value():
    world, ids = pasture()

    @ecs.system(python=True)
    def cure(me: Entity, fever: Read[Fever], time: Read[Time], commands: Commands):
        if time.frame == 1:
            commands.add(me, Fever(36))

    def body():
        own = ecs.Schedule(east, north, cure)
        own.run(world, 2)
        world.get(ids[12], Animal).legs = 2
        own.run(world, 2)

    def changed(answer, owner, name):
        found = shown(answer, owner, name)["changed"]
        return found and (*found["by"], found["frames"][1])

    with Program(body) as program:
        page = program.page
        assert page.held(selected=f"e{ids[12]}")["status"]["place"] == "before `east`"
        answer = page.step("system")
        assert answer["status"]["place"] == "after `east`"
        assert [changed(answer, "Position", axis) for axis in "xy"] == [("`east`", 0), None]
        assert page.edit("Gear", "loot", "") == ""
        assert page.step()["frame"] == 1
        answer = page.step()
        assert [changed(answer, "Position", axis) for axis in "xy"] == [("`east`", 1), ("`north`", 1)]
        assert changed(answer, "Fever", "degrees") == ("the commands of `cure`", 1)
        assert changed(answer, "Animal", "legs") == ("the script", 2)
        assert changed(answer, "Gear", "loot") == ("this page", 0)
        program.finish()  # whole frames, in which either system may write a position
        assert changed(page.look(), "Position", "x") == ("`east`", "`north`", 3)


def test_earlier_frames_are_kept_within_the_bound_and_leave_the_world_alone(monkeypatch):
    monkeypatch.setattr(past, "MOST_BYTES", 60_000)
    monkeypatch.setattr(samples, "MOST_SAMPLES", 8)
    world, ids = pasture()
    with Program(lambda: schedule.run(world, 20)) as program:
        page = program.page
        for _ in range(12):
            kept = page.step()["past"]
        digest, size = world.digest(), world.snapshot().nbytes
        assert 3 <= kept["last"] - kept["first"] + 2 <= 60_000 / size
        for moment in range(kept["last"], kept["first"] - 1, -1):
            answer = page.look(moment=moment, selected=f"e{ids[12]}")
            assert answer["frame"] == 11 - (kept["last"] - moment)
            assert shown(answer, "Position", "x")["parts"] == [str(20 + answer["frame"] / 8)]
            assert not shown(answer, "Position", "x")["editable"]
        assert section(answer, "Follows")["links"][0]["selected"] == f"e{ids[7]}"
        assert "not kept" in section(answer, "Label")["note"]
        assert page.look(moment=1)["frame"] == answer["frame"]
        assert world.digest() == digest
        frames = page.look(panel="chart")["chart"]["frames"]
        assert (len(frames) <= 8, frames[0], frames[-1]) == (True, 0, 12)
