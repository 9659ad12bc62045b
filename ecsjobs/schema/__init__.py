"""Declarations: field types, components, terms, the access each implies, and errors."""
