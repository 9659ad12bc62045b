"""Results as terminal tables, Markdown and charts."""
