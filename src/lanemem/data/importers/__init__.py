"""Reading other tools' stores, decision records, transcripts and lanemem's own export.

`formats` tells what a path holds, and each importer hands its rows to `loader`. A source is never changed.
"""
