"""From named features to an answer: inputs, rules, ONNX Runtime and assessment."""
