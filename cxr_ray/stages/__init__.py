"""One module for each stage of dvc.yaml: read, call, write."""
