"""A tour of the product, on synthetic tickets."""
