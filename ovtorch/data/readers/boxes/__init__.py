"""Reading the annotations of object detection: YOLO, COCO and Pascal VOC."""
