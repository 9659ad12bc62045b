"""The queues behind `Receive`, `Added` and `Removed`."""
