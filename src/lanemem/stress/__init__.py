"""`lanemem stress`: many writers, while workers are killed."""
