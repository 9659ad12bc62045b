"""The entity index, tables, sparse sets, links, mail, and the playback of commands."""
