"""GPTQ, as AutoGPTQ and GPTQModel write it."""
