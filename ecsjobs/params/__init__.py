"""The modules imported here register kinds of parameter with `protocol`. The others are their helpers."""

from ecsjobs.params import (
    commands,
    data,
    each,
    events,
    folds,
    links,
    query,
    resources,
    rng,
    states,
    whole_world,
)

__all__ = [
    "commands",
    "data",
    "each",
    "events",
    "folds",
    "links",
    "query",
    "resources",
    "rng",
    "states",
    "whole_world",
]
