"""Flocking as one parallel system that finds its neighbours through a `Grid`. Add `--window` to watch."""

import argparse
import importlib.util
from typing import Annotated

import numpy as np

import ecsjobs as ecs
from ecsjobs import Grid, Query, Read, Time, Vec2, Write

WIDTH, HEIGHT = 1280, 720
SIGHT, PERSONAL_SPACE, SPEED = 16.0, 7.0, 90.0
COHESION, ALIGNMENT, SEPARATION = 6.0, 6.0, 60.0


@ecs.component
class Position:
    x: ecs.f32
    y: ecs.f32


@ecs.component
class Velocity:
    value: Vec2


Flock = Annotated[Query[Read[Position], Read[Velocity]], Grid(Position, cell=SIGHT, wrap=(WIDTH, HEIGHT))]


@ecs.system
def fly(pos: Write[Position], vel: Write[Velocity], flock: Flock, time: Read[Time]) -> None:
    # `flock` shows every boid as it was when this system began, so writing our own is no race.
    centre = heading = crowding = Vec2(0.0, 0.0)
    seen = 0  # ends at 1 or more: a boid sees itself
    for other_pos, other_vel in flock.within(pos.x, pos.y, SIGHT):
        dx, dy = flock.offset(other_pos.x - pos.x, other_pos.y - pos.y)
        towards = Vec2(dx, dy)
        seen += 1
        centre += towards
        heading += other_vel.value
        if towards.length() < PERSONAL_SPACE:
            crowding += towards.normalized()
    steering = (COHESION * centre + ALIGNMENT * heading) / seen - SEPARATION * crowding
    vel.value = (vel.value + steering * time.dt).normalized() * SPEED
    pos.x = (pos.x + vel.value.x * time.dt) % WIDTH
    pos.y = (pos.y + vel.value.y * time.dt) % HEIGHT


schedule = ecs.Schedule(fly)


def new_world(count: int, seed: int = 0) -> ecs.World:
    random = np.random.default_rng(seed)
    angle = random.uniform(0, 2 * np.pi, count)
    world = ecs.World()
    world.spawn_batch(
        count,
        Position(random.uniform(0, WIDTH, count), random.uniform(0, HEIGHT, count)),
        Velocity(Vec2(SPEED * np.cos(angle), SPEED * np.sin(angle))),
    )
    return world


def alignment(world: ecs.World) -> float:
    """Near 0 when the boids fly every way, and 1 when all fly the same way."""
    velocities = world.query(Read[Velocity]).column(Velocity, "value")
    return float(np.linalg.norm(velocities.mean(axis=0)) / SPEED)


def paint(world: ecs.World, pixels: np.ndarray) -> None:
    """Fade the picture, which leaves trails, and add a dot for each boid, coloured by its heading."""
    pixels -= pixels // 8 + (pixels > 0)
    boids = world.query(Read[Position], Read[Velocity])
    x, y = boids.column(Position, "x").astype(int), boids.column(Position, "y").astype(int)
    colours = 165 + boids.column(Velocity, "value") @ np.array([[1, -0.5, -0.5], [0, 0.86, -0.86]])
    for right, down in np.ndindex(2, 2):
        pixels[(y + down) % HEIGHT, (x + right) % WIDTH] = colours.clip(0, 255)


def watch(world: ecs.World, frames: int | None, workers: int | None) -> None:
    import pyray as ray

    schedule.compile(world)
    ray.set_trace_log_level(ray.TraceLogLevel.LOG_WARNING)
    ray.init_window(WIDTH, HEIGHT, "Boids")
    if not ray.is_window_ready():
        raise SystemExit("No window could be opened. Run on a display with OpenGL 3.3, or without --window.")
    ray.set_target_fps(60)
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    address = ray.ffi.cast("void *", pixels.ctypes.data)
    rgb = ray.PixelFormat.PIXELFORMAT_UNCOMPRESSED_R8G8B8
    texture = ray.load_texture_from_image(ray.Image(address, WIDTH, HEIGHT, 1, rgb))
    while not ray.window_should_close() and world.resource(Time).frame != frames:
        schedule.run(world, workers=workers)
        paint(world, pixels)
        ray.update_texture(texture, address)
        ray.begin_drawing()
        ray.draw_texture(texture, 0, 0, ray.WHITE)
        ray.draw_fps(10, 10)
        ray.end_drawing()
    ray.close_window()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", action="store_true", help="watch it (needs raylib)")
    parser.add_argument("--boids", type=int, default=5_000)
    parser.add_argument("--frames", type=int, help="default: 300, or until the window is closed")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if options.window and not importlib.util.find_spec("pyray"):
        parser.error("--window needs raylib. Run `pip install '.[raylib]'`")
    if any(given is not None and given < 1 for given in (options.boids, options.frames, options.workers)):
        parser.error("--boids, --frames and --workers are 1 or more")
    world = new_world(options.boids)
    before = alignment(world)
    if options.window:
        watch(world, options.frames, options.workers)
    else:
        schedule.run(world, frames=options.frames or 300, workers=options.workers)
    print(f"{len(world):,} boids; alignment went from {before:.2f} to {alignment(world):.2f}")
    print(f"digest {world.digest()}")


if __name__ == "__main__":
    main()
