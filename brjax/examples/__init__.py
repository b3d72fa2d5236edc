"""Bundled examples: their specs, their data and the terms that those come with."""
