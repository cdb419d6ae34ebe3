"""Recall by meaning. Needs the `semantic` extra, and is imported only when that is switched on."""
