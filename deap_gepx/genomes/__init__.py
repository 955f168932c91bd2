"""Storage, random creation and expression of each kind of individual."""
