"""`World.save` and `World.load`. docs/saving.md describes the file."""

from ecsjobs.world.saving.reading import load
from ecsjobs.world.saving.writing import save

__all__ = ["load", "save"]
