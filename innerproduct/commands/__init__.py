"""The commands of `innerproduct`. Each returns its exit status."""
