"""The worker pool: runs any graph of native jobs, and records spans."""
