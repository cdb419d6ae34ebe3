"""The application layer, which is also the public library. Every operation is here, once."""
