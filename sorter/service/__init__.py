"""Threads, queues and signals around the core."""
