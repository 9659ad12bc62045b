"""`Quat`, `cross` and `lerp` agree with SciPy and NumPy, and compiled bodies with plain Python to the bit."""

import math
import re

import numpy as np
import pytest
from kit import Body
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation, Slerp

import ecsjobs as ecs
from ecsjobs import CompileError, Quat, Read, Vec2, Vec3, Write, f32, f64
from ecsjobs.kernels.fingerprint import Fingerprint

UP, QUARTER = Vec3(0, 1, 0), Quat.from_axis_angle((0, 0, 1), math.pi / 2)
COUNT = 300


@ecs.component
class Given:
    a: Quat
    b: Quat
    u: Vec3
    v: Vec3
    angle: f64
    t: f32


@ecs.component
class Found:
    built: Quat
    product: Quat
    undone: Quat
    unit: Quat
    between: Quat
    turned: Vec3
    crossed: Vec3
    mixed: Vec3
    area: f32
    flat: Vec2
    by_constants: Vec3
    by_name: Quat


@ecs.system
def compute(given: Read[Given], found: Write[Found]):
    a, b, u, v, t = given.a, given.b, given.u, given.v, given.t
    found.built, found.product = Quat.from_axis_angle(u, given.angle), a * b
    found.undone, found.unit, found.between = a.inverse(), Quat(u.x, u.y, u.z, t).normalized(), a.slerp(b, t)
    found.turned, found.crossed, found.mixed = a.rotate(v), u.cross(v), u.lerp(v, t)
    found.area = Vec2(u.x, u.y).cross((v.x, v.y))
    found.flat = Vec2(u.x, u.y).lerp(t=t, other=Vec2(v.x, v.y))
    found.by_constants = QUARTER.rotate(UP.cross(v))
    found.by_name = ecs.Quat.from_axis_angle(radians=t, axis=(0, 2, 0))
    found.by_name *= Quat(z=1, w=0) if a == b else Quat()


def outcome(*given, **options):
    world = ecs.World()
    world.spawn_batch(len(given[0]), Given(*given), Found)
    with np.errstate(all="ignore"):
        ecs.Schedule(compute).run(world, **options)
    return {name: world.query(Found).column(Found, name) for name in Found.__annotations__}


def ordinary():
    random = np.random.default_rng(0)
    a, b = (Rotation.random(COUNT, random) for _ in range(2))
    steps = random.normal(size=(100, 3)) * np.logspace(-9, 0, 100)[:, None]
    b[:100] = a[:100] * Rotation.from_rotvec(steps)
    signs = random.choice([-1, 1], (COUNT, 1))
    u, v = random.normal(size=(2, COUNT, 3)).astype(np.float32)
    angle = random.normal(size=COUNT) * np.logspace(-3, 7, COUNT)
    return a.as_quat(), b.as_quat() * signs, u, v, angle, random.random(COUNT, np.float32)


def assert_same_rotations(found, expected, radians=1e-6):
    assert_allclose(np.linalg.norm(np.asarray(found), axis=-1), 1, atol=5e-7)
    assert np.max((Rotation.from_quat(np.asarray(found)) * expected.inv()).magnitude()) < radians


def test_results_agree_with_scipy_and_numpy():
    a, b, u, v, angle, t = given = ordinary()
    found, a, b = outcome(*given), Rotation.from_quat(a), Rotation.from_quat(b)
    axes = u / np.linalg.norm(u.astype(float), axis=1, keepdims=True)
    assert_same_rotations(found["built"], Rotation.from_rotvec(axes * angle[:, None]))
    assert_same_rotations(found["product"], a * b)
    assert_same_rotations(found["undone"], a.inv())
    assert_same_rotations(found["unit"], Rotation.from_quat(np.column_stack([u, t])))
    arcs = [Slerp([0, 1], Rotation.concatenate([a[n], b[n]]))(t[n]) for n in range(COUNT)]
    assert_same_rotations(found["between"], Rotation.concatenate(arcs))
    assert_allclose(found["turned"], a.apply(v), atol=2e-6)
    assert_array_equal(found["crossed"], np.cross(u, v))
    assert_array_equal(found["area"], np.cross(u, v)[:, 2])
    assert_allclose(found["mixed"], u * (1 - t[:, None]) + v * t[:, None], atol=1e-6)
    assert_array_equal(found["flat"], found["mixed"][:, :2])
    quarter = Rotation.from_euler("z", 90, degrees=True)
    assert_allclose(found["by_constants"], quarter.apply(np.cross([0, 1, 0], v)), atol=2e-6)
    assert_same_rotations(found["by_name"][100:], Rotation.from_rotvec(np.outer(t[100:], [0, 1, 0])))


def test_compiled_equals_plain_python_to_the_bit_on_any_values():
    random = np.random.default_rng(1)
    odd = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-45, 1e-22, 1e19, 3e38, math.pi, math.inf, math.nan]
    given = [np.concatenate([each, random.choice(odd, each.shape)]) for each in ordinary()]
    compiled, plain = outcome(*given), outcome(*given, compiled=False)
    for name in compiled:
        bits = (np.where(np.isnan(x), np.nan, x).view(np.int32) for x in (compiled[name], plain[name]))
        assert_array_equal(*bits, err_msg=name)


