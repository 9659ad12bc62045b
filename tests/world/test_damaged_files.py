"""A file that is not what `save` wrote raises `EcsError`, or else gives a world that is whole."""

import copy
import io
import pickle
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
from saved import MANIFEST, SCHEDULE, TYPES, content_of, full_world, members_of, write_members

from ecsjobs import EcsError, Entity, World


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "world.ecs"
    full_world().save(path)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "world.ecs"


def refusal(path):
    with pytest.raises(EcsError, match=r"^Cannot load .*world\.ecs: ") as caught:
        World.load(path, TYPES)
    return str(caught.value)


def named(members, ending):
    [name] = [name for name in members if name.endswith(f"{ending}.npy")]
    return name


def test_a_file_cut_anywhere_is_refused(sound, path):
    content = sound.read_bytes()
    for length in (*range(2, len(content), 97), *range(len(content) - 40, len(content))):
        path.write_bytes(content[:length])
        assert "damaged or cut short" in refusal(path)


def test_any_change_to_the_bytes_is_refused(sound, path):
    content, choose = sound.read_bytes(), random.Random(1)
    for _ in range(600):
        changed, place = bytearray(content), choose.randrange(len(content))
        match choose.randrange(5):
            case 0:
                changed[place:place] = choose.randbytes(choose.randint(1, 9))
            case 1:
                del changed[place : place + choose.randint(1, 9)]
            case 2:
                changed[place : place + 4] = choose.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f"])
            case _:
                changed[place] ^= 1 << choose.randrange(8)
        if changed != content:
            path.write_bytes(changed)
            refusal(path)
    for changed in (content + b"\0", content + content):
        path.write_bytes(changed)
        refusal(path)


def npz():
    np.savez(content := io.BytesIO(), x=np.arange(3))
    return content.getvalue()


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", pickle.dumps([1]), npz()], ids=len)
def test_a_foreign_file_is_called_that(path, content):
    path.write_bytes(content)
    assert "not a saved world" in refusal(path)


def test_a_newer_file_says_to_upgrade(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(MANIFEST, '{"format": "ecsjobs world", "version": 3}')
    assert "newer format 3, and this ecsjobs reads 2. Upgrade" in refusal(path)


def test_the_tools_of_these_tests_write_a_sound_file(sound, path):
    write_members(path, members_of(sound))
    assert World.load(path, TYPES).digest() == full_world().digest()


def header(shape, dtype="<i8"):
    described = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), described)
    return content.getvalue()


def claim_rows(members):
    members[MANIFEST]["tables"][0]["rows"] += 10**9
    members["ids.npy"] = header((len(members["ids.npy"]) + 10**9,))


LIES = {
    "rows": claim_rows,
    "slots": lambda m: m.update({"vacant.npy": header((2**40,))}),
    "links": lambda m: m.update({named(m, "Likes/.ends"): header((10**9, 2))}),
    "array": lambda m: m.update({named(m, "heights"): header((10**5, 10**5), "<f4")}),
    "buffer": lambda m: m[named(m, "marks.lengths")].fill(10**9),
    "negative buffer": lambda m: m.update({named(m, "marks.lengths"): np.array([4, -1])}),
    "events": lambda m: [mail.update(recent=10**9) for mail in m[MANIFEST]["mail"][1:2]],
    "far slot": lambda m: m["ids.npy"].put(0, 2**32 + 10**9),
    "twin ids": lambda m: m["ids.npy"].put(0, m["ids.npy"][1]),
    "stray link": lambda m: m[named(m, "Likes/.rings")].fill(10**6),
    "stray holder": lambda m: m[named(m, "Burning/.ids")].fill(2**32 + 9),
    "bool": lambda m: m[named(m, "awake")].view(np.uint8).fill(2),
    "dtype": lambda m: m.update({"ids.npy": m["ids.npy"].astype(">i8")}),
    "objects": lambda m: m.update({"vacant.npy": np.array([print], object)}),
    "absent": lambda m: m.pop(named(m, "Position/x")),
}


@pytest.mark.parametrize("lie", LIES.values(), ids=LIES)
def test_a_lie_under_right_checksums_is_refused_in_little_memory(sound, path, lie):
    lie(members := members_of(sound))
    write_members(path, members)
    tracemalloc.start()
    try:
        assert "damaged" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_a_compressed_member_is_never_inflated(sound, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, b" " * 10**7 + content_of(members_of(sound)[MANIFEST]))
    assert "is compressed" in refusal(path)


def places(tree):
    """Each (container, key) of a manifest, but for the insides of the classes' descriptions."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list) and key not in ("options", "fields", "enums"):
            yield from places(tree[key])


def mutate(members, choose):
    numbers = [-1, 0, 1, 2, 3, 5, 17, 2**31 - 1]
    if choose.random() < 0.5:
        container, key = choose.choice(list(places(members[MANIFEST])))
        if choose.random() < 0.2:
            del container[key]
        else:
            container[key] = choose.choice([*numbers * 2, 2**62, 2**70, 0.5, 1e308, None, True, "", [], {}])
    else:
        arrays = [held for held in members.values() if getattr(held, "size", 0) and held.dtype.kind == "i"]
        items = choose.choice([array for array in arrays if array.itemsize > 2]).reshape(-1)
        place, other = choose.randrange(len(items)), choose.randrange(len(items))
        choices = [items[other], items[place] ^ 1, ~items[place], choose.choice(numbers)]
        items[place] = choose.choice(choices)


@pytest.mark.parametrize("seed", range(3))
def test_mutations_under_right_checksums_give_a_refusal_or_a_world_that_works(sound, path, seed):
    original, choose, loaded = members_of(sound), random.Random(seed), 0
    for _ in range(150):
        members = copy.deepcopy(original)
        mutate(members, choose)
        write_members(path, members)
        try:
            world = World.load(path, TYPES)
        except EcsError:
            continue
        loaded += 1
        SCHEDULE.run(world, frames=3)
        repr(world), world.digest()
        world.spawn_batch(5)
        world.despawn(world.query(Entity).entities())
        world.check()
    assert 15 < loaded < 135
