"""Pong that plays itself: tags, filters and a `Min` fold. Add `--window` to watch."""

import argparse
import importlib.util

import ecsjobs as ecs
from ecsjobs import Min, Read, Time, With, Write, f64

WIDTH, HEIGHT = 512, 256
RACKET_WIDTH, RACKET_HEIGHT = 10, 50
BALL_RADIUS = 5
LEFT_WALL, RIGHT_WALL = 20, 502


@ecs.component
class Position:
    x: f64
    y: f64


@ecs.component
class Velocity:
    x: f64
    y: f64


@ecs.component
class Ball: ...


@ecs.component
class Racket: ...


@ecs.resource
class LowestBall:
    y: f64


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]) -> None:
    pos.x += vel.x * time.dt
    pos.y += vel.y * time.dt


@ecs.system(With[Ball])
def bounce(pos: Read[Position], vel: Write[Velocity]) -> None:
    if pos.x >= RIGHT_WALL:
        vel.x = -abs(vel.x)
    if pos.x <= LEFT_WALL:
        vel.x = abs(vel.x)
    if pos.y >= HEIGHT - BALL_RADIUS:
        vel.y = -abs(vel.y)
    if pos.y <= BALL_RADIUS:
        vel.y = abs(vel.y)


@ecs.system(With[Ball])
def find_lowest_ball(pos: Read[Position], lowest: Min[LowestBall]) -> None:
    lowest.y = min(lowest.y, pos.y)


@ecs.system(With[Racket])
def follow_ball(pos: Write[Position], lowest: Read[LowestBall]) -> None:
    pos.y = min(max(lowest.y - RACKET_HEIGHT / 2, 0), HEIGHT - RACKET_HEIGHT)


schedule = ecs.Schedule(move, bounce, find_lowest_ball, follow_ball)


def new_world() -> ecs.World:
    world = ecs.World()
    world.spawn(Racket, Position(5, 0))
    world.spawn(Ball, Position(25, 25), Velocity(400, 260))
    return world


def watch(world: ecs.World, frames: int | None) -> None:
    import pyray as ray

    schedule.compile(world)
    ray.set_trace_log_level(ray.TraceLogLevel.LOG_WARNING)
    ray.init_window(WIDTH, HEIGHT, "Pong")
    if not ray.is_window_ready():
        raise SystemExit("No window could be opened. Run on a display with OpenGL 3.3, or without --window.")
    ray.set_target_fps(60)
    while not ray.window_should_close() and world.resource(Time).frame != frames:
        schedule.run(world, dt=1 / 60)
        ray.begin_drawing()
        ray.clear_background(ray.BLACK)
        for pos in world.query(Read[Position], With[Racket]):
            ray.draw_rectangle(int(pos.x), int(pos.y), RACKET_WIDTH, RACKET_HEIGHT, ray.RAYWHITE)
        for pos in world.query(Read[Position], With[Ball]):
            ray.draw_circle(int(pos.x), int(pos.y), BALL_RADIUS, ray.RAYWHITE)
        ray.end_drawing()
    ray.close_window()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--window", action="store_true", help="watch it (needs raylib)")
    parser.add_argument("--frames", type=int, help="default: 60, or until the window is closed")
    options = parser.parse_args()
    if options.window and not importlib.util.find_spec("pyray"):
        parser.error("--window needs raylib. Run `pip install '.[raylib]'`")
    if (options.frames or 0) < 0:
        parser.error("--frames is 0 or more")
    world = new_world()
    if options.window:
        watch(world, options.frames)
    else:
        schedule.run(world, frames=60 if options.frames is None else options.frames, dt=1 / 30)
    for name, tag in (("ball", With[Ball]), ("racket", With[Racket])):
        pos = world.query(Read[Position], tag).single()
        print(f"{name} at ({pos.x:.1f}, {pos.y:.1f})")


if __name__ == "__main__":
    main()
