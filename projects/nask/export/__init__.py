"""Export of trained models to ONNX, with optional int8 quantization."""
