"""Records as users read them: one by one, in batches, and in a training loop's order."""
