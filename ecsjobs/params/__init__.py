"""One module for each kind of parameter. Importing a module registers its kinds with `protocol`."""

from ecsjobs.params import commands, data, each, events, folds, links, query, resources, rng, whole_world

__all__ = ["commands", "data", "each", "events", "folds", "links", "query", "resources", "rng", "whole_world"]
