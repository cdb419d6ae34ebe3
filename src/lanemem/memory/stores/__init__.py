"""The stores, which are the truth: their schema, effects and audit chain."""
