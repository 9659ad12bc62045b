"""A second process compiles nothing."""

SCRIPT = """
    import numba
    import ecsjobs as ecs
    from ecsjobs import *
    from ecsjobs.native import cache

    @ecs.component
    class Count:
        value: i32

    def doubled(value):
        return 2 * value

    @numba.njit
    def following(value):
        return value + 1

    @ecs.system
    def multiply(count: Read[Count], rng: Rng, commands: Commands):
        commands.spawn(Count(following(doubled(count.value)) + rng.integers(0, 1)))

    world = ecs.World()
    world.spawn(Count(3))
    ecs.Schedule(multiply).run(world, workers=2)
    print(cache.statistics.compiled, *world.query(Count).column(Count, "value"))
"""


def test_the_runtime_and_bodies_with_helpers_come_from_the_cache(python):
    python(SCRIPT)
    assert python(SCRIPT) == "0 3 7"
