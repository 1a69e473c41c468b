"""Sort a page's words in reading order, by splitting the page into panels along its gutters."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import shapely

from nask_core.geometry.crops import to_gray
from nask_core.structures.page import Chain

WORKING_SHORT_SIDE = 420  # the image's shorter side is scaled to this; the lengths below are in these pixels
MAX_PIXEL_COUNT = 3_000_000
MIN_PANEL_SIZE = 28
BORDER_OFFSETS = 1, 0, -1
GUTTER_OFFSET = 2.5
SAMPLES_PER_LINE = 96
MAX_LINES_PER_PAGE = 150
MAX_SLANT = np.radians(35)
# Balloons and figures may cross a gutter. These are the fractions of its length that must remain visible.
MIN_BORDER_FRACTION, MIN_CLEAR_FRACTION = 0.5, 0.62
HORIZONTAL_BONUS = 0.12  # added to a horizontal gutter's score, so that rows are split before columns


def sort_in_reading_order(
    words: Sequence[Chain], polygons: Sequence[np.ndarray], image: np.ndarray, left_to_right: bool = False
) -> list[Chain]:
    """Return `words` panel by panel, and within a panel from its top right corner.

    Args:
        words: Chains of indices into `polygons`. A word is positioned by its first region.
        polygons: (n, 2) pixel coordinates in `image`.
        image: The BGR or grayscale page.
        left_to_right: Whether to start from the top left corner instead.
    """
    if len(words) < 2:
        return list(words)
    lower, upper = np.array([(polygons[word[0]].min(0), polygons[word[0]].max(0)) for word in words]).swapaxes(0, 1)
    centers = (lower + upper) / 2
    panels = np.array([*find_panels(image, centers, left_to_right)] or [shapely.Point(0, 0)])
    panel_indices = shapely.distance(shapely.points(centers)[:, None], panels).argmin(1)
    # The anchor is halfway between a word's center and its starting corner, so that a large word is not sorted late.
    direction = np.array([1 if left_to_right else -1, 1])
    corner_distances = centers @ direction - (upper - lower).sum(1) / 4
    return [words[word_index] for word_index in np.lexsort((corner_distances, panel_indices))]


def find_panels(image: np.ndarray, points: np.ndarray, left_to_right: bool = False) -> Iterator[shapely.Polygon]:
    """Yield the convex panels of `image` in its pixels, from the right unless `left_to_right`.

    An area is split only while it contains more than one of the (n, 2) `points`. Panels without a straight gutter
    between them are yielded as one.
    """
    gutter_detector = GutterDetector(image)
    stack = gutter_detector.find_page_boxes(left_to_right)[::-1]
    while stack:
        area = stack.pop()
        has_multiple_points = shapely.contains_xy(area, *(points * gutter_detector.scale).T).sum() > 1
        if has_multiple_points and (halves := gutter_detector.split_area(area, left_to_right)):
            stack += halves[::-1]
        else:
            yield shapely.transform(area, lambda vertices: vertices / gutter_detector.scale)


class GutterDetector:
    """Find the gutters of `image`: straight borders beside a uniform white or black band.

    All coordinates are those of the image multiplied by `scale`.
    """

    def __init__(self, image: np.ndarray) -> None:
        height, width = image.shape[:2]
        scale = min(WORKING_SHORT_SIDE / min(height, width), (MAX_PIXEL_COUNT / height / width) ** 0.5, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        oversampled = cv2.resize(to_gray(image), (2 * size[0], 2 * size[1]))
        self.gray, self.scale = cv2.resize(oversampled, size, interpolation=cv2.INTER_AREA), scale
        min_votes, angle_step = WORKING_SHORT_SIDE // 7, np.radians(0.5)
        lines = cv2.HoughLines(cv2.Canny(self.gray, 120, 240), 1, angle_step, min_votes)
        distances, angles = np.empty((2, 0)) if lines is None else lines.reshape(-1, 2).T
        is_near_axis = np.abs(np.sin(2 * angles)) < np.sin(2 * MAX_SLANT)
        indices = np.flatnonzero(is_near_axis)[: MAX_LINES_PER_PAGE * max(self.gray.size // WORKING_SHORT_SIDE**2, 1)]
        self.distances = distances[indices]
        self.normals = np.stack([np.cos(angles[indices]), np.sin(angles[indices])], 1)

    def find_page_boxes(self, left_to_right: bool) -> list[shapely.Polygon]:
        """Return the bounding box of the artwork, or of each half of a spread, the left first if `left_to_right`."""
        height, width = self.gray.shape
        is_foreground = cv2.absdiff(self.gray, np.full_like(self.gray, np.median(self.gray[[0, -1]]))) > 60
        is_spread = width > 1.2 * height and is_foreground[:, width // 2].mean() < 0.15
        boxes = []
        for start, stop in [(width // 2, width), (0, width // 2)] if is_spread else [(0, width)]:
            left, top, box_width, box_height = cv2.boundingRect(is_foreground[:, start:stop].astype(np.uint8))
            boxes += [shapely.box(start + left, top, start + left + box_width, top + box_height)] if box_width else []
        return boxes[::-1] if left_to_right else boxes

    def split_area(self, area: shapely.Polygon, left_to_right: bool) -> list[shapely.Polygon]:
        """Return the halves of a convex `area` on either side of its best gutter, or an empty list if it has none.

        The upper half comes first, or else the right one unless `left_to_right`.
        """
        signed_distances = shapely.get_coordinates(area) @ self.normals.T - self.distances
        is_crossing = (signed_distances.max(0) > MIN_PANEL_SIZE) & (signed_distances.min(0) < -MIN_PANEL_SIZE)
        normals, origins = self.normals[is_crossing], self.normals[is_crossing] * self.distances[is_crossing, None]
        tangents = normals[:, ::-1] * (sum(self.gray.shape), -sum(self.gray.shape))
        chords = shapely.intersection(shapely.linestrings(np.stack([origins - tangents, origins + tangents], 1)), area)
        if not len(chords):
            return []
        endpoints = shapely.get_coordinates(chords).reshape(-1, 2, 2)
        is_horizontal = np.abs(normals[:, 1]) > np.abs(normals[:, 0])
        scores = self._score_lines(np.linspace(endpoints[:, 0], endpoints[:, 1], SAMPLES_PER_LINE, axis=1), normals)
        best_index = np.argmax(scores + HORIZONTAL_BONUS * is_horizontal * (scores > 0))
        if not scores[best_index]:
            return []
        normal, origin, tangent = normals[best_index], origins[best_index], tangents[best_index]
        # Points into the half that is read first.
        normal = normal * np.sign(-normal[1] if is_horizontal[best_index] else normal[0] * (0.5 - left_to_right))
        edge = np.array([origin - tangent, origin + tangent])
        half_planes = (np.concatenate([edge, edge[::-1] + sign * normal * sum(self.gray.shape)]) for sign in (1, -1))
        return [area.intersection(shapely.Polygon(half_plane)) for half_plane in half_planes]

    def _score_lines(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return a gutter score in [0, 1] for each of L lines, from (L, samples, 2) `points` and (L, 2) `normals`."""

        def sample_intensities(offset: float) -> np.ndarray:
            coordinates = np.rint(points + offset * normals[:, None]).astype(int)
            x, y = np.moveaxis(coordinates.clip(0, np.subtract(self.gray.shape[::-1], 1)), -1, 0)
            return self.gray[y, x].astype(int)

        border, scores = np.array([sample_intensities(offset) for offset in BORDER_OFFSETS]), np.zeros(len(points))
        for band in (sample_intensities(GUTTER_OFFSET), sample_intensities(-GUTTER_OFFSET)):
            for background in (255, 0):
                is_clear = np.abs(band - background) < 45
                border_fraction = (is_clear & (np.abs(border - background).max(0) > 90)).mean(1)
                clear_fraction = is_clear.mean(1)
                is_gutter = (border_fraction >= MIN_BORDER_FRACTION) & (clear_fraction >= MIN_CLEAR_FRACTION)
                scores = np.maximum(scores, (border_fraction + clear_fraction) / 2 * is_gutter)
        return scores
