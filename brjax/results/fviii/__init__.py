"""What `forecast`, `fit_pk` and `dose` return, and the evaluation of forecasts."""
