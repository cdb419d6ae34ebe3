"""What a run is to do and what it has done: plans, checklists and records."""
