"""The frozen kernels in C++. A run of them is planned once for its input shapes, and then takes one call."""
