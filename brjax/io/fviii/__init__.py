"""Factor VIII input: model files, event records and dosing plans."""
