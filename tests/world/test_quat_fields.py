"""A `Quat` is a field wherever a vector is one, and is the identity where it is left out."""

import copy
import pickle
from typing import Annotated

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ecsjobs as ecs
from ecsjobs import *

A, B = Quat(0.5, -0.5, 0.5, -0.5), Quat(0, 0.6, 0, 0.8)


def declared(kind, name, **fields):
    return kind(type(name, (), {"__annotations__": fields, "__module__": __name__}))


Pose = declared(ecs.component, "Pose", place=Vec3, turn=Quat)
Loose = declared(ecs.component(storage="sparse"), "Loose", turn=Quat)
Tilt = declared(ecs.component(storage="shared"), "Tilt", turn=Quat)
Camera = declared(ecs.resource, "Camera", zoom=f32, turn=Quat)
Best = declared(ecs.resource, "Best", score=f32, turn=Quat)
Turned = declared(ecs.event, "Turned", flag=bool, turn=Quat)
Joint = declared(ecs.relation, "Joint", flag=bool, turn=Quat)
TYPES = [Pose, Loose, Tilt, Camera, Turned, Joint]


def turns(world):
    return [Quat(*row) for row in world.query(Pose).column(Pose, "turn")]


def test_spawning_and_handles(world):
    bare = world.spawn(Pose, Loose, Tilt)
    assert {copy.copy(world.get(bare, kind).turn) for kind in (Pose, Loose, Tilt)} == {Quat()}
    assert world.resource(Camera).turn == Quat()
    assert "turn=Quat(0.0, 0.0, 0.0, 1.0)" in str(world.inspect(bare))
    world.despawn(bare)
    first, _ = world.spawn_batch(2, Pose(place=(1, 2, 3)))
    world.spawn_batch(2, Pose(turn=[A, B]))
    world.spawn_batch(2, Pose(turn=Quat(z=np.array([1, 0]), w=np.array([0, -1]))))
    pose = world.get(first, Pose)
    pose.turn *= A
    pose.turn.w = 0.5
    assert turns(world) == [Quat(0.5, -0.5, 0.5, 0.5), Quat(), A, B, Quat(0, 0, 1, 0), Quat(w=-1)]


@pytest.mark.parametrize("wrong", [0.5, Vec3(0, 90, 0), (0, 90, 0)])
def test_angles_are_no_rotation(world, wrong):
    with pytest.raises(FieldError, match=r"Pose\.turn is Quat"):
        world.spawn(Pose(turn=wrong))
    with pytest.raises(FieldError, match=r"Pose\.turn"):
        world.spawn_batch(3, Pose(turn=wrong))
    with pytest.raises(FieldError, match=r"Camera\.turn"):
        Worlds(world, [1, 2]).set_resource(Camera(turn=wrong))
    assert len(world) == 0


@ecs.system(With[Loose])
def pass_on(
    entity: Entity,
    pose: Write[Pose],
    tilt: Read[Tilt],
    camera: Read[Camera],
    joints: Links[Joint],
    best: ArgMax[Best],
    sent: Send[Turned],
    commands: Commands,
):
    for _, joint in joints.outgoing(entity):
        commands.spawn(Pose(turn=joint.turn))
    commands.spawn(Pose(pose.place))
    commands.spawn(Pose(turn=camera.turn * tilt.turn))
    commands.relate(entity, Joint(True), entity)
    sent.send(Turned(True))
    sent.send(Turned(turn=pose.turn))
    best.score, best.turn = 1, pose.turn
    pose.turn.w = -pose.turn.w


def test_bodies_reach_them_everywhere(world, run):
    entity = world.spawn(Pose(turn=A), Loose, Tilt(B))
    world.relate(entity, Joint(turn=B), world.spawn())
    world.set_resource(Camera(turn=A))
    world.receive(Turned)
    schedule = run(pass_on)
    assert turns(world) == [Quat(0.5, -0.5, 0.5, 0.5), B, Quat(), A * B]
    assert world.receive(Turned) == [Turned(True, Quat()), Turned(False, A)]
    assert (world.link(entity, Joint, entity).turn, world.resource(Best).turn) == (Quat(), A)
    world.remove(entity, Loose)
    run(schedule)
    assert world.resource(Best).turn == Quat()


@ecs.chunk_system
def swap_parts(poses: Write[Pose]):
    last = poses.turn[:, 3]
    poses.turn = poses.turn[:, ::-1]
    poses.place[:, 0] = last
    poses.turn[1] = Quat(poses.turn[1, 0], w=0).inverse()


