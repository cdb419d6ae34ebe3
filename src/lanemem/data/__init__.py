"""What the owner of the data may do with all of it: count, export, import, erase and back it up."""
