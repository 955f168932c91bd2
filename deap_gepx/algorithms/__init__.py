"""Our loops, and what they share: run control, checkpoints and islands."""
