"""The index: a copy of all stores that can be searched, and built again."""
