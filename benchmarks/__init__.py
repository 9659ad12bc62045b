"""ecsjobs beside its peers: `python -m benchmarks --help`. docs/performance.md gives the method."""
