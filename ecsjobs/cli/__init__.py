"""The `ecsjobs` command."""
