"""`optimize`: one flat program, its kernels, and the module that runs it."""
