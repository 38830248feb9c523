"""A `ray.data.Dataset` as data. Ray is imported only once one is given."""
