"""tiny100. A state has a row for each component and a column for each of its entities."""

import numpy as np


def start(components: int, entities_each: int) -> np.ndarray:
    return np.arange(components * entities_each, dtype=np.float32).reshape(components, entities_each)
