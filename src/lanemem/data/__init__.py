"""What the owner of the data may do with all of it: take it in, share it, erase it and back it up.

`importers` read other tools' files, `history` reads git, and `sharing` keeps `.agents/memory`. An erasure
goes from `selection` through `erasure` to `leftovers`.
"""
