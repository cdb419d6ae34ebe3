"""`lanemem demo`: the main job in a scratch repository."""
