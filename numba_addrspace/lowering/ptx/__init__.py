"""NVVM's intrinsics and inline PTX, each with its host implementation."""
