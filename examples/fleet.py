"""Two fleets fight in three dimensions. Each ship's turrets are its children. Add `--window` to watch."""

import argparse
import importlib.util
import itertools
import math
from typing import Annotated, Any

import numpy as np

import ecsjobs as ecs
from ecsjobs import (
    NO_ENTITY,
    AddTo,
    ChildOf,
    Commands,
    Entity,
    Grid,
    Parent,
    Prefab,
    Quat,
    Query,
    Read,
    Rng,
    Time,
    Vec3,
    With,
    Write,
    f32,
    i32,
)

AHEAD, UP = Vec3(0, 0, 1), Vec3(0, 1, 0)
SPEED, TURN_RATE, GRIP = 30.0, 1.0, 1.5  # each for a second. By GRIP, the course follows the nose
RANGE, DAMAGE, RELOAD, CANDIDATES = 45.0, 4.0, 1.0, 6
BEAM_SECONDS = 0.08


@ecs.component
class Body:
    place: Vec3 = Vec3()
    velocity: Vec3 = Vec3()
    turn: Quat = Quat()


@ecs.component
class Hull:
    points: f32 = 100.0


@ecs.component
class Red: ...


@ecs.component
class Blue: ...


@ecs.component
class Turret:
    """It covers the half of the sky that is above it."""

    offset: Vec3  # these two are in its ship's frame
    tilt: Quat
    ready_in: f32 = 0.0
    target: Entity = NO_ENTITY  # of this frame's shot, if there is one
    aim: Vec3 = Vec3()  # where its last shot landed


@ecs.resource
class Muster:
    ships: i32  # in each fleet


Reds = Annotated[Query[Read[Body], Read[Hull], With[Red]], Grid(Body, cell=RANGE / 2, field="place")]
Blues = Annotated[Query[Read[Body], Read[Hull], With[Blue]], Grid(Body, cell=RANGE / 2, field="place")]


@ecs.job
def launch(
    designs: Query[Entity, Read[Body], With[Prefab, Hull]], muster: Read[Muster], rng: Rng, commands: Commands
) -> None:
    """Each fleet forms up behind the middle, facing as its design does."""
    spread = 4.0 * math.cbrt(muster.ships)
    for design, body in designs:
        for _ in range(muster.ships):
            place = Vec3(rng.normal(0, 1.5), rng.normal(0, 0.6), rng.normal(-3, 0.5)) * spread
            roll = Quat.from_axis_angle(AHEAD, rng.uniform(-1, 1))
            commands.add(commands.clone(design), Body(body.turn.rotate(place), Vec3(), body.turn * roll))


def steer(body: Body, enemies: Reds | Blues, dt: float) -> None:
    """Swing the nose towards the nearest enemy."""
    here = body.place
    nearest = enemies.nearest(here.x, here.y, here.z, math.inf)
    if nearest != NO_ENTITY:
        nose, wanted = body.turn.rotate(AHEAD), (enemies[nearest][0].place - here).normalized()
        angle = min(math.atan2(nose.cross(wanted).length(), nose.dot(wanted)), TURN_RATE * dt)
        body.turn = (Quat.from_axis_angle(nose.cross(wanted), angle) * body.turn).normalized()


def choose(turret: Turret, body: Body, enemies: Reds | Blues) -> None:
    """Of the nearest few that it can see, take the weakest."""
    turret.target, here, least = NO_ENTITY, body.place, math.inf
    if turret.ready_in > 0:
        return
    for candidate in enemies.k_nearest(here.x, here.y, here.z, CANDIDATES, RANGE):
        other, hull = enemies[candidate]
        if hull.points < least and (other.place - here).dot(body.turn.rotate(UP)) > 0:
            turret.target, turret.aim, least = candidate, other.place, hull.points


@ecs.system(With[Red, Hull])
def steer_reds(body: Write[Body], enemies: Blues, time: Read[Time]) -> None:
    steer(body, enemies, time.dt)


@ecs.system(With[Blue, Hull])
def steer_blues(body: Write[Body], enemies: Reds, time: Read[Time]) -> None:
    steer(body, enemies, time.dt)


@ecs.system(With[Hull])
def fly(body: Write[Body], time: Read[Time]) -> None:
    body.velocity = body.velocity.lerp(body.turn.rotate(AHEAD) * SPEED, GRIP * time.dt)
    body.place += body.velocity * time.dt


@ecs.system
def carry(body: Write[Body], turret: Read[Turret], ship: Parent[Body]) -> None:
    body.place, body.turn = ship.place + ship.turn.rotate(turret.offset), ship.turn * turret.tilt


