"""A model's arithmetic on this machine, behind one seam: ONNX Runtime, llama.cpp and transformers."""
