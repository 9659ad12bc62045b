"""Entities and links from other tools' data. All of it is checked before anything is spawned."""
