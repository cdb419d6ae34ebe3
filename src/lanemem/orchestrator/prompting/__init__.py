"""The block of memory that an agent gets unasked."""
