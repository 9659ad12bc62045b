"""Our passes over a body's numba IR. `kernels.bodies` lists them in order."""
