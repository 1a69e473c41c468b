"""The ONNX Runtime wrapper, and the executor that runs inference over inputs."""
