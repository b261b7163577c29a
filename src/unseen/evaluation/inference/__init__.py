"""From the folds' scores to estimates, standard errors and intervals."""
