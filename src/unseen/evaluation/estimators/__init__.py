"""The estimators, one to a file, in folders named after the evidence of the action that they use."""
