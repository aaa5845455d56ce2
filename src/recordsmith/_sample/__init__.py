"""What a record means: its schema, and the picture with its labels, objects and masks."""
