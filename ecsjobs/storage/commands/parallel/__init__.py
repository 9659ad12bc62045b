"""Plays a system's commands on many workers, and gives each entity the id and row that one worker would.

It takes the commands that come in bulk: spawns into one table, in any mix with one way of leaving one table,
by despawning or by moving to another. Both only copy bytes. `job` says how.
"""
