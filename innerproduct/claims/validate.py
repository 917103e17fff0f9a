from innerproduct.claims.load import check_claims

__all__ = ["check_claims"]
