"""The estimators' search for an intercept plus weighted terms."""
