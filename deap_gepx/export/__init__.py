"""Formulas in other forms: sympy, LaTeX, source, JSON and pictures."""
