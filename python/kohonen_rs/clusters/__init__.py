"""What is computed from a trained map: clusters of its units, and statistics for each unit."""
