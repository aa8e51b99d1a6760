"""How kernels are compiled and cached, and the vector and pointer types that they use."""
