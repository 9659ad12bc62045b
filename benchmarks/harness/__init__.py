"""Timing, checking and recording, shared by every workload. Knows nothing of ecsjobs."""
