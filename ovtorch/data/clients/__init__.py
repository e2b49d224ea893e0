"""How the programs that deploy a model prepare its images, as settings of an `ImageFormat`."""
