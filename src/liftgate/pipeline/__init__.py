"""The stages of dvc.yaml, and DVC itself."""
