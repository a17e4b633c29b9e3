"""The steps of dvc.yaml, and DVC itself."""
