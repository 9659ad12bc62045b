"""Clones that are more than a copy of one row: those with children, links, buffers or sparse components.

An entity and its descendants are a family. `rows` copies their components, and `links` their links. The
result is that of `storage.transfer`, to the id, which does the same in Python for a family with objects.
"""
