"""The configuration, the tokenizer and the models: the code that is copied beside a saved model, so it stays flat."""
