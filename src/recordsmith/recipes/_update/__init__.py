"""`--update`: bringing a published data set of pictures up to date with its source."""
