"""Differentiable Gaussian splatting for any camera. Tensors have the Gaussians on their last axis."""
