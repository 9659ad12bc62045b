"""Spinning bodies with a Quat field, and with the same arithmetic written out on separate floats."""

import numpy as np
from scipy.spatial.transform import Rotation

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from ecsjobs import Quat, Read, Vec3, Write, f32


@ecs.component
class Body:
    turn: Quat
    tip: Vec3


@ecs.component
class Rotor:
    step: Quat
    arm: Vec3


@ecs.system
def spin(body: Write[Body], rotor: Read[Rotor]) -> None:
    body.turn = (body.turn * rotor.step).normalized()
    body.tip = body.turn.rotate(rotor.arm)


@ecs.component
class FloatBody:
    x: f32
    y: f32
    z: f32
    w: f32 = 1.0
    tip_x: f32 = 0.0
    tip_y: f32 = 0.0
    tip_z: f32 = 0.0


@ecs.component
class FloatRotor:
    x: f32
    y: f32
    z: f32
    w: f32
    arm_x: f32
    arm_y: f32
    arm_z: f32


@ecs.system
def spin_floats(a: Write[FloatBody], b: Read[FloatRotor]) -> None:
    x = a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y
    y = a.w * b.y + a.y * b.w + a.z * b.x - a.x * b.z
    z = a.w * b.z + a.z * b.w + a.x * b.y - a.y * b.x
    w = a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z
    length = np.sqrt(x * x + y * y + z * z + w * w)
    x, y, z, w = x / length, y / length, z / length, w / length
    a.x, a.y, a.z, a.w = x, y, z, w
    tx = 2 * (y * b.arm_z - z * b.arm_y)
    ty = 2 * (z * b.arm_x - x * b.arm_z)
    tz = 2 * (x * b.arm_y - y * b.arm_x)
    a.tip_x = b.arm_x + w * tx + (y * tz - z * ty)
    a.tip_y = b.arm_y + w * ty + (z * tx - x * tz)
    a.tip_z = b.arm_z + w * tz + (x * ty - y * tx)


def scenes(count: int) -> tuple[Scene, Scene]:
    random = np.random.default_rng(0)
    steps = Rotation.random(count, random).as_quat().astype(np.float32)
    arms = random.uniform(-1, 1, (count, 3)).astype(np.float32)

    def check(world: ecs.World, ids: np.ndarray, frames: int, kind: type, *fields: str) -> None:
        query = world.query(Read[kind])
        tips = np.column_stack([query.column(kind, field) for field in fields])
        expected = Rotation.from_rotvec(Rotation.from_quat(steps).as_rotvec() * frames).apply(arms)
        rows = columns.places(ids, query.entities())
        np.testing.assert_allclose(tips[rows], expected, atol=1e-6 * (frames + 1))  # each frame rounds

    floats = Scene(
        [spin_floats],
        lambda world: world.spawn_batch(count, FloatBody, FloatRotor(*steps.T, *arms.T)),
        lambda *state: check(*state, FloatBody, "tip_x", "tip_y", "tip_z"),
    )
    quats = Scene(
        [spin],
        lambda world: world.spawn_batch(count, Body, Rotor(steps, arms)),
        lambda *state: check(*state, Body, "tip"),
    )
    return floats, quats


def measure(bench: Bench) -> None:
    for count in bench.size([10_000, 1_000_000], [5_000]):
        floats, quats = scenes(count)
        sides = floats.side("floats"), quats.side("Quat")
        race = bench.race(f"{amount(count)} entities", *sides, pace=FINE_PACE)
        bench.at_most(f"{race.title}: time against separate floats", race.ratio("Quat", "floats"), 1.1)