@ecs.system(With[Red])
def aim_reds(turret: Write[Turret], body: Read[Body], enemies: Blues) -> None:
    choose(turret, body, enemies)


@ecs.system(With[Blue])
def aim_blues(turret: Write[Turret], body: Read[Body], enemies: Reds) -> None:
    choose(turret, body, enemies)


@ecs.system
def fire(turret: Write[Turret], hulls: Query[AddTo[Hull]], rng: Rng, time: Read[Time]) -> None:
    """Many turrets may hit one ship. A fold adds up their damage, and they still run in parallel."""
    turret.ready_in -= time.dt
    if turret.target in hulls:
        hulls[turret.target].points -= DAMAGE * rng.uniform(0.5, 1.5)
        turret.ready_in = RELOAD


@ecs.system
def sink(entity: Entity, hull: Read[Hull], commands: Commands) -> None:
    if hull.points <= 0:
        commands.despawn(entity)  # and with it, its turrets


schedule = ecs.Schedule(steer_reds, steer_blues, fly, carry, aim_reds, aim_blues, fire, sink)


def new_world(ships: int, seed: int = 0) -> ecs.World:
    world = ecs.World(seed=seed)
    for side, heading in ((Red, 0.0), (Blue, math.pi)):
        design = world.spawn(Prefab, side, Hull, Body(turn=Quat.from_axis_angle(UP, heading)))
        for tilt in (Quat(), Quat.from_axis_angle(AHEAD, math.pi)):
            turret = Turret(offset=tilt.rotate(UP) * 0.6 - AHEAD * 0.5, tilt=tilt)
            world.relate(world.spawn(Prefab, side, Body, turret), ChildOf, design)
    world.set_resource(Muster(ships))
    ecs.Schedule(launch, ecs.sync, carry).run(world, dt=0)
    return world


def census(world: ecs.World) -> str:
    return f"{len(world.query(Hull, Red)):,} red ships and {len(world.query(Hull, Blue)):,} blue"


# The window draws everything as one mesh, which NumPy fills with triangles.

WIDTH, HEIGHT = 1280, 720
_NOSE, _LEFT, _RIGHT, _TOP, _KEEL = (0, 0, 2.4), (-1.3, 0, -1.4), (1.3, 0, -1.4), (0, 0.6, -1), (0, -0.6, -1)
DART = np.array([(_NOSE, wing, fin) for wing in (_LEFT, _RIGHT) for fin in (_TOP, _KEEL)])
DART = np.concatenate([DART, [(_LEFT, _TOP, _RIGHT), (_LEFT, _KEEL, _RIGHT)]])
BARREL = np.array([[(-0.25, 0, 0), (0.25, 0, 0), (0, 0.9, 0.3)], [(0, 0, -0.3), (0, 0, 0.3), (0, 0.9, 0.3)]])
SUN = np.array([0.48, 0.8, 0.36])
PAINTS = {Red: np.array([255, 96, 72]), Blue: np.array([80, 170, 255])}


