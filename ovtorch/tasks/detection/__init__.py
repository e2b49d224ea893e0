"""Finding objects, and their keypoints."""
