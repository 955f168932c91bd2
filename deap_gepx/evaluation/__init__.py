"""Scoring individuals on data: `Evaluator`, rubrics, `map`, least squares and tuning."""
