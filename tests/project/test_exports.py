"""Public names are kept for good, so adding or dropping one means changing this file on purpose."""

import dataclasses

import pytest
import typer.main
from kit import Position, Trail

import ecsjobs as ecs
from ecsjobs.cli.commands import app
from ecsjobs.profiling.advice import Advice

EXPORTED = """
    component resource event relation system chunk_system job Time Prefab ChildOf
    f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 Array Buffer Vec2 Vec3 Quat Entity NO_ENTITY
    World Query Grid SortedBy Not Transitive variables
    Read Write With Without AnyOf Changed Added Removed Enabled Sum Min Max Send Receive
    AddTo ArgMin ArgMax Each Index
    Commands Rng Links Parent Schedule group sync record explore tune sweep parameter_grid
    Snapshot Worlds Episode vector_env Cells History
    EcsError DeclarationError FieldError CompileError ScheduleError SystemFailed DeadEntityError
    MissingComponentError CycleError BusyError LimitError
"""
CLASSES = {
    "World": """
        seed chunk_bytes strict dropped_commands spawn spawn_batch despawn add remove alive has get enable
        disable enabled clone query inspect set_resource resource send receive forget relate unrelate targets
        sources link solve digest check merge copy save load snapshot restore collect
        spawn_table spawn_graph to_networkx state set_state
    """,
    "Snapshot": "nbytes",
    "Worlds": "reset column set_resource",
    "Episode": "reward terminated truncated",
    "Query": """
        single entities column arrays to_arrow to_pandas within nearest offset at count around random_empty
        k_nearest
    """,
    "Schedule": "run compile explain plan steps watch",
    "Commands": "spawn clone despawn add remove enable disable relate unrelate set_state",
    "Rng": """
        random uniform integers normal exponential lognormal gamma beta poisson binomial choice shuffle
        permutation
    """,
    "History": "close to_pandas to_arrow",
    "Entity": "index generation",
    "Time": "dt elapsed frame",
    "Vec2": "x y axes dot cross length normalized lerp",
    "Vec3": "x y z axes dot cross length normalized lerp",
    "Quat": "x y z w axes from_axis_angle rotate inverse normalized slerp",
}
OPTIONS = {
    "explore": "-m --port --paused --no-browser",
    "profile": "-m --output -o --frames --spans-per-worker",
    "explain": "-m --whole",
    "tune": "-m --after --frames --trials --workers -w",
    "compare": "",
    "cache": "--clear",
}


def public(value):
    """Its attributes, but for those of a built-in type that it extends."""
    bases = (value if isinstance(value, type) else type(value)).__mro__
    inherited = {name for base in bases if base.__module__ in ("builtins", "numpy") for name in dir(base)}
    return {name for name in dir(value) if not name.startswith("_")} - inherited


def words(text):
    return set(text.split())


def test_the_exported_names():
    assert sorted(ecs.__all__) == sorted(EXPORTED.split())


def test_the_attributes_of_exported_classes():
    classes = {name: value for name in ecs.__all__ if isinstance(value := getattr(ecs, name), type)}
    found = {name: public(cls) for name, cls in classes.items()}
    errors = {name: "world" for name, cls in classes.items() if issubclass(cls, ecs.EcsError)}
    assert found == {name: words((CLASSES | errors).get(name, "")) for name in classes}


def test_the_attributes_of_instances_and_results(world):
    given = {}

    @ecs.system(python=True)
    def move(pos: ecs.Write[Position], commands: ecs.Commands, rng: ecs.Rng, links: ecs.Links[ecs.ChildOf]):
        pos.x += 1
        given.update(commands=commands, rng=rng, links=links)

    entity, schedule = world.spawn(Position, Trail), ecs.Schedule(move)
    with ecs.record() as trace:
        schedule.run(world, workers=1)
    (profile,) = trace.summary().profiles
    (step,), (change,) = schedule.steps(world), schedule.watch(world, entity)
    (columns,) = world.query(Position).arrays()
    expected = [
        (world, CLASSES["World"]),
        (world.query(Position), CLASSES["Query"]),
        (world.query(ecs.SortedBy(Position, "x")), CLASSES["Query"]),
        (schedule, CLASSES["Schedule"]),
        (given["commands"], CLASSES["Commands"]),
        (given["rng"], CLASSES["Rng"]),
        (given["links"], "targets sources outgoing incoming"),
        (world.get(entity, Position), "x y"),
        (columns, "x y"),
        (world.get(entity, Trail).marks, " ".join(name for name in dir(list) if name[0] != "_")),
        (world.inspect(entity), ""),
        (ecs.Grid(Position, cell=1.0), ""),
        (ecs.Transitive[ecs.ChildOf], ""),
        (ecs.Not((entity, Position)), ""),
        (ecs.sync, ""),
        (ecs.SystemFailed("", "move", entity), "system entity world"),
        (schedule.plan, "graph stages"),
        (schedule.plan.stages[0], "systems sync"),
        (step, "frame system sync"),
        (change, "frame system sync before after"),
        (trace, "spans summary save"),
        (trace.spans[0], "frame worker systems entities start_ns end_ns kind name commands"),
        (trace.summary(), "profiles compile_ns lost_spans warnings"),
        (
            profile,
            """frames workers entities frame_ns worker_use systems syncs critical_path critical_ns
            predicted_ns predicted_speed_up advice advice_workers verdict cap""",
        ),
        (profile.systems[0], "name systems work_ns elapsed_ns entities ns_per_entity critical note"),
        (profile.syncs[0], "name reason commands applying_ns waiting_ns"),
        (ecs.tune(schedule, world, frames=1, workers=[1], trials=1), "workers trials"),
    ]
    for value, names in expected:
        assert public(value) == words(names), type(value)
    fields = {field.name for field in dataclasses.fields(Advice)}
    assert fields == words("kind systems problem fix stake_ns redesign")


def test_the_commands_and_their_options():
    found = {
        name: {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")}
        for name, command in typer.main.get_command(app).commands.items()
    }
    assert found == {name: words(flags) for name, flags in OPTIONS.items()}


def test_what_only_the_runtime_makes_says_where_it_comes_from():
    with pytest.raises(ecs.DeclarationError, match="square brackets"):
        ecs.Query(ecs.Read[Position])
    with pytest.raises(ecs.DeclarationError, match="commands: Commands"):
        ecs.Commands()
