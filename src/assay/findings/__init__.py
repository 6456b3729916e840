"""What a run's rows show beyond its metrics."""
