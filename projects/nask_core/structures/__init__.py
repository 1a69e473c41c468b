"""The plain data types that the other packages exchange: regions, detections, pages and results."""
