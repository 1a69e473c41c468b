"""Draws results on images, with OpenCV and Pillow."""
