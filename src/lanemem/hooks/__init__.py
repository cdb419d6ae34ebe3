"""`lanemem hook`: brings memory to an agent at the moments that its client reports.

It runs after every tool, so it imports little and skips `api`. `lanemem.context.delivery` does the work.
"""
