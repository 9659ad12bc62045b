"""What is compared between a model of examples/models and the same model on Mesa, from each one's columns."""

import numpy as np

from examples.models import flocking, schelling


def segregation(x: np.ndarray, y: np.ndarray, group: np.ndarray) -> list[float]:
    """The share of agents that are content, and the mean count of neighbours alike."""
    radius, (x, y, group) = schelling.RADIUS, (np.asarray(each, int) for each in (x, y, group))
    town = np.full((schelling.SIDE + 2 * radius,) * 2, -1)
    town[x + radius, y + radius] = group
    if np.count_nonzero(town >= 0) != schelling.AGENTS:
        return [np.nan, np.nan]  # two share a cell
    alike = sum(town[x + dx, y + dy] == group for dx, dy in np.ndindex(2 * radius + 1, 2 * radius + 1)) - 1
    return [np.mean(alike >= schelling.WANTED), np.mean(alike)]


def order(x: np.ndarray, y: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> list[float]:
    """The mean count of neighbours, and how alike their headings are."""
    gaps = [np.minimum(gap := np.abs(each[:, None] - each), flocking.SIDE - gap) for each in (x, y)]
    near = np.hypot(*gaps) <= flocking.SIGHT
    return [near.sum(axis=1).mean(), (np.outer(dx, dx) + np.outer(dy, dy))[near].mean()]
