"""Reading pictures with their boxes, outlines, points or masks."""
