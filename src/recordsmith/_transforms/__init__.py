"""The steps that `recordsmith.transforms` names. Each plans its work for many pictures at once."""
