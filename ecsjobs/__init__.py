"""A multithreaded, deterministic entity component system: plain Python systems at native speed."""

from ecsjobs.explorer import explore
from ecsjobs.learning import vector_env
from ecsjobs.params.commands import Commands
from ecsjobs.params.rng import Rng
from ecsjobs.planning.items import group, sync
from ecsjobs.profiling.trace import record
from ecsjobs.profiling.tuning import tune
from ecsjobs.runtime.schedule import Schedule
from ecsjobs.schema.builtin import ChildOf, Episode, Prefab, Time
from ecsjobs.schema.declare import component, event, relation, resource
from ecsjobs.schema.entity import NO_ENTITY, Entity
from ecsjobs.schema.errors import (
    BusyError,
    CompileError,
    CycleError,
    DeadEntityError,
    DeclarationError,
    EcsError,
    FieldError,
    LimitError,
    MissingComponentError,
    ScheduleError,
    SystemFailed,
)
from ecsjobs.schema.fieldtypes import Array, Buffer, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from ecsjobs.schema.rotations import Quat
from ecsjobs.schema.vectors import Vec2, Vec3
from ecsjobs.schema.vocabulary import (
    Added,
    AddTo,
    AnyOf,
    ArgMax,
    ArgMin,
    Cells,
    Changed,
    Each,
    Enabled,
    Grid,
    Index,
    Links,
    Max,
    Min,
    Parent,
    Read,
    Receive,
    Removed,
    Send,
    SortedBy,
    Sum,
    With,
    Without,
    Write,
)
from ecsjobs.sweeping import sweep
from ecsjobs.sweeping.grid import parameter_grid
from ecsjobs.systems.decorators import chunk_system, job, system
from ecsjobs.world.history import History
from ecsjobs.world.logic import Not, Transitive, variables
from ecsjobs.world.many import Worlds
from ecsjobs.world.rewinding import Snapshot
from ecsjobs.world.typed_query import Query
from ecsjobs.world.world import World

__all__ = [
    "NO_ENTITY",
    "AddTo",
    "Added",
    "AnyOf",
    "ArgMax",
    "ArgMin",
    "Array",
    "Buffer",
    "BusyError",
    "Cells",
    "Changed",
    "ChildOf",
    "Commands",
    "CompileError",
    "CycleError",
    "DeadEntityError",
    "DeclarationError",
    "Each",
    "EcsError",
    "Enabled",
    "Entity",
    "Episode",
    "FieldError",
    "Grid",
    "History",
    "Index",
    "LimitError",
    "Links",
    "Max",
    "Min",
    "MissingComponentError",
    "Not",
    "Parent",
    "Prefab",
    "Quat",
    "Query",
    "Read",
    "Receive",
    "Removed",
    "Rng",
    "Schedule",
    "ScheduleError",
    "Send",
    "Snapshot",
    "SortedBy",
    "Sum",
    "SystemFailed",
    "Time",
    "Transitive",
    "Vec2",
    "Vec3",
    "With",
    "Without",
    "World",
    "Worlds",
    "Write",
    "chunk_system",
    "component",
    "event",
    "explore",
    "f32",
    "f64",
    "group",
    "i8",
    "i16",
    "i32",
    "i64",
    "job",
    "parameter_grid",
    "record",
    "relation",
    "resource",
    "sweep",
    "sync",
    "system",
    "tune",
    "u8",
    "u16",
    "u32",
    "u64",
    "variables",
    "vector_env",
]
