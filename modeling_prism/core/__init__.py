"""The configuration, the tokenizer and the models: all that is copied beside a saved model, so it stays flat."""
