"""Labelled results: what is returned, saved and plotted."""
