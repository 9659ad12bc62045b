"""The scratch memory of one world's cloning."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.log import Log, owned_logs
from ecsjobs.native.structs import Struct, address_of, at, words_at
from ecsjobs.native.word_maps import value_of
from ecsjobs.storage.commands.records import PlaybackRecord, Transition


class Original(Struct):
    """One of the family. Those that share a table form a list, in the family's order."""

    entity: int
    transition: Transition
    following: int  # the place of the next in its table, or 0
    in_table: int  # on the first of a table, how many there are; else 0


class Cloning(Struct):
    playback: PlaybackRecord
    copies: int
    size: int  # of the family
    originals: Log  # parents first
    places: Log  # a word map from an original's id to its place plus one
    made: Log  # the new ids, at [copy * size + place]
    scratch_map: Log
    links: Log
    ready: Log
    payload: Log


@inline
def original_at(cloning: Cloning, place: int) -> Original:
    return at(Original, cloning.originals.data)[place]


@native
def remapped(cloning: Cloning, copy: int, entity: int) -> int:
    """Its counterpart in that copy, if it is of the family."""
    place = value_of(cloning.places, entity) - 1
    return words_at(cloning.made.data)[copy * cloning.size + place] if place >= 0 else entity


class CloningMemory:
    def __init__(self, playback: PlaybackRecord) -> None:
        self.logs = owned_logs(Cloning)
        self.native = Cloning(playback=address_of(playback), **self.logs)
        self.address = address_of(self.native)
