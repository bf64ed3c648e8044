"""Threads, memory, compilation and progress: what every layer runs on."""
