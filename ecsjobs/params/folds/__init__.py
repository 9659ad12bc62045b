"""Folds: bodies fill partial results, which are combined in the system's order whatever the workers.

`resources` keeps a partial for each chunk. `arrays` and `entities` have too many targets for that: each call
of a body gets partials for just the targets that it touches (`partials`), and `scatter` combines them.
`binding` holds their memory in each world.
"""

from ecsjobs.params.folds import entities, resources

__all__ = ["entities", "resources"]
