from innerproduct.claims.notation import agrees, read_number

__all__ = ["agrees", "read_number"]
