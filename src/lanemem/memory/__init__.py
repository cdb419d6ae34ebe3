"""Stores, the index and every read of them. All SQL lives here."""
