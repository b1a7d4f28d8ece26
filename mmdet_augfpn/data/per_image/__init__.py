"""The formats that have a label file for each image: YOLO, Pascal VOC and labelme."""
