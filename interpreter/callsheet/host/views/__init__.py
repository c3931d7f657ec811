"""What people are shown of a run. Each is worked out from its journal alone."""
