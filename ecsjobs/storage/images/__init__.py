"""Each kind of storage as plain data. See `protocol`; relations and events have theirs in their folders."""
