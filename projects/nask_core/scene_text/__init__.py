"""Scene text recognition: from detections to fragments, segments, words and lines."""
