"""Making a user's function into a kernel."""
