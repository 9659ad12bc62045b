"""Which tables and rows match a query, for Python and for compiled code."""
