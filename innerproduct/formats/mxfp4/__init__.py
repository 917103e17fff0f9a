"""MXFP4, as the experts of gpt-oss are stored."""
