"""The host code for plans that were stored in earlier versions of the format.

A blob holds its kernels, so all that is kept here is how to launch them. Nothing makes such a plan
any more. The fields and the numbers are frozen: tests/runtime/stored/version_1 has a blob of each.
`copy` and `fill` have not changed, and are read by their classes in `algorithms`.
"""
