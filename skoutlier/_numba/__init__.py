"""Compiling kernels and caching them, threads, and explicit vectors."""
