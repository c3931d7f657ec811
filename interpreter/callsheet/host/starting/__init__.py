"""All that comes before a run's first step: check the request, and freeze what the run will use."""
