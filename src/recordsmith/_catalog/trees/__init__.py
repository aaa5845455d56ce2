"""Trees of files: folders, zips and tars, and finding a file in one."""
