"""`World`, with its queries, handles, snapshots and export."""