def test_a_chunk_system_sees_four_columns(world, run):
    world.spawn_batch(2, Pose(turn=[B, Quat()]))
    run(swap_parts)
    assert turns(world) == [Quat(0.8, 0, 0.6, 0), Quat(-1, 0, 0, 0)]
    assert [pose.place.x for pose in world.query(Pose)] == [B.w, 1]


@pytest.mark.parametrize("fold", [Sum, AddTo, Min, Max])
def test_a_fold_of_parts_is_refused(fold):
    for kind in (Pose, Camera):
        with pytest.raises(DeclarationError, match=r"turn, since .* no rotation.*ArgMax"):
            fold[kind]
    with pytest.raises(DeclarationError, match="compares the first field"):
        ArgMax[Loose]


def test_a_grid_takes_the_vector_beside_it(world, run):
    @ecs.job
    def look(camera: Write[Camera], poses: Annotated[Query[Read[Pose]], Grid(Pose, 1.0)]):
        for pose in poses.within(5, 5, 5, 1):
            camera.turn = pose.turn

    world.spawn_batch(2, Pose([(5, 5, 5), (0, 0, 0)], [A, B]))
    run(look)
    assert world.resource(Camera).turn == A
    with pytest.raises(DeclarationError, match="vector field"):
        Grid(declared(ecs.component, "Facing", turn=Quat), 1.0)


def test_tables_and_graphs_in_and_out(world):
    world.spawn_batch(2, Pose(turn=[A, B]))
    frame = world.query(Pose).to_pandas()
    assert frame[[f"Pose.turn.{axis}" for axis in "xyzw"]].to_numpy().tolist() == [list(A), list(B)]
    for table in (frame, world.query(Pose).to_arrow(), pd.DataFrame({"turn": [list(A), list(B)]})):
        world.spawn_table(table, Pose)
    world.spawn_table(frame[["Pose.place.x"]], Pose)
    with pytest.raises(FieldError, match=r"`turn\.w` is missing"):
        world.spawn_table(frame.drop(columns="Pose.turn.w"), Pose)
    assert turns(world) == [A, B] * 4 + [Quat()] * 2
    world.spawn_graph(nx.DiGraph([(0, 1, {"turn": A})]), Joint)
    world.spawn_graph(nx.DiGraph([(0, 1)]), Joint)
    assert [turn for *_, turn in world.to_networkx(Joint).edges(data="turn")] == [A, Quat()]


def test_copies_snapshots_and_many_worlds(world, tmp_path):
    entity = world.spawn(Pose(turn=A), Loose(B), Tilt(A))
    world.relate(entity, Joint(turn=B), entity)
    world.set_resource(Camera(turn=B))
    world.send(Turned(turn=A))
    digest, snapshot = world.digest(), world.snapshot()
    world.save(tmp_path / "world.ecs")
    copies = world.copy(), World.load(tmp_path / "world.ecs", TYPES), pickle.loads(pickle.dumps(world))
    assert [(each.digest(), turns(each)) for each in copies] == [(digest, [A])] * 3
    assert pickle.loads(pickle.dumps(A)) == A
    for columns in world.query(Write[Pose]).arrays():
        columns.turn[:, 3] = 0
    del columns
    assert world.digest() != digest
    world.restore(snapshot)
    assert world.digest() == digest
    worlds = Worlds(world, [1, 2, 3])
    worlds[:2].set_resource(Camera(turn=[B, A]))
    worlds[:1].set_resource(Camera)
    assert worlds.column(Camera, "turn").tolist() == [list(Quat()), list(A), list(B)]


def test_a_history_has_four_columns(world):
    world.set_resource(Camera(turn=A))
    history = world.collect(Camera)
    Schedule().run(world, compiled=False)
    assert history.to_pandas().filter(like="Camera.turn.").to_numpy().tolist() == [list(A)]


def test_a_saved_class_that_gains_one_gets_the_identity(world, tmp_path):
    kinds = {"C": ecs.component, "R": ecs.resource, "L": ecs.relation}
    old, new = (
        [declared(kind, name, x=i32, **more) for name, kind in kinds.items()] for more in ({}, {"turn": Quat})
    )
    entity = world.spawn(old[0](1))
    world.set_resource(old[1](2))
    world.relate(entity, old[2](3), entity)
    world.save(tmp_path / "world.ecs")
    loaded = World.load(tmp_path / "world.ecs", new)
    found = loaded.get(entity, new[0]), loaded.resource(new[1]), loaded.link(entity, new[2], entity)
    assert [(each.x, each.turn) for each in found] == [(1, Quat()), (2, Quat()), (3, Quat())]
