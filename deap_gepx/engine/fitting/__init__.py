"""Derivatives and least squares."""
