"""What is to be done: plans and checklists."""
