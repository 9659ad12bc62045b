"""The workloads on what a user would pick instead of ecsjobs."""
