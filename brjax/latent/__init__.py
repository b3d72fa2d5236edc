"""The multidimensional latent trait model and its predictions. Arrays only."""
