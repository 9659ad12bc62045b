"""The jobs that call kernels: over tables, listed rows, gathered rows, shuffled rows or cells."""
