"""Cards, the Hub, ONNX and static tables."""
