"""Results in words, for the faces that share them."""
