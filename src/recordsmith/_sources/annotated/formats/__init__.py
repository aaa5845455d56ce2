"""One reader for each format that annotation tools save. Each gives a `Project`."""
