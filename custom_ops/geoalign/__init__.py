"""GeoAlign: RoIAlign over rotated boxes, with an affine warp for each sample."""

from geoalign.functional import geo_align
from geoalign.reference import geo_align_reference, sample_points

__all__ = ['geo_align', 'geo_align_reference', 'sample_points']
