"""Logic queries: `clauses` reads them, `facts` asks the store, `bindings` joins, `solver` sets the order."""

from ecsjobs.world.logic.clauses import Not, Transitive, variables
from ecsjobs.world.logic.solver import solve

__all__ = ["Not", "Transitive", "solve", "variables"]
