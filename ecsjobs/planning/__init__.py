"""Access becomes a networkx graph, stages, sync points and fusion groups. Pure functions."""
