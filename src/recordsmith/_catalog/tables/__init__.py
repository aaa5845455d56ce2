"""Tables: lists in text, JSON Lines, workbooks, Parquet and frames, and what their columns mean."""
