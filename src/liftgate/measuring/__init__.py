"""What a sent campaign really earned: joining its outcomes, the estimate, and the next training file."""
