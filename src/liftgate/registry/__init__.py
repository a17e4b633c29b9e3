"""The record of decisions, and the models that MLflow keeps."""