def _placed(model: np.ndarray, found: Query, paint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A model's triangles at each match, and a colour for each triangle."""
    turns = Quat(*found.column(Body, "turn").T)
    axes = np.array([list(turns.rotate(Vec3(*axis))) for axis in np.eye(3)]).transpose(2, 0, 1)
    corners = model.reshape(-1, 3) @ axes + found.column(Body, "place")[:, None]
    normals = np.cross(model[:, 1] - model[:, 0], model[:, 2] - model[:, 0])
    light = abs(normals / np.linalg.norm(normals, axis=1, keepdims=True) @ axes @ SUN)
    return corners.reshape(-1, 3, 3), (0.35 + 0.65 * light.reshape(-1, 1)) * paint


def _beams(turrets: Query, paint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firing = turrets.column(Turret, "ready_in") > RELOAD - BEAM_SECONDS
    start, end = turrets.column(Body, "place")[firing], turrets.column(Turret, "aim")[firing]
    return np.stack([start, start + tuple(UP * 0.4), end], axis=1), np.tile((paint + 255) / 2, (len(end), 1))


def triangles(world: ecs.World) -> tuple[np.ndarray, np.ndarray]:
    """The corners of all that is to be seen, and the colour of each corner."""
    parts = []
    for side, paint in PAINTS.items():
        ships, turrets = world.query(Read[Body], Hull, side), world.query(Read[Body], Read[Turret], side)
        parts += [
            _placed(DART, ships, paint),
            _placed(BARREL, turrets, (paint + 255) / 2),
            _beams(turrets, paint),
        ]
    corners, colours = map(np.concatenate, zip(*parts, strict=True))
    opaque = np.column_stack([colours, np.full(len(colours), 255)]).astype(np.uint8)
    return corners.astype(np.float32).reshape(-1, 3), opaque.repeat(3, axis=0)


def watch(world: ecs.World, frames: int | None, workers: int | None, screenshot: str | None) -> None:
    import pyray as ray

    def pointer(array: np.ndarray, kind: str = "void *") -> Any:
        return ray.ffi.cast(kind, array.ctypes.data)

    schedule.compile(world)
    ray.set_trace_log_level(ray.TraceLogLevel.LOG_WARNING)
    ray.init_window(WIDTH, HEIGHT, "Fleet")
    if not ray.is_window_ready():
        raise SystemExit("No window could be opened. Run on a display with OpenGL 3.3, or without --window.")
    ray.set_target_fps(60)
    ray.rl_set_clip_planes(1, 100_000)
    distance = 25.0 * math.cbrt(world.resource(Muster).ships)
    camera = ray.Camera3D((distance * 0.85, distance * 0.4, distance * 0.3), (0, 0, 0), tuple(UP), 50, 0)
    room = 3 * len(DART) * len(world)  # no entity has more triangles than a ship, and none is born
    mesh, material, blank = ray.Mesh(), ray.load_material_default(), np.zeros((room, 3), np.float32)
    mesh.vertexCount, mesh.vertices, mesh.colors = (
        room,
        pointer(blank, "float *"),
        pointer(blank, "unsigned char *"),
    )
    ray.upload_mesh(mesh, True)
    for frame in itertools.count(1):
        schedule.run(world, workers=workers)
        corners, colours = triangles(world)
        for buffer, array in ((0, corners), (3, colours)):  # raylib's numbers for positions and colours
            ray.update_mesh_buffer(mesh, buffer, pointer(array), array.nbytes, 0)
        mesh.vertexCount = len(corners)
        drag = ray.get_mouse_delta() if ray.is_mouse_button_down(0) else ray.Vector2(0, 0)
        orbit = Quat.from_axis_angle(UP, -0.005 * drag.x).rotate(
            (camera.position.x, camera.position.y, camera.position.z)
        )
        camera.position = ray.Vector3(*(orbit * 0.9 ** ray.get_mouse_wheel_move()))
        ray.begin_drawing()
        ray.clear_background((6, 8, 18, 255))
        ray.begin_mode_3d(camera)
        ray.rl_disable_backface_culling()
        ray.draw_mesh(mesh, material, ray.matrix_identity())
        ray.end_mode_3d()
        ray.draw_text(f"{census(world)}. Drag to turn, scroll to zoom.", 12, 12, 20, ray.RAYWHITE)
        if frame == frames or ray.window_should_close():
            break
        ray.end_drawing()
    ray.rl_draw_render_batch_active()
    if screenshot and not ray.export_image(ray.load_image_from_screen(), screenshot):
        raise SystemExit(f"Could not write {screenshot}. Give a .png file in a folder that exists.")
    ray.close_window()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", action="store_true", help="watch it (needs raylib)")
    parser.add_argument("--ships", type=int, default=3_000, help="in each fleet")
    parser.add_argument("--frames", type=int, help="default: 1200, or until the window is closed")
    parser.add_argument("--skip", type=int, default=0, help="frames to run first")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--screenshot", help="save the window's last frame as this .png")
    options = parser.parse_args()
    if options.window and not importlib.util.find_spec("pyray"):
        parser.error("--window needs raylib. Run `pip install '.[raylib]'`")
    if options.screenshot and not options.window:
        parser.error("--screenshot needs --window")
    counts = options.ships, options.frames, options.workers
    if options.skip < 0 or any(given is not None and given < 1 for given in counts):
        parser.error("--ships, --frames and --workers are 1 or more, and --skip 0 or more")
    world = new_world(options.ships, options.seed)
    schedule.run(world, frames=options.skip, workers=options.workers)
    if options.window:
        watch(world, options.frames, options.workers, options.screenshot)
    else:
        schedule.run(world, frames=options.frames or 1200, workers=options.workers)
    print(f"After {world.resource(Time).elapsed:.1f} s there are {census(world)}")
    print(f"digest {world.digest()}")


if __name__ == "__main__":
    main()
