"""Users' code under mypy and pyright: `python -m tests.typed`."""
