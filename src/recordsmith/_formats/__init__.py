"""The formats that users bring and that `export` writes, one in each file or folder."""
