"""The behaviour policy, Q, the density ratio and the risk of an end, fitted on a fold's training side."""
