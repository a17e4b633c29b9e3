"""Cross-fitting, propensities, outcome models, the meta-learners and their stack."""
