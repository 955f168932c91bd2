"""Crossover, mutation, transposition and selection."""
