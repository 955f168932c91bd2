"""Register machine steps, in order and in random order."""
