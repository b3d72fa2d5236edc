"""Files and tables in, checked arrays out; stored fits; output that appears whole."""
