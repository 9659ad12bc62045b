"""Turns systems' declared access into a graph, stages, sync points and fused runs, with pure functions."""
