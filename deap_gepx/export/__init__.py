"""Formulas in other forms: sympy, LaTeX, source and pictures."""
