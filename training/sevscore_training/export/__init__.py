"""Writing a model out: its ONNX file, and its folder."""
