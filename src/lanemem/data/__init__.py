"""What the owner of the data may do with all of it: erase it, and back it up."""
