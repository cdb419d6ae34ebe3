"""`lanemem serve`: a local page that shows runs and memory, and with `--control` steers them."""
