"""The propensity, Q, the state ratio and the chance of being observed, fitted on a fold's training side."""
