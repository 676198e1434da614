"""params.yaml: its schema, a file a section, and the recipes."""
