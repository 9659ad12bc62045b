"""The ecsjobs code that several workloads share."""
