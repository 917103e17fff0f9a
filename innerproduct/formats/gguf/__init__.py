"""GGUF files, as llama.cpp writes and runs them."""