def test_a_body_that_rotates_is_cached_and_can_share_a_loop():
    fingerprint = Fingerprint(compute, [])
    assert fingerprint.is_complete and fingerprint.straight


def test_what_names_no_rotation_gives_the_identity():
    zero = Quat(0, 0, 0, 0)
    assert Quat.from_axis_angle(Vec3(), 2.0) == Quat.from_axis_angle(UP, 0) == zero.normalized() == Quat()
    assert zero.rotate(UP) == UP and zero.slerp(QUARTER, 0.5) == Quat().slerp(QUARTER, 0.5)
    assert repr(Quat().inverse()) == "Quat(0.0, 0.0, 0.0, 1.0)"


@pytest.mark.parametrize("length", [1e-44, 1e-21, 1e-15, 7, 1e15, 1e20, 1e38])
def test_an_axis_has_any_length(length):
    expected = Rotation.from_rotvec(np.array([1, 0, -1]) / math.sqrt(2))
    assert_same_rotations(Quat.from_axis_angle((length, 0, -length), 1), expected)


def test_half_turns_are_exact_and_any_finite_angle_gives_a_rotation():
    assert Quat.from_axis_angle(UP, math.pi).rotate((1, 2, 3)) == Vec3(-1, 2, -3)
    batch = np.asarray(Quat.from_axis_angle(UP, np.logspace(0, 308, 500)))
    assert_allclose(np.linalg.norm(batch, axis=1), 1, atol=2e-7)


def test_interpolation_meets_its_ends_and_goes_on_past_them():
    u, v = Vec3(1e8, 0.1, 0.7), Vec3(1, 0.1, 0.1)
    assert (u.lerp(v, 0), u.lerp(v, 1), u.lerp(v, 0.3).y) == (u, v, u.y)
    assert Vec2(1, 2).lerp((2, 4), -2) == Vec2(-1, -2)
    a, b = (Quat.from_axis_angle((1, 2, 2), angle) for angle in (0.3, 0.8))
    assert (a.slerp(b, 0), a.slerp(b, 1)) == (a, b)
    t = np.array([-3, 1.5, 9])
    assert_same_rotations(a.slerp(b, t), Rotation.from_rotvec(np.outer(0.3 + t / 2, [1, 2, 2]) / 3), 5e-6)


def test_slerp_of_equal_opposite_and_scaled_rotations():
    for same in (QUARTER, Quat(*(-part for part in QUARTER)), Quat(*(3 * part for part in QUARTER))):
        assert_same_rotations(QUARTER.slerp(same, 0.4), Rotation.from_quat(np.asarray(QUARTER)))
    assert_same_rotations(Quat().slerp(Quat(0, 0, 1, 0), 0.5), Rotation.from_quat(np.asarray(QUARTER)))


@pytest.mark.parametrize(
    ("statement", "compiled", "plain"),
    [
        ("g.v = g.a * g.v", "rotation.rotate(vector)", "rotation.rotate(vector)"),
        ("g.v *= g.a", "rotation.rotate(vector)", "rotation.rotate(vector)"),
        ("g.a = g.a * 0.5", "`slerp` takes a part", "`slerp` takes a part"),
        ("g.a = g.a + g.b", "`a * b` combines", "unsupported operand"),
        ("g.a = -g.a", "`inverse()` undoes", "bad operand"),
        ("g.a = g.a.lerp(g.b, 0.5)", "normalized and slerp", "no attribute 'lerp'"),
        ("g.a = g.t", "Quat.from_axis_angle", "Quat.from_axis_angle"),
        ("g.a = g.v", "Quat.from_axis_angle", "Quat.from_axis_angle"),
        ("g.v = g.a.rotate(Vec2(1, 2))", "uses a Vec2 as a Vec3", "`rotate` takes a Vec3"),
        ("g.a = Quat.from_axis_angle(1.0, g.v)", "a number as `axis`", "takes a Vec3, not 1.0"),
        ("g.v = g.u.lerp(g.v, g.v)", "a Vec3 as `t`", "`t` is a number"),
        ("g.v = g.u.lerp(g.v)", "argument: 't'", "argument: 't'"),
    ],
)
def test_mistakes_are_refused(world, run, statement, compiled, plain):
    scope = dict(globals())
    exec(f"def wrong(g: Write[Given]):\n    {statement}", scope)
    world.spawn(Given)
    errors = CompileError if run.compiled else (TypeError, AttributeError, ecs.EcsError)
    with pytest.raises(errors, match=re.escape(compiled if run.compiled else plain)):
        run(ecs.system(scope["wrong"]))


def test_a_tuple_stands_for_the_vector_of_a_dot_product_but_not_for_a_quats_four_parts(world, run):
    @ecs.system
    def project(body: ecs.Write[Body]):
        body.heading.x = body.place.dot((0.1, 2, 3))

    entity = world.spawn(Body((1, 2, 3)))
    run(project)
    assert world.get(entity, Body).heading.x == np.float32(0.1) + np.float32(4) + np.float32(9)
    with pytest.raises(TypeError, match=r"Quat\(\*parts\)"):
        ecs.Quat((0, 0, 0, 1))
