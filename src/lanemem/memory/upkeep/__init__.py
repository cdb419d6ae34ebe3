"""Work on whole stores: checking, copying and scrubbing them."""
