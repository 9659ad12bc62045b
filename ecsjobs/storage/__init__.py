"""The entity index, tables, sparse sets, relations, event queues, and the playback of commands."""
