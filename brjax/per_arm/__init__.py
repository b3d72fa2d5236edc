"""Independent posteriors for each arm and criterion, as in MCADA. Arrays only."""
