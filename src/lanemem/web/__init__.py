"""`lanemem serve`: a local page that only reads."""
