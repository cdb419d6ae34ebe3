"""`Memory` and `AsyncMemory`, the faces for Python programs."""
