"""The heads of detectors, recognised by what they compute."""
