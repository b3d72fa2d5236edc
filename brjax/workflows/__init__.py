"""Tables in, labelled results out: one module for each command."""
