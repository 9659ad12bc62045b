"""Traces, what they say about a schedule, and tuning."""
