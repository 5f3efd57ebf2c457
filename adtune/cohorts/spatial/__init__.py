"""Voxel grids, resampling, registration and the built-in anatomy."""
