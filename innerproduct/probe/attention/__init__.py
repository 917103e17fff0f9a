"""Attention as a pass computes it, whether in one fused call or product by product."""
