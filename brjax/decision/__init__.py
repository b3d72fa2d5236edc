"""The decision engine: value functions, weights and the SMAA kernel. Arrays only."""
