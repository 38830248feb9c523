"""Named arrays in HDF5, NetCDF, Zarr and NumPy files, read a range of samples at a time."""
