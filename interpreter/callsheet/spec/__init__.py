"""What creators write: YAML with positions, and the documents that it must be."""
