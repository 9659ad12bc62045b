"""A Vampire Survivors clone. Play it with `python -m examples.survivors`."""
