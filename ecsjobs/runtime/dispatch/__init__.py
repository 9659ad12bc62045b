"""The jobs that call kernels: over whole tables, over listed rows, or over gathered rows."""
