"""What users bring: digit files, folders, archives and lists of pictures."""
