"""Turns a store into what the page shows. Only `editing` changes anything, even a version or a cache."""
