"""`Predictor`, its engines, rules and streams."""
