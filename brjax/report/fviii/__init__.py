"""Plots, tables and reports of factor VIII forecasts, fits and regimens."""
