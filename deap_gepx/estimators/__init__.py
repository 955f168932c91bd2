"""scikit-learn estimators, built from the toolkit."""
