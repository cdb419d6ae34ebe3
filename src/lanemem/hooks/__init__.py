"""`lanemem hook`: brings memory to an agent at the moments that its client reports."""
