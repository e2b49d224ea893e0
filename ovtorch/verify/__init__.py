"""Comparing a model with a reference: the OpenVINO runtime, another module, or an exported file.

Start at `checking.check`. `runners` run both, `outputs` and `metrics` measure, `verdict` decides, `layer_diff` and
`divergence` find the layer at fault, `causes` finds why, and `conclusion` puts it all in a `report`.
"""
