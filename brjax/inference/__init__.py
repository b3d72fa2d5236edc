"""Posterior modes, NUTS and convergence checks for any NumPyro model. Arrays only."""
