"""The fused convolution block, as a reference and for CPUs and CUDA."""
