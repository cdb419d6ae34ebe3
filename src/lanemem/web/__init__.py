"""`lanemem serve`: a local page that shows runs and memory, and with `--control` steers them.

`server` routes a request through `guard` to `pages`, which gather what a template shows, or to `actions`.
"""
