"""From any module to a graph, through OpenVINO's converter. What came from an IR goes around the converter as it is."""
