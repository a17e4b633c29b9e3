"""The statistics: base models, cross-fitting, the five meta-learners and their stack."""
