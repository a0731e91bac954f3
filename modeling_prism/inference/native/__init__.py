"""The native engine: a collapsed LSTM model in code that Numba compiles. An ONNX export does not carry it."""
