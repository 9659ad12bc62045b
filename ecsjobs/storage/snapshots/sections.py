"""The bytes of a snapshot, and the loops that write and read them.

A store is a list of parts, such as a table or a resource. A snapshot has a section for each part that is not
blank, in any order, under the part's place in a `Catalogue`. So any store can restore it, whatever else that
store has come to hold: a part with no section becomes as if it had never been made.

A part is either some plain runs of bytes, or has one function for all four actions:

    function(parts, part, MEASURE or CAPTURE, content) -> its size, or 0 if it is blank
    function(parts, part, CHECK, content) -> OK if it could be restored
    function(parts, part, RESTORE, content or `part.blank`) -> OK, unless a Buffer found no memory
"""

from __future__ import annotations

from ecsjobs.native import structs
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry, long_entry
from ecsjobs.native.log import Log, reserve
from ecsjobs.native.structs import Many, Struct, address, at, size_of
from ecsjobs.native.system import call, copy_bytes
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.records import State, copy_item

MEASURE, CAPTURE, CHECK, RESTORE = range(4)
OK, NEEDS_ROOM, NO_MEMORY, LOST_A_BUFFER = range(0, -4, -1)  # only the last has changed anything


class Section(Struct):
    """Its content follows it in memory."""

    place: int
    size: int  # a multiple of 8


class Part(Struct):
    place: int
    function: int
    target: int  # the struct that its function works on
    details: Many[int]  # with no function, the address and size of each run of bytes
    count: int
    size: int  # with no function, that of its content
    blank: int  # the content that it has when new, or 0
    content: int  # while restoring


class PartList(Struct):
    state: State
    playback: PlaybackRecord
    parts: Many[int]
    count: int
    by_place: Many[int]
    places: int
    version_places: Many[int]  # for each of the store's version columns, the catalogue's
    version_width: int
    slots_before: int  # while restoring: how many slots were in use


padded = inline(structs.padded)


@inline
def transfer(action: int, cursor: int, data: int, size: int) -> int:
    """Capture or restore some bytes, or else skip them. Returns where the next lie."""
    if action == CAPTURE:
        copy_bytes(cursor, data, size)
    elif action == RESTORE:
        copy_bytes(data, cursor, size)
    return cursor + padded(size)


@inline
def room_in(log: Log, size: int) -> int:
    """OK once the log can hold so many bytes in all."""
    return OK if reserve(log, size - log.size) else NO_MEMORY


@inline
def _transfer_runs(part: Part, action: int, cursor: int) -> None:
    details = part.details
    for number in range(part.count):
        data, size = details[2 * number], details[2 * number + 1]
        copy_item(cursor if action == CAPTURE else data, data if action == CAPTURE else cursor, size)
        cursor += size


@long_entry
def capture(parts: PartList, log: Log) -> int:
    """Replace what the log holds, unless memory runs out."""
    total = 0
    for number in range(parts.count):
        part = at(Part, parts.parts[number])
        total += size_of(Section) + (
            call(part.function, parts, part, MEASURE, 0) if part.function else part.size
        )
    if room_in(log, total) != OK:
        return NO_MEMORY
    cursor = log.data
    for number in range(parts.count):
        part, section, content = at(Part, parts.parts[number]), at(Section, cursor), cursor + size_of(Section)
        if part.function:
            size = call(part.function, parts, part, CAPTURE, content)
        else:
            size = part.size
            _transfer_runs(part, CAPTURE, content)
        if size or not part.function:
            section.place, section.size, cursor = part.place, size, content + size
    log.size = cursor - log.data
    return OK


@native
def _check(parts: PartList, log: Log) -> int:
    """Give each part its content."""
    cursor, status = log.data, OK
    while cursor < log.data + log.size:
        section, content = at(Section, cursor), cursor + size_of(Section)
        part = at(Part, parts.by_place[section.place] if section.place < parts.places else 0)
        if not part:
            return NEEDS_ROOM
        part.content, cursor = content, content + section.size
        if part.function:
            status = min(status, call(part.function, parts, part, CHECK, content))
    return status


@long_entry
def restore(parts: PartList, log: Log) -> int:
    for number in range(parts.count):
        part = at(Part, parts.parts[number])
        part.content = part.blank
    status = _check(parts, log)
    for number in range(parts.count):
        part = at(Part, parts.parts[number])
        if part.function and part.blank and part.content == part.blank:
            status = min(status, call(part.function, parts, part, CHECK, part.blank))
    if status != OK:
        return status
    parts.slots_before = parts.state.slot_count
    for number in range(parts.count):
        part = at(Part, parts.parts[number])
        if part.function:
            status = min(status, call(part.function, parts, part, RESTORE, part.content))
        else:
            _transfer_runs(part, RESTORE, part.content)
    parts.state.epoch += 1
    return status


@inline
def _find(log: Log, place: int) -> Section:
    cursor = log.data
    while cursor < log.data + log.size:
        if at(Section, cursor).place == place:
            return at(Section, cursor)
        cursor += size_of(Section) + at(Section, cursor).size
    return at(Section, 0)


class SectionRows(Struct):
    """One part's content in each of many snapshots, as the rows of an array."""

    logs: Many[Log]
    numbers: Many[int]  # of the logs
    count: int
    place: int
    rows: int
    size: int
    step: int  # from one row to the next; 0 if one serves all


@entry
def read_sections(rows: SectionRows) -> int:
    """Returns -1, or the size of a section that does not fit. A row with no section is left as it is."""
    for number in range(rows.count):
        section = _find(rows.logs[rows.numbers[number]], rows.place)
        if section and section.size != rows.size:
            return section.size
        if section:
            copy_bytes(rows.rows + number * rows.step, address(section) + size_of(Section), rows.size)
    return -1


@native
def _resize(log: Log, section: Section, place: int, size: int) -> Section:
    """Make a section anew at the front, where it is soonest found. There is room for it."""
    if section:
        after = address(section) + size_of(Section) + section.size
        copy_bytes(address(section), after, log.data + log.size - after)
        log.size -= after - address(section)
    copy_bytes(log.data + size_of(Section) + size, log.data, log.size)
    log.size += size_of(Section) + size
    made = at(Section, log.data)
    made.place, made.size = place, size
    return made


@entry
def write_sections(rows: SectionRows) -> int:
    for number in range(rows.count):
        log = rows.logs[rows.numbers[number]]
        section = _find(log, rows.place)
        if not section or section.size != rows.size:
            if not reserve(log, size_of(Section) + rows.size):
                return NO_MEMORY
            section = _resize(log, _find(log, rows.place), rows.place, rows.size)
        copy_bytes(address(section) + size_of(Section), rows.rows + number * rows.step, rows.size)
    return OK


@entry
def copy_to_all(source: Log, logs: Many[Log], numbers: Many[int], count: int) -> int:
    for number in range(count):
        if room_in(logs[numbers[number]], source.size) != OK:
            return NO_MEMORY
    for number in range(count):
        log = logs[numbers[number]]
        copy_bytes(log.data, source.data, source.size)
        log.size = source.size
    return OK
