"""Which charts to review: Neyman allocation for the two-phase estimator of a policy's value (ours)."""
